/* Saves the latest commit of a process whose main thread will not get to do so.
 *
 * That thread may be stuck in a collective call of PyTorch's when torchrun sends SIGTERM, and
 * Python runs no handler until the call returns. NCCL's watchdog ends a process by abort(). So the
 * handlers here wake a thread that needs neither the main thread nor the group. */
#include "glue.h"

#include "base/base.h"
#include "elastic/elastic.h"

#include <errno.h>
#include <poll.h>
#include <semaphore.h>
#include <signal.h>
#include <unistd.h>

#define TICK_MILLISECONDS 10
/* For a healthy run to reach its next commit, which stops it and is the better one to save. */
#define GRACE_TICKS 300
/* As long as torchrun waits between SIGTERM and SIGKILL. */
#define ABORT_TICKS 3000

static struct {
    _Atomic(covey_state *) state;
    pid_t process;
    pthread_t thread;
    sem_t alarm;
    atomic_bool is_ending;
    atomic_bool is_aborting;
    atomic_bool may_abort;
    struct sigaction on_term;
    struct sigaction on_abort;
} watch;

static void *rescue(void *state)
{
    while (!watch.is_ending) {
        if (sem_wait(&watch.alarm) != 0)
            continue;
        for (int tick = 0; tick < GRACE_TICKS && !watch.is_ending && !watch.is_aborting; tick++)
            poll(NULL, 0, TICK_MILLISECONDS);
        bool is_aborting = watch.is_aborting;
        if (!watch.is_ending)
            cv_state_salvage(state);
        watch.may_abort = is_aborting;
    }
    watch.may_abort = true;
    return NULL;
}

/* A forked process has the handlers, and not the thread. Raising the signal again is what leaves
 * its default action, or a handler that was there before, to end the process. */
static void on_signal(int number, siginfo_t *info, void *context)
{
    int saved_errno = errno;
    const struct sigaction *before = number == SIGTERM ? &watch.on_term : &watch.on_abort;
    if (getpid() == watch.process) {
        if (number == SIGABRT)
            watch.is_aborting = true;
        sem_post(&watch.alarm);
        for (int tick = 0; number == SIGABRT && tick < ABORT_TICKS && !watch.may_abort; tick++)
            poll(NULL, 0, TICK_MILLISECONDS);
    }
    if (number == SIGABRT || before->sa_handler == SIG_DFL) {
        sigaction(number, before, NULL);
        raise(number);
    } else if (before->sa_flags & SA_SIGINFO) {
        before->sa_sigaction(number, info, context);
    } else if (before->sa_handler != SIG_IGN) {
        before->sa_handler(number);
    }
    errno = saved_errno;
}

static bool is_ours(int number)
{
    struct sigaction now;
    return sigaction(number, NULL, &now) == 0 && now.sa_sigaction == on_signal;
}

static void install(int number, struct sigaction *before)
{
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    if (!is_ours(number))
        sigaction(number, &action, before);
}

bool covey_py_rescue_begin(covey_state *state)
{
    covey_state *none = NULL;
    if (!atomic_compare_exchange_strong(&watch.state, &none, state))
        return false;
    watch.process = getpid();
    watch.is_ending = false;
    watch.is_aborting = false;
    watch.may_abort = false;
    sem_init(&watch.alarm, 0, 0);
    if (cv_thread_start(rescue, state, &watch.thread) != COVEY_OK) {
        watch.state = NULL;
        return false;
    }
    install(SIGTERM, &watch.on_term);
    install(SIGABRT, &watch.on_abort);
    return true;
}

/* A handler that the program has installed meanwhile stays. */
void covey_py_rescue_end(void)
{
    if (is_ours(SIGTERM))
        sigaction(SIGTERM, &watch.on_term, NULL);
    if (is_ours(SIGABRT))
        sigaction(SIGABRT, &watch.on_abort, NULL);
    watch.is_ending = true;
    sem_post(&watch.alarm);
    if (getpid() == watch.process)
        pthread_join(watch.thread, NULL);
    watch.state = NULL;
}
