/* The policy for restarts: when, with which hosts, and with how many workers. */
#include "launch/launcher.h"

#include "console.h"
#include "launch/probe.h"
#include "launch/watch.h"

#include "base/clock.h"
#include "elastic/events.h"

#include <inttypes.h>
#include <limits.h>
#include <unistd.h>

#define MAX_FRUITLESS_STARTS 5
#define FIRST_BACKOFF 0.25

void launch_flags(launch_options *options, flag *table)
{
    const flag flags[LAUNCH_FLAGS] = {
        {"-n", "WORKERS", FLAG_INTEGER, &options->workers, "worker processes (1)", 1, MAX_WORKERS},
        {"--hostfile", "FILE", FLAG_TEXT, &options->hostfile,
         "the hosts, in mpirun's format (Slurm's, or this one)"},
        {"--timeout", "SECONDS", FLAG_NUMBER, &options->timeout,
         "restart after this long without progress", 0.1, 1e8},
        {"--recovery", "auto|restart", FLAG_CHOICE, &options->recovery,
         "restart never recovers in place (auto)"},
        {0}};
    memcpy(table, flags, sizeof flags);
}

typedef struct launcher {
    launch_options options; /* with the workers of the next attempt */
    int64_t wanted;         /* by -n, or by the latest resize */
    host_list hosts;
    run_folder folder;
    monitor events;
    json_t *record; /* of LAUNCH_FILE */
} launcher;

/* Inside an allocation of the very host that this runs on, Slurm has nothing to add. */
static covey_status find_hosts(const launch_options *options, host_list *hosts)
{
    const char *nodes = getenv("SLURM_JOB_NODELIST");
    const char *own = getenv("SLURMD_NODENAME");
    if (options->hostfile)
        return hosts_read_file(options->hostfile, hosts);
    if (!nodes || (own && strcmp(nodes, own) == 0))
        return COVEY_OK;
    return hosts_read_slurm(nodes, getenv("SLURM_TASKS_PER_NODE"), hosts);
}

/* It only serves `status` and `report`, so a run goes on without it. */
static void write_record(launcher *self, json_t *fields)
{
    char path[CV_PATH_MAX];
    if (json_object_update_new(self->record, fields) == 0 &&
        cv_path(path, "%s/" LAUNCH_FILE, self->folder.path) == COVEY_OK)
        cv_json_write(path, self->record);
}

static covey_status prepare(launcher *self, const launch_options *options)
{
    char name[HOST_NAME_MAX + 1] = "";
    CV_TRY(find_hosts(options, &self->hosts));
    self->options = *options;
    self->options.hosts = &self->hosts;
    CV_TRY(check_mpi(&self->options));
    CV_TRY(run_folder_take(options->run_folder, self->hosts.count > 0, &self->folder));
    if (options->prepare)
        CV_TRY(options->prepare(options->context));
    self->options.steps = options->steps;
    self->options.samples_per_step = options->samples_per_step;
    self->wanted = options->workers;
    CV_TRY(monitor_open(&self->events, &self->options, self->folder.path));
    gethostname(name, sizeof name - 1);
    self->record = json_object();
    write_record(self, json_pack("{ss sf so si sI sf}", "command", options->command, "time",
                                 cv_unix_time(), "host", cv_json_text(name), "pid", (int)getpid(),
                                 "steps", (json_int_t)options->steps, "samples_per_step",
                                 options->samples_per_step));
    return COVEY_OK;
}

static verdict run_attempt(launcher *self, int64_t *resize_to)
{
    attempt job;
    cv_failure reason = {0};
    verdict result = VERDICT_FAILED;
    hosts_place(&self->hosts, self->options.workers);
    monitor_begin_attempt(&self->events);
    if (attempt_start(&self->options, self->folder.path, self->events.started, &job) == COVEY_OK)
        result = watch(&self->options, &job, &self->events, resize_to);
    cv_failure_keep(&reason, COVEY_ERR_RESTART);
    attempt_end(&job);
    if (spans_hosts(&self->options) && result != VERDICT_DONE)
        monitor_replace_log(&self->events);
    monitor_poll(&self->events);
    run_folder_sweep(&self->folder);
    cv_failure_raise(&reason);
    return result;
}

