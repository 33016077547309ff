/* `covey keeper CONTROL_FOLDER [TICKET]` is the parent of each worker. It gives the worker its
 * environment, carries its messages, reports how it ends, and kills it when the launcher is gone.
 * On the torch engine it has a ticket, and no mpirun above it. */
#include "commands.h"
#include "console.h"
#include "launch/callers.h"
#include "launch/children.h"
#include "launch/death.h"
#include "launch/environment.h"
#include "launch/folder.h"
#include "launch/hosts.h"
#include "launch/orders.h"
#include "launch/relay.h"
#include "launch/session_folder.h"

#include "elastic/elastic.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define POLL_MILLISECONDS 250
/* What a worker leaves running, such as the filter of its log, gets this long to end. After a
 * success that counts from its latest output. */
#define LINGER_SECONDS 5.0
#define LINGER_AFTER_FAILURE_SECONDS 0.5
/* How a shell passes on that a signal has killed its command. */
#define SHELL_CODE(signal) (128 + (signal))

typedef struct keeper {
    channel launcher;
    callers callers;
    relay output;
    pid_t parent;
    int signals;  /* a signalfd */
    pid_t worker; /* 0 once it has ended */
    int outcome;
    double ended_at;
    bool has_children; /* the worker, or what it has left running */
    orders given;
    char fence[CV_PATH_MAX]; /* its worker's own control folder, if it has a ticket */
    long memory_kills;
} keeper;

static void become_worker(const keeper *self, char **program, pid_t keepers_pid)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != keepers_pid)
        _exit(EXIT_FAILED);
    pipes_attach(&self->output.pipes);
    execvp(program[0], program);
    cv_set_system_error("%s: cannot run the program on %s", program[0], own_host_name());
    report_error();
    _exit(EXIT_USAGE);
}

static covey_status start_worker(keeper *self, char **program)
{
    /* SIGUSR2 does not prove that the parent has died, since it also comes when the thread that
     * started this process ends. It only wakes the keeper to look. */
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGUSR2);
    if (self->fence[0])
        sigaddset(&signals, SIGTERM);
    self->memory_kills = memory_kills();
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    prctl(PR_SET_PDEATHSIG, SIGUSR2);
    /* The worker may be a script, whose children come here when it dies. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    CV_TRY(callers_listen(&self->callers));
    self->signals = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    pid_t own = getpid();
    pid_t worker = self->signals < 0 ? -1 : fork();
    if (worker < 0)
        return cv_fail_errno(COVEY_ERR_IO, "cannot start a worker");
    if (worker == 0)
        become_worker(self, program, own);
    pipes_detach(&self->output.pipes);
    self->worker = self->callers.started = worker;
    return COVEY_OK;
}

static void hear_launcher(keeper *self)
{
    cv_message_kind kind;
    char *text;
    channel_transfer(&self->launcher);
    while (channel_take(&self->launcher, &kind, &text)) {
        if (kind == CV_MESSAGE_REQUEST)
            callers_request(&self->callers, (cv_run_request)text[0]);
        else if (kind == CV_MESSAGE_PAUSE || kind == CV_MESSAGE_RESUME)
            self->output.is_paused = kind == CV_MESSAGE_PAUSE;
        else if (kind == CV_MESSAGE_KILL && self->worker)
            kill(self->worker, SIGKILL);
        else if (kind == CV_MESSAGE_HALT || kind == CV_MESSAGE_OUTCOME || kind == CV_MESSAGE_ROSTER)
            callers_pass_roster(&self->callers, kind, text);
    }
}

static void reap(keeper *self)
{
    struct signalfd_siginfo found;
    int outcome;
    while (read(self->signals, &found, sizeof found) > 0)
        if (found.ssi_signo == SIGTERM)
            channel_send(&self->launcher, CV_MESSAGE_NOTICE, "");
    pid_t ended;
    while ((ended = waitpid(-1, &outcome, WNOHANG)) > 0) {
        if (ended == self->worker) {
            self->worker = 0;
            self->outcome = outcome;
            self->ended_at = cv_now();
        }
    }
    self->has_children = ended == 0;
}

static bool is_abandoned(const keeper *self)
{
    return self->launcher.has_ended || getppid() != self->parent ||
           is_cut_off(&self->launcher, self->given.head.patience);
}

static bool has_ended(const keeper *self)
{
    if (self->callers.was_killed)
        return true;
    if (self->worker)
        return false;
    if (!self->has_children || WIFSIGNALED(self->outcome))
        return true;
    if (self->outcome != 0)
        return cv_now() - self->ended_at > LINGER_AFTER_FAILURE_SECONDS;
    /* A wrapper may have left the work itself going on in the background. */
    return !callers_have_member(&self->callers) && !self->output.is_paused &&
           cv_now() - CV_MAX(self->ended_at, self->output.heard_at) > LINGER_SECONDS;
}

