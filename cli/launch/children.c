#include "launch/children.h"

#include "console.h"

#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define REAP_SECONDS 10.0

typedef struct record {
    pid_t pid;
    bool has_ended;
    int outcome;
    double kill_at; /* infinite until it is discarded */
} record;

static CV_VECTOR(record) known;

pid_t child_start(void)
{
    if (CV_RESERVE(known, known.count + 1) != COVEY_OK)
        return -1;
    /* Orphans become this process's children, so it can end them and wait for them. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    signal(SIGCHLD, SIG_DFL);
    pid_t parent = getpid();
    pid_t child = fork();
    if (child > 0)
        known.data[known.count++] = (record){.pid = child, .kill_at = INFINITY};
    if (child != 0)
        return child;
    known.count = 0;
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(EXIT_FAILED);
    signal(SIGPIPE, SIG_DFL);
    close(STDIN_FILENO);
    open("/dev/null", O_RDONLY);
    return 0;
}

/* The newest, since an id may come again. */
static record *find(pid_t child)
{
    for (size_t i = known.count; i-- > 0;)
        if (known.data[i].pid == child)
            return &known.data[i];
    return NULL;
}

static void reap(void)
{
    int outcome;
    for (pid_t ended; (ended = waitpid(-1, &outcome, WNOHANG)) > 0;) {
        record *found = find(ended);
        if (found && !found->has_ended) {
            found->has_ended = true;
            found->outcome = outcome;
        }
    }
}

bool child_is_running(pid_t child, int *outcome)
{
    reap();
    const record *found = find(child);
    if (found && found->has_ended)
        *outcome = found->outcome;
    return found && !found->has_ended;
}

void child_discard(pid_t *child, double seconds)
{
    record *found = find(*child);
    if (found)
        found->kill_at = cv_now() + seconds;
    *child = 0;
}

bool children_tidy(void)
{
    size_t kept = 0;
    bool has_discarded = false;
    reap();
    for (size_t i = 0; i < known.count; i++) {
        record one = known.data[i];
        bool is_discarded = isfinite(one.kill_at);
        bool is_due = is_discarded && (one.has_ended || cv_now() >= one.kill_at);
        if (is_due && !kill_children(one.pid) && one.has_ended)
            continue;
        has_discarded |= is_discarded;
        known.data[kept++] = one;
    }
    known.count = kept;
    return has_discarded;
}

void children_await_discarded(void)
{
    for (double began = cv_now(); children_tidy() && cv_now() - began < REAP_SECONDS;)
        cv_sleep(0.002);
}

/* A process keeps its id until its parent has waited for it, so no other process can be hit. */
bool kill_children(pid_t session)
{
    FILE *list = fopen("/proc/thread-self/children", "re");
    char *word = NULL;
    size_t room = 0;
    bool found = false;
    while (list && getdelim(&word, &room, ' ', list) > 0) {
        pid_t child = (pid_t)strtol(word, NULL, 10);
        if (child > 0 && getsid(child) == session)
            found |= kill(child, SIGKILL) == 0;
    }
    free(word);
    if (list)
        fclose(list);
    return found;
}

covey_status own_program(char *path)
{
    return realpath("/proc/self/exe", path)
               ? COVEY_OK
               : cv_fail(COVEY_ERR_IO, "Covey was removed or installed anew while it ran; the same "
                                       "command resumes the run");
}
