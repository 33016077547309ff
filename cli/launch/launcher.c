/* The policy for restarts: when, with which hosts, and with how many workers. */
#include "launch/launcher.h"

#include "console.h"
#include "launch/cause.h"
#include "launch/mpirun.h"
#include "launch/probe.h"
#include "launch/results.h"
#include "launch/watch.h"
#include "print_queue.h"
#include "signals.h"

#include "elastic/elastic.h"
#include "group/group.h"
#include "train/train.h"

#include <fcntl.h>
#include <unistd.h>

#define POLL_SECONDS 0.01

void launch_flags(launch_options *options, flag *list)
{
    const flag flags[LAUNCH_FLAGS] = {
        {"-n", "WORKERS", FLAG_INTEGER, &options->workers, "worker processes (1)", 1, MAX_WORKERS},
        {"--hostfile", "FILE", FLAG_TEXT, &options->hostfile,
         "the hosts, in mpirun's format (the scheduler's, or this one)"},
        {"--timeout", "SECONDS", FLAG_NUMBER, &options->timeout,
         "give workers up after this long without progress", 0.1, 1e8},
        {"--recovery", "auto|restart", FLAG_CHOICE, &options->recovery,
         "restart never recovers in place (auto)"},
        {0}};
    memcpy(list, flags, sizeof flags);
}

flag launch_replace_flag(launch_options *options)
{
    return (flag){"--no-replace", NULL, FLAG_SWITCH, &options->no_replace,
                  "after a loss, go on with fewer workers"};
}

typedef struct launcher {
    launch run;
    json_t *record;   /* of LAUNCH_FILE */
    shift *successor; /* of the latest attempt, if one has taken over */
    int fruitless;    /* starts in a row */
    backoff pause;
} launcher;

/* Only `status` and `report` read this file, so a run goes on without it. */
static void write_record(launcher *self, json_t *fields)
{
    char path[CV_PATH_MAX];
    if (json_object_update_new(self->record, fields) == 0 &&
        cv_path(path, "%s/" LAUNCH_FILE, self->run.folder.handle) == COVEY_OK)
        cv_json_write(path, json_incref(self->record));
}

/* As for horovodrun, -H gives limits. */
static covey_status check_slots(const launch *run)
{
    const host_list *hosts = &run->need.hosts;
    for (size_t i = 0; i < hosts->count; i++)
        if (hosts->data[i].slots == 0)
            return COVEY_OK;
    if (!run->options.host_words || run->options.workers <= demand_slots(&run->need))
        return COVEY_OK;
    return cv_fail(COVEY_ERR_ARGUMENT, "-H gives %" PRId64 " slots for %" PRId64 " workers",
                   demand_slots(&run->need), run->options.workers);
}

static covey_status prepare(launcher *self, const launch_options *options)
{
    launch *run = &self->run;
    CV_TRY(print_queues_open());
    run->options = *options;
    run->options.hosts = &run->need.hosts;
    CV_TRY(demand_open(&run->need, &run->options, &run->events));
    CV_TRY(check_slots(run));
    CV_TRY(check_mpi(&run->options));
    CV_TRY(run_folder_take(options->run_folder,
                           run->need.hosts.count > 0 || options->discovery_script, &run->folder));
    if (options->prepare)
        CV_TRY(options->prepare(options->context));
    run->options.steps = options->steps;
    run->options.samples_per_step = options->samples_per_step;
    CV_TRY(monitor_open(&run->events, &run->options, &run->folder));
    self->record = json_object();
    write_record(self,
                 json_pack("{ss sf so si sI sf sI ss}", "command", options->command, "time",
                           cv_unix_time(), "host", cv_json_text(own_host_name()), "pid",
                           (int)getpid(), "steps", (json_int_t)options->steps, "samples_per_step",
                           options->samples_per_step, "workers", (json_int_t)run->need.workers,
                           "engine", options->engine == ENGINE_TORCH ? "torch" : "mpi"));
    return COVEY_OK;
}

/* Checks that the data and the run folder were left alone during the attempt, and that the model is
 * its own. It may change the verdict. */