/* The callers are served after the reaping, so that a worker's last messages come before its end.
 */
static void follow_worker(keeper *self)
{
    poll_list wanted = {0};
    for (;;) {
        hear_launcher(self);
        reap(self);
        callers_serve(&self->callers);
        relay_serve(&self->output);
        if (has_ended(self) || is_abandoned(self))
            break;
        int milliseconds = POLL_MILLISECONDS;
        wanted.count = 0;
        covey_status status = CV_PUSH(wanted, channel_wants(&self->launcher));
        CV_THEN(status, CV_PUSH(wanted, ((struct pollfd){.fd = self->signals, .events = POLLIN})));
        CV_THEN(status, callers_want(&self->callers, &wanted));
        CV_THEN(status, relay_want(&self->output, &wanted, &milliseconds));
        poll(wanted.data, status == COVEY_OK ? wanted.count : 0, milliseconds);
    }
    free(wanted.data);
}

static void end_descendants(keeper *self)
{
    if (self->worker) {
        kill(self->worker, SIGKILL);
        waitpid(self->worker, NULL, 0);
    }
    /* A member of the group may have left the session, so it is killed by its own id. */
    callers_serve(&self->callers);
    for (size_t i = 0; i < self->callers.list.count; i++)
        if (self->callers.list.data[i].is_member && self->callers.list.data[i].pid > 0)
            kill(self->callers.list.data[i].pid, SIGKILL);
    while (kill_children(getsid(0)))
        wait(NULL);
}

/* Returns the signal, or 0 for an unknown one, or -1 if the worker has exited by itself. */
static int killing_signal(const keeper *self)
{
    int code = WEXITSTATUS(self->outcome);
    if (!self->worker && WIFSIGNALED(self->outcome))
        return WTERMSIG(self->outcome);
    if (self->callers.is_wrapped && (code == SHELL_CODE(SIGKILL) || code == SHELL_CODE(SIGTERM)))
        return code - SHELL_CODE(0);
    return self->callers.was_killed ? 0 : -1;
}

/* It reads on, since closing a connection with unread messages resets it and may lose this one. */
static void send_last(keeper *self, cv_message_kind kind, int number)
{
    char text[16];
    snprintf(text, sizeof text, "%d", number);
    relay_close(&self->output);
    channel_send(&self->launcher, kind, text);
    hear_launcher(self);
    bool is_fault = kind == CV_MESSAGE_KILLED || self->callers.request == CV_REQUEST_GIVE_UP;
    bool stays = is_fault && self->given.head.outlives_worker;
    while ((stays || self->launcher.unsent.count) && !is_abandoned(self)) {
        struct pollfd wanted = channel_wants(&self->launcher);
        poll(&wanted, 1, POLL_MILLISECONDS);
        hear_launcher(self);
    }
}

/* The thread's error text is the message. */
static void warn(keeper *self)
{
    char *line =
        cv_event_line("warning", json_pack("{so}", "message", cv_json_text(covey_last_error())));
    if (line)
        channel_send(&self->launcher, CV_MESSAGE_EVENT, line);
    free(line);
}

