/* The run folder, and the policy for restarts. */
#include "launch/launcher.h"

#include "console.h"
#include "launch/watch.h"

#include "base/clock.h"
#include "elastic/events.h"
#include "train/data/rows.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define LOCK_FILE ".lock"
/* A launcher that was just killed takes a moment to let go of its lock. */
#define LOCK_SECONDS 1.0
#define MAX_FRUITLESS_STARTS 5
#define FIRST_BACKOFF 0.25

void launch_flags(launch_options *options, flag *table)
{
    const flag flags[LAUNCH_FLAGS] = {
        {"-n", "WORKERS", FLAG_INTEGER, &options->workers, "worker processes (1)", 1, MAX_WORKERS},
        {"--hostfile", "FILE", FLAG_TEXT, &options->hostfile,
         "the hosts, in mpirun's format (this one)"},
        {"--timeout", "SECONDS", FLAG_NUMBER, &options->timeout,
         "restart after this long without progress", 0.1, 1e8},
        {"--recovery", "auto|restart", FLAG_CHOICE, &options->recovery,
         "restart never recovers in place (auto)"},
        {0}};
    memcpy(table, flags, sizeof flags);
}

typedef struct launcher {
    const launch_options *options;
    char folder[CV_PATH_MAX];
    int made_folders; /* the run folder and its parents, as far as this command made them */
    int lock;
    bool holds_folder;
    monitor events;
} launcher;

static covey_status make_folder(launcher *self)
{
    const launch_options *options = self->options;
    char path[CV_PATH_MAX];
    if (options->run_folder) {
        CV_TRY(cv_path(path, "%s", options->run_folder));
        self->made_folders = cv_folders_missing(path);
        CV_TRY(cv_folder_create(path));
    } else {
        /* Other hosts are likelier to share the working folder than the temporary one. */
        const char *parent = options->hostfile ? "." : getenv("TMPDIR");
        CV_TRY(cv_path(path, "%s/covey-run-XXXXXX", parent ? parent : "/tmp"));
        if (!mkdtemp(path))
            return cv_fail_errno(COVEY_ERR_IO, "%s: cannot create the folder", path);
        self->made_folders = 1;
    }
    return realpath(path, self->folder) ? COVEY_OK : cv_fail_errno(COVEY_ERR_IO, "%s", path);
}