static verdict check_results(launch *self, const attempt *job, inputs *data, verdict result)
{
    monitor *events = &self->events;
    cv_failure reason = cv_failure_of(COVEY_ERR_RESTART);
    if (inputs_check(data) != COVEY_OK) {
        reason = cv_failure_of(COVEY_ERR_RESTART);
        if (results_discard(job, events->sound_step) != COVEY_OK)
            return cv_fail(VERDICT_FAILED, "%s, and the checkpoints since then must go: %s",
                           reason.text, covey_last_error());
        if (events->checkpoint > events->sound_step)
            events->checkpoint = -1;
        if (result == VERDICT_STOPPED)
            say("warning: %s, so the steps since then are not kept", reason.text);
        else
            result = VERDICT_RESTART;
    }
    results_forget_note(&self->folder);
    if (run_folder_check(&self->folder) != COVEY_OK)
        return VERDICT_FAILED;
    /* The workers could not write once a folder above theirs was renamed, and now they can. */
    char before[CV_PATH_MAX];
    memcpy(before, self->folder.path, sizeof before);
    if (run_folder_locate(&self->folder) == COVEY_OK && strcmp(before, self->folder.path) != 0 &&
        result == VERDICT_FAILED && self->options.model_file)
        result = VERDICT_RESTART;
    if (result == VERDICT_DONE && self->options.model_file && results_check(job) != COVEY_OK)
        return VERDICT_RESTART;
    cv_failure_raise(&reason);
    return result;
}

/* `is_struck` is set if a kill from outside has ended it. */
static verdict run_attempt(launcher *self, bool *is_struck)
{
    launch *run = &self->run;
    shift *present = self->successor;
    self->successor = NULL;
    covey_status status = present ? COVEY_OK : shift_start(run, NULL, &present);
    if (status != COVEY_OK && stop_was_asked())
        return VERDICT_STOPPED;
    if (status != COVEY_OK)
        return status == COVEY_ERR_RESTART ? VERDICT_RESTART : VERDICT_FAILED;
    verdict result = watch(run, present, &self->successor);
    cv_failure reason = cv_failure_of(COVEY_ERR_RESTART);
    *is_struck = was_struck(&present->job, run->events.is_up);
    attempt_end(&present->job);
    monitor_flush(&run->events);
    monitor_show(&run->events);
    if (!self->successor && run_folder_check(&run->folder) == COVEY_OK)
        run_folder_sweep(&run->folder);
    cv_failure_raise(&reason);
    if (!self->successor)
        result = check_results(run, &present->job, &present->data, result);
    shift_free(present);
    return result;
}

/* Returns whether any host was dropped. The torch engine finds lost hosts as it starts workers. */
static bool drop_lost_hosts(launch *run)
{
    host_list *hosts = &run->need.hosts;
    launch_options options = run->options;
    bool has_dropped = false;
    options.workers = run->need.workers;
    if (!uses_mpi(&options) || hosts->count < 2)
        return false;
    hosts_place(hosts, options.workers);
    probe_hosts(&options, &run->folder, false);
    for (const host *at = hosts->data; at < hosts->data + hosts->count; at++) {
        if (!at->is_lost || !at->workers)
            continue;
        has_dropped = true;
        demand_note_lost(&run->need, at);
    }
    return has_dropped;
}

/* A start is fruitless if it neither reached a new step nor saved a new checkpoint, and no kill
 * from outside is to blame. */