static int keep(keeper *self)
{
    follow_worker(self);
    if (!has_ended(self)) {
        end_descendants(self);
        relay_close(&self->output);
        callers_close(&self->callers);
        session_folder_sweep();
        return self->fence[0] ? EXIT_STOPPED : EXIT_FAILED;
    }
    int signal_number = killing_signal(self);
    if (signal_number >= 0) {
        end_descendants(self);
        if (is_own_death(signal_number, self->callers.has_had_any, self->memory_kills))
            channel_send(&self->launcher, CV_MESSAGE_OWN_FAULT, "");
        send_last(self, CV_MESSAGE_KILLED, signal_number);
        /* MPI takes a worker for lost only if the process that it started dies of a signal. */
        raise(SIGKILL);
    }
    int code = WEXITSTATUS(self->outcome);
    if (code == 0 && self->callers.is_wrapped)
        code = self->callers.exit_code;
    if (code == 0 && self->has_children && kill_children(getsid(0))) {
        cv_set_error("%s has exited on %s, and what it left running was killed; a script should "
                     "`wait` for its background jobs",
                     self->given.program[0], own_host_name());
        warn(self);
    }
    send_last(self, CV_MESSAGE_EXITED, code);
    callers_close(&self->callers);
    return code;
}

/* A run whose paths are all absolute works from any folder. */
static void enter_working_folder(keeper *self, const char *folder)
{
    if (!folder[0] || chdir(folder) == 0)
        return;
    cv_set_error("%s cannot enter the working folder %s (%s), so only absolute paths work there",
                 own_host_name(), folder, strerror(errno));
    warn(self);
}

/* With a control folder for each worker, the launcher can shut out one alone. */
static covey_status make_fence(keeper *self, const char *control_folder, greeting *own)
{
    CV_TRY(cv_path(self->fence, "%s-XXXXXX", control_folder));
    if (!mkdtemp(self->fence))
        return cv_fail_errno(COVEY_ERR_IO, "%s: cannot write in the run folder", control_folder);
    snprintf(own->fence, sizeof own->fence, "%.6s", strrchr(self->fence, '-') + 1);
    return COVEY_OK;
}

/* A guest may see the run folder at another path than the launcher does. */
static covey_status name_folders(const keeper *self)
{
    char run[CV_PATH_MAX];
    CV_TRY(cv_path_parent(self->fence, run));
    setenv(CV_ENV_CONTROL, self->fence, 1);
    setenv(CV_ENV_RUN, run, 1);
    return COVEY_OK;
}

static covey_status set_up(keeper *self, const char *control_folder, const char *ticket,
                           cv_arena *arena)
{
    const orders *given = &self->given;
    const char *rank = ticket ? ticket : getenv("OMPI_COMM_WORLD_RANK");
    rank = rank ? rank : getenv("PMI_RANK");
    greeting own = {.rank = rank ? (int)strtol(rank, NULL, 10) : 0, .free_port = find_free_port()};
    snprintf(own.host, sizeof own.host, "%s", own_host_name());
    CV_TRY(orders_read(control_folder, arena, &self->given));
    if (ticket)
        CV_TRY(make_fence(self, control_folder, &own));
    CV_TRY(call_launcher(&given->head.launcher, &own, given->head.patience, &self->launcher));
    CV_TRY(environment_receive(&self->launcher));
    if (ticket)
        CV_TRY(name_folders(self));
    if (getenv(CV_ENV_SUCCESSOR))
        self->callers.request = CV_REQUEST_WAIT;
    umask(given->head.file_mask);
    enter_working_folder(self, given->working_folder);
    if (given->head.relays_output)
        CV_TRY(relay_open(&self->output, &self->launcher));
    return start_worker(self, given->program);
}

int keeper_command(char **words)
{
    if (!words[0])
        return conclude(cv_fail(COVEY_ERR_ARGUMENT, "keeper is for the launcher to start"));
    cv_arena arena = {0};
    keeper self = {.launcher = {.fd = -1},
                   .callers = {.launcher = &self.launcher, .request = CV_REQUEST_NONE},
                   .output = {.pipes = no_pipes},
                   .parent = getppid()};
    covey_status status = set_up(&self, words[0], words[1], &arena);
    int code = status == COVEY_STOPPED ? EXIT_STOPPED : EXIT_FAILED;
    if (status == COVEY_OK)
        code = keep(&self);
    else if (status != COVEY_STOPPED)
        say("%s: %s", own_host_name(), covey_last_error());
    if (self.fence[0])
        rmdir(self.fence);
    channel_close(&self.launcher);
    cv_arena_free(&arena);
    return code;
}