static covey_status lock_folder(launcher *self)
{
    char path[CV_PATH_MAX];
    CV_TRY(cv_path(path, "%s/" LOCK_FILE, self->folder));
    self->lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (self->lock < 0)
        return cv_fail_errno(COVEY_ERR_IO, "%s: cannot write in the folder", self->folder);
    /* Any other error is a file system without locks, where the run goes on unguarded. */
    for (double began = cv_now(); flock(self->lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
         cv_sleep(0.02)) {
        if (cv_now() - began > LOCK_SECONDS) {
            self->made_folders = 0;
            return cv_fail(COVEY_ERR_ARGUMENT, "%s: another command is running in this folder",
                           self->folder);
        }
    }
    return COVEY_OK;
}

/* Removing an old control folder also tells any of its keepers that are alive to end their workers.
 */
static covey_status remove_if_leftover(void *context, const char *name)
{
    char path[CV_PATH_MAX];
    const char *mark = strstr(name, CV_TEMPORARY_MARK);
    bool half_written = mark && strspn(mark + strlen(CV_TEMPORARY_MARK), "0123456789abcdef") == 16;
    CV_TRY(cv_path(path, "%s/%s", (const char *)context, name));
    if (half_written || strncmp(name, CONTROL_PREFIX, strlen(CONTROL_PREFIX)) == 0)
        cv_folder_remove(path);
    return COVEY_OK;
}

static void remove_rows(const launcher *self)
{
    char path[CV_PATH_MAX];
    if (self->holds_folder && cv_path(path, "%s/" CV_ROWS_FOLDER, self->folder) == COVEY_OK)
        cv_folder_remove(path);
}

static covey_status prepare(launcher *self)
{
    const launch_options *options = self->options;
    CV_TRY(check_mpi(options));
    CV_TRY(make_folder(self));
    CV_TRY(lock_folder(self));
    self->holds_folder = true;
    remove_rows(self);
    if (options->prepare)
        CV_TRY(options->prepare(options->context));
    CV_TRY(cv_folder_list(self->folder, remove_if_leftover, self->folder));
    return monitor_open(&self->events, options, self->folder);
}

static verdict run_attempt(launcher *self)
{
    attempt job;
    cv_failure reason = {0};
    verdict result = VERDICT_FAILED;
    monitor_begin_attempt(&self->events);
    if (attempt_start(self->options, self->folder, self->events.started, &job) == COVEY_OK)
        result = watch(self->options, &job, &self->events);
    cv_failure_keep(&reason, COVEY_ERR_RESTART);
    attempt_end(&job);
    monitor_poll(&self->events);
    cv_folder_list(self->folder, remove_if_leftover, self->folder);
    cv_failure_raise(&reason);
    return result;
}

/* A start is fruitless if it neither reached a new step nor saved a new checkpoint. */
static verdict run_attempts(launcher *self)
{
    const monitor *events = &self->events;
    for (int fruitless = 0;;) {
        int64_t highest_step = events->highest_step;
        int64_t checkpoint = events->checkpoint;
        verdict result = run_attempt(self);
        if (result != VERDICT_RESTART)
            return result;
        fruitless = events->highest_step > highest_step || events->checkpoint > checkpoint
                        ? 0
                        : fruitless + 1;
        if (fruitless == MAX_FRUITLESS_STARTS)
            return cv_fail(VERDICT_FAILED, "%s; giving up after %d starts without progress%s%s%s",
                           covey_last_error(), fruitless, self->options->is_trainer ? "; see " : "",
                           self->options->is_trainer ? self->folder : "",
                           self->options->is_trainer ? "/" LOG_FILE : "");
        say("%s; restarting", covey_last_error());
        if (fruitless > 1)
            cv_sleep(FIRST_BACKOFF * (1 << (fruitless - 2)));
        if (stop_was_asked())
            return VERDICT_STOPPED;
    }
}

static int report(const launcher *self, verdict result)
{
    end_progress();
    if (result == VERDICT_DONE)
        return EXIT_DONE;
    if (result != VERDICT_STOPPED) {
        say("%s", covey_last_error());
        return result == VERDICT_REFUSED ? EXIT_USAGE : EXIT_FAILED;
    }
    if (!self->options->run_folder)
        say("stopped; to resume, add --out %s", self->folder);
    else if (self->events.checkpoint >= 0)
        say("stopped with a checkpoint at step %" PRId64 "; the same command resumes",
            self->events.checkpoint);
    else
        say("stopped; the same command resumes");
    return EXIT_STOPPED;
}

static void tidy_up(const launcher *self, int code)
{
    char log[CV_PATH_MAX];
    struct stat info;
    remove_rows(self);
    if (self->lock >= 0 && cv_path(log, "%s/" LOG_FILE, self->folder) == COVEY_OK &&
        stat(log, &info) == 0 && info.st_size == 0 && self->events.options)
        unlink(log);
    /* A user's program may have put anything in its folder, but a refused trainer has left nothing.
     */
    bool unused = self->options->is_trainer && code == EXIT_USAGE && self->events.checkpoint < 0;
    bool temporary = !self->options->run_folder && code != EXIT_STOPPED;
    if (self->made_folders && self->folder[0] && (unused || temporary)) {
        cv_folder_remove(self->folder);
        cv_folders_undo(self->folder, self->made_folders);
    }
    if (self->lock >= 0)
        close(self->lock);
}

int launch_run(const launch_options *options)
{
    launcher self = {.options = options, .lock = -1, .events.checkpoint = -1};
    watch_signals();
    covey_status status = prepare(&self);
    int code = status == COVEY_OK ? report(&self, run_attempts(&self)) : conclude(status);
    tidy_up(&self, code);
    return code;
}