/* Returns whether any host was dropped. */
static bool drop_lost_hosts(launcher *self)
{
    bool has_dropped = false;
    if (!spans_hosts(&self->options) || self->hosts.count < 2)
        return false;
    probe_hosts(&self->options, self->folder.path, false);
    for (const host *at = self->hosts.data; at < self->hosts.data + self->hosts.count; at++) {
        if (!at->is_lost || !at->workers)
            continue;
        has_dropped = true;
        say("the host %s does not answer, and is dropped", at->name);
        monitor_log(&self->events, "host_lost", json_pack("{ss}", "host", at->name));
    }
    if (has_dropped)
        self->options.workers = CV_MAX(hosts_workers_left(&self->hosts, self->wanted), 1);
    return has_dropped;
}

/* A start is fruitless if it neither reached a new step nor saved a new checkpoint. */
static verdict plan_restart(launcher *self, bool was_fruitless, int *fruitless)
{
    const launch_options *options = &self->options;
    monitor_log(&self->events, "fault",
                json_pack("{so}", "message", cv_json_text(covey_last_error())));
    *fruitless = was_fruitless ? *fruitless + 1 : 0;
    if (*fruitless == MAX_FRUITLESS_STARTS)
        return cv_fail(VERDICT_FAILED, "%s; giving up after %d starts without progress%s%s%s",
                       covey_last_error(), *fruitless, options->is_trainer ? "; see " : "",
                       options->is_trainer ? self->folder.path : "",
                       options->is_trainer ? "/" LOG_FILE : "");
    say("%s; restarting", covey_last_error());
    if (drop_lost_hosts(self))
        *fruitless = 0;
    if (options->workers < options->min_workers)
        return cv_fail(VERDICT_FAILED,
                       "the hosts that are left have %" PRId64 " of the %" PRId64
                       " workers that --min-workers asks for; the same command resumes the run",
                       options->workers, options->min_workers);
    if (*fruitless > 1)
        cv_sleep(FIRST_BACKOFF * (1 << (*fruitless - 2)));
    return VERDICT_RESTART;
}

static verdict run_attempts(launcher *self)
{
    const monitor *events = &self->events;
    for (int fruitless = 0; !stop_was_asked();) {
        int64_t highest_step = events->highest_step;
        int64_t checkpoint = events->checkpoint;
        int64_t resize_to = 0;
        verdict result = run_attempt(self, &resize_to);
        bool has_moved = events->highest_step > highest_step || events->checkpoint > checkpoint;
        if (result == VERDICT_RESTART)
            result = plan_restart(self, !has_moved, &fruitless);
        if (result != VERDICT_RESTART && result != VERDICT_RESIZE)
            return result;
        if (resize_to) {
            self->wanted = self->options.workers = resize_to;
            probe_hosts(&self->options, self->folder.path, true);
        }
    }
    return VERDICT_STOPPED;
}

static int report(launcher *self, verdict result)
{
    char message[CV_ERROR_MAX];
    bool has_failed = result != VERDICT_DONE && result != VERDICT_STOPPED;
    snprintf(message, sizeof message, "%s", has_failed ? covey_last_error() : "");
    write_record(self, json_pack("{ss so*}", "outcome",
                                 has_failed               ? "failed"
                                 : result == VERDICT_DONE ? "done"
                                                          : "stopped",
                                 "message", has_failed ? cv_json_text(message) : NULL));
    end_progress();
    if (result == VERDICT_DONE)
        return EXIT_DONE;
    if (has_failed) {
        say("%s", message);
        return result == VERDICT_REFUSED ? EXIT_USAGE : EXIT_FAILED;
    }
    if (!self->options.run_folder)
        say("stopped; to resume, add --out %s", self->folder.path);
    else if (self->events.checkpoint >= 0)
        say("stopped with a checkpoint at step %" PRId64 "; the same command resumes",
            self->events.checkpoint);
    else
        say("stopped; the same command resumes");
    return EXIT_STOPPED;
}

int launch_run(const launch_options *options)
{
    launcher self = {.folder.lock = -1, .events.checkpoint = -1};
    watch_signals();
    covey_status status = prepare(&self, options);
    int code = status == COVEY_OK ? report(&self, run_attempts(&self)) : conclude(status);
    /* A user's program may have put anything in its folder, but a refused trainer has left nothing.
     */
    bool is_unused = options->is_trainer && code == EXIT_USAGE && self.events.checkpoint < 0;
    run_folder_release(&self.folder, is_unused || (!options->run_folder && code != EXIT_STOPPED));
    json_decref(self.record);
    hosts_free(&self.hosts);
    return code;
}