static verdict plan_restart(launcher *self, bool has_moved, bool is_struck)
{
    launch *run = &self->run;
    monitor_log(&run->events, "fault",
                json_pack("{so}", "message", cv_json_text(covey_last_error())));
    self->fruitless = has_moved || is_struck ? 0 : self->fruitless + 1;
    bool has_log = faccessat(run->folder.fd, LOG_FILE, F_OK, 0) == 0 && run->options.run_folder;
    if (self->fruitless == MAX_FRUITLESS_TRIES)
        return cv_fail(VERDICT_FAILED, "%s; giving up after %d starts without progress%s%s%s",
                       covey_last_error(), self->fruitless, has_log ? "; see " : "",
                       has_log ? run->folder.path : "", has_log ? "/" LOG_FILE : "");
    say("%s; restarting", covey_last_error());
    if (is_struck && !has_moved && self->pause.failures == MAX_FRUITLESS_TRIES)
        say("warning: the workers keep being killed before they get any further; if they kill "
            "themselves, or are killed for their use of memory, stop the run");
    bool has_dropped = drop_lost_hosts(run);
    if (has_dropped)
        self->fruitless = 0;
    if (has_dropped || has_moved)
        self->pause = (backoff){0};
    else
        backoff_note(&self->pause, 0, false);
    if (run->options.model_file && run->need.workers < run->options.min_workers)
        return cv_fail(VERDICT_FAILED,
                       "the hosts that are left have %" PRId64 " of the %" PRId64
                       " workers that --min-workers asks for; the same command resumes the run",
                       run->need.workers, run->options.min_workers);
    while (!backoff_is_due(&self->pause) && !stop_was_asked())
        cv_sleep(POLL_SECONDS);
    return VERDICT_RESTART;
}

static verdict run_attempts(launcher *self)
{
    launch *run = &self->run;
    const monitor *events = &run->events;
    for (int64_t least = run->options.workers;; least = least_workers(&run->options)) {
        if (!self->successor && demand_await(&run->need, least) != COVEY_OK)
            return VERDICT_FAILED;
        if (!self->successor && stop_was_asked())
            return VERDICT_STOPPED;
        int64_t highest_step = events->highest_step;
        int64_t checkpoint = events->checkpoint;
        bool is_struck = false;
        verdict result = run_attempt(self, &is_struck);
        bool has_moved = events->highest_step > highest_step || events->checkpoint > checkpoint;
        if (result == VERDICT_RESTART)
            result = plan_restart(self, has_moved, is_struck);
        if (result != VERDICT_RESTART && result != VERDICT_RESIZE)
            return result;
    }
}

static covey_status print_metrics(const run_folder *folder)
{
    char path[CV_PATH_MAX];
    cv_mapping metrics;
    CV_TRY(cv_path(path, "%s/" CV_METRICS_FILE, folder->path));
    CV_TRY(cv_mapping_open(path, &metrics));
    print_queue_write(STDOUT_FILENO, metrics.data, metrics.bytes);
    cv_mapping_close(&metrics);
    return COVEY_OK;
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
        return self->run.options.model_file ? conclude(print_metrics(&self->run.folder))
                                            : EXIT_DONE;
    if (has_failed) {
        say("%s", message);
        return result == VERDICT_REFUSED ? EXIT_USAGE : EXIT_FAILED;
    }
    if (!self->run.options.run_folder)
        say("stopped; to resume, add --out %s", self->run.folder.path);
    else if (self->run.events.checkpoint >= 0)
        say("stopped with a checkpoint at step %" PRId64 "; the same command resumes",
            self->run.events.checkpoint);
    else
        say("stopped; the same command resumes");
    return EXIT_STOPPED;
}

/* A run that has succeeded still fails if its output cannot be delivered. */
static int deliver_output(int code)
{
    covey_status status = print_queues_drain(stop_deadline);
    if (status == COVEY_OK || code != EXIT_DONE)
        return code;
    code = conclude(status);
    if (status != COVEY_STOPPED)
        print_queues_drain(stop_deadline);
    return code;
}

int launch_run(const launch_options *options)
{
    launcher self = {.run = {.folder = RUN_FOLDER_INIT, .events.checkpoint = -1}};
    watch_signals();
    if (cv_srun_tasks())
        say("warning: srun has started this command %ld times, and each is a run of its own; for "
            "one run on all the tasks' hosts, leave srun out",
            cv_srun_tasks());
    covey_status status = prepare(&self, options);
    int code = status == COVEY_OK ? report(&self, run_attempts(&self)) : conclude(status);
    demand_close(&self.run.need);
    monitor_close(&self.run.events);
    /* A refused trainer has left nothing worth keeping, which cannot be said of a user's program.
     */
    bool is_unused = options->model_file && code == EXIT_USAGE && self.run.events.checkpoint < 0;
    run_folder_release(&self.run.folder,
                       is_unused || (!options->run_folder && code != EXIT_STOPPED));
    json_decref(self.record);
    return deliver_output(code);
}
