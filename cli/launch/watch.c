#include "launch/watch.h"

#include "console.h"
#include "launch/records.h"
#include "launch/resizing.h"

#include "base/clock.h"
#include "base/control.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

#define POLL_SECONDS 0.01
#define DISK_SECONDS 0.25
/* A failing worker frees its partial files, so a disk that was full this lately counts as full. */
#define FULL_SECONDS 2.0
/* Until the first sign of progress, a short --timeout is stretched to this. */
#define START_SECONDS 20.0
/* Recovering in place takes milliseconds unless it has hung; it gets this, or a few steps' time. */
#define RECOVERY_SECONDS 3.0
/* Once the outcome is clear, the job gets this long to save, flush and end by itself. */
#define EXIT_SECONDS 2.0
#define STOP_SECONDS 20.0

static volatile sig_atomic_t stop_signals;

static void on_signal(int number)
{
    (void)number;
    stop_signals++;
}

void watch_signals(void)
{
    const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < CV_COUNT(signals); i++) {
        struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
        struct sigaction before;
        sigaction(signals[i], &action, &before);
        /* nohup means it. */
        if (signals[i] == SIGHUP && before.sa_handler == SIG_IGN)
            sigaction(SIGHUP, &before, NULL);
    }
    /* A run outlives whatever was reading its messages. */
    signal(SIGPIPE, SIG_IGN);
}

bool stop_was_asked(void)
{
    return stop_signals > 0;
}

typedef struct watcher {
    const launch_options *options;
    attempt *job;
    monitor *events;
    records found;
    double progress;
    double moved_at;
    double longest_pause;
    double stop_asked_at;
    double disk_seen_at;
    double full_at; /* when the disk was last seen full */
    resizing resize;
} watcher;

static void ask_to_stop(watcher *self)
{
    self->stop_asked_at = cv_now();
    say("stopping after this step; a second signal stops at once");
    cv_control_signal(self->job->control, CV_CONTROL_STOP);
}

/* The workers' own warnings and errors could not be written either. */
static void look_at_disk(watcher *self)
{
    struct statvfs disk;
    self->disk_seen_at = cv_now();
    if (statvfs(self->events->folder, &disk) != 0 || disk.f_blocks == 0 ||
        (geteuid() == 0 ? disk.f_bfree : disk.f_bavail) > 0)
        return;
    if (isinf(self->full_at))
        say("warning: %s: the disk is full; training goes on, and saves nothing until there is "
            "room",
            self->events->folder);
    self->full_at = cv_now();
}

static void note_progress(watcher *self)
{
    if (self->found.progress == self->progress)
        return;
    if (self->progress != 0)
        self->longest_pause = fmax(self->longest_pause, cv_now() - self->moved_at);
    self->progress = self->found.progress;
    self->moved_at = cv_now();
}

static verdict judge_silence(const watcher *self)
{
    const launch_options *options = self->options;
    double allowed = self->progress != 0 ? options->timeout : fmax(options->timeout, START_SECONDS);
    bool recovering = self->events->workers + self->found.killed > options->workers;
    if (recovering)
        allowed = fmin(allowed, fmax(RECOVERY_SECONDS, 4 * self->longest_pause));
    if (cv_now() - self->moved_at <= allowed)
        return VERDICT_NONE;
    if (recovering)
        return cv_fail(VERDICT_RESTART,
                       "a worker died (%s), and the others did not recover in place",
                       strsignal(self->found.signal));
    return cv_fail(VERDICT_RESTART, "no progress in %g seconds (see --timeout)", allowed);
}

static verdict judge_failure(const watcher *self)
{
    const records *found = &self->found;
    /* A trainer names its own errors, so any other exit is MPI's doing. A user's program that meets
     * a lost worker may well exit with an error of its own. */
    bool may_be_fault =
        found->restart_wanted || (self->options->is_trainer ? !found->error[0] : found->killed > 0);
    if (found->error[0])
        cv_set_error("%s", found->error);
    else
        cv_set_error("a worker exited with code %d", found->code);
    if (cv_now() - self->full_at < FULL_SECONDS && !found->error[0] && !found->killed &&
        self->options->is_trainer)
        return cv_fail(
            VERDICT_FAILED,
            "%s: the results cannot be written: %s; make room, and the same command resumes",
            self->events->folder, strerror(ENOSPC));
    if (may_be_fault)
        return VERDICT_RESTART;
    return found->code == EXIT_USAGE ? VERDICT_REFUSED : VERDICT_FAILED;
}

static verdict judge(watcher *self, bool running)
{
    const launch_options *options = self->options;
    const records *found = &self->found;
    /* Whatever code a stopped program exits with, its run is not done. */
    if (self->events->stopped)
        return self->resize.asked && !stop_was_asked() ? VERDICT_RESIZE : VERDICT_STOPPED;
    if (options->is_trainer ? self->events->done
                            : found->succeeded >= self->events->workers && !found->failed)
        return VERDICT_DONE;
    /* A signal since this turn's look has not been passed on to the workers yet. */
    if (self->stop_asked_at != 0) {
        bool in_vain = !running || !self->events->started || stop_signals > 1 ||
                       cv_now() - self->stop_asked_at > fmin(STOP_SECONDS, options->timeout);
        return in_vain ? VERDICT_STOPPED : VERDICT_NONE;
    }
    if (found->failed)
        return judge_failure(self);
    if (found->killed &&
        (!running || !recovers_in_place(options) || found->killed >= options->workers))
        return cv_fail(VERDICT_RESTART, "a worker died (%s)", strsignal(found->signal));
    if (!running)
        return cv_fail(VERDICT_RESTART, "%s ended (%s %d) before the run was done",
                       uses_mpi(options) ? "mpirun" : "the worker",
                       WIFEXITED(self->job->outcome) ? "code" : "signal",
                       WIFEXITED(self->job->outcome) ? WEXITSTATUS(self->job->outcome)
                                                     : WTERMSIG(self->job->outcome));
    return judge_silence(self);
}

verdict watch(const launch_options *options, attempt *job, monitor *events, int64_t *resize_to)
{
    watcher self = {.options = options,
                    .job = job,
                    .events = events,
                    .moved_at = cv_now(),
                    .full_at = -INFINITY,
                    .resize = {job, events}};
    verdict result = VERDICT_NONE;
    while (result == VERDICT_NONE) {
        cv_sleep(POLL_SECONDS);
        if (stop_was_asked() && self.stop_asked_at == 0)
            ask_to_stop(&self);
        /* In this order, each look sees all that happened before what the one before it saw. */
        bool running = attempt_is_running(job);
        records_read(job->control, &self.found);
        monitor_poll(events);
        note_progress(&self);
        if (self.found.failed || cv_now() - self.disk_seen_at > DISK_SECONDS)
            look_at_disk(&self);
        result = judge(&self, running);
        if (result == VERDICT_NONE && events->is_up)
            resizing_poll(&self.resize, stop_was_asked());
    }
    *resize_to = self.resize.asked ? self.resize.asked : self.resize.settled;
    bool ending = result == VERDICT_DONE || events->stopped || self.found.failed;
    for (double began = cv_now();
         ending && attempt_is_running(job) && cv_now() - began < EXIT_SECONDS;)
        cv_sleep(POLL_SECONDS / 5);
    return result;
}
