/* The policy for restarts: when, with which hosts, and with how many workers. */
#include "launch/launcher.h"

#include "console.h"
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

#define MAX_FRUITLESS_STARTS 5
#define FIRST_BACKOFF 0.25

void launch_flags(launch_options *options, flag *list)
{
    const flag flags[LAUNCH_FLAGS] = {
        {"-n", "WORKERS", FLAG_INTEGER, &options->workers, "worker processes (1)", 1, MAX_WORKERS},
        {"--hostfile", "FILE", FLAG_TEXT, &options->hostfile,
         "the hosts, in mpirun's format (the scheduler's, or this one)"},
        {"--timeout", "SECONDS", FLAG_NUMBER, &options->timeout,
         "restart after this long without progress", 0.1, 1e8},
        {"--recovery", "auto|restart", FLAG_CHOICE, &options->recovery,
         "restart never recovers in place (auto)"},
        {0}};
    memcpy(list, flags, sizeof flags);
}

typedef struct launcher {
    launch_options options; /* with the workers of the next attempt */
    int64_t wanted;         /* by -n, or by the latest resize */
    host_list hosts;
    run_folder folder;
    monitor events;
    uint64_t own_data; /* the summary of its copy of the data, as the command wrote it */
    json_t *record;    /* of LAUNCH_FILE */
} launcher;

covey_status launch_find_hosts(const launch_options *options, host_list *hosts)
{
    return options->hostfile ? hosts_read_file(options->hostfile, hosts)
                             : hosts_read_allocation(hosts);
}

/* Only `status` and `report` read this file, so a run goes on without it. */
static void write_record(launcher *self, json_t *fields)
{
    char path[CV_PATH_MAX];
    if (json_object_update_new(self->record, fields) == 0 &&
        cv_path(path, "%s/" LAUNCH_FILE, self->folder.handle) == COVEY_OK)
        cv_json_write(path, json_incref(self->record));
}

static covey_status prepare(launcher *self, const launch_options *options)
{
    CV_TRY(print_queues_open());
    covey_status found = launch_find_hosts(options, &self->hosts);
    /* One worker stays on this host, so it can do without an allocation that cannot be read. */
    if (found != COVEY_OK && uses_mpi(options))
        return found;
    if (found != COVEY_OK)
        self->hosts.count = 0;
    self->options = *options;
    self->options.hosts = &self->hosts;
    CV_TRY(check_mpi(&self->options));
    CV_TRY(run_folder_take(options->run_folder, self->hosts.count > 0, &self->folder));
    if (options->prepare)
        CV_TRY(options->prepare(options->context));
    self->options.steps = options->steps;
    self->options.samples_per_step = options->samples_per_step;
    self->wanted = options->workers;
    CV_TRY(monitor_open(&self->events, &self->options, &self->folder));
    self->record = json_object();
    write_record(self, json_pack("{ss sf so si sI sf}", "command", options->command, "time",
                                 cv_unix_time(), "host", cv_json_text(own_host_name()), "pid",
                                 (int)getpid(), "steps", (json_int_t)options->steps,
                                 "samples_per_step", options->samples_per_step));
    return COVEY_OK;
}

/* The launcher leaves a site's choice of transport alone, and that decides how the run recovers. */
static covey_status find_transport(launcher *self)
{
    launch_options *options = &self->options;
    if (options->transport[0] || !may_recover_in_place(options))
        return COVEY_OK;
    char found[TRANSPORT_BYTES] = RECOVERING_TRANSPORT;
    if (mpi_chooses_transport(options))
        CV_TRY(probe_transport(options, &self->folder, found));
    memcpy(options->transport, found, sizeof found);
    if (!recovers_in_place(options))
        say("note: MPI's transport here (pml %s) cannot recover in place, so after a loss the "
            "workers restart from the last checkpoint",
            found);
    return COVEY_OK;
}

static covey_status note_data(launcher *self, inputs *data)
{
    const launch_options *options = &self->options;
    CV_TRY(inputs_note(options->data_folder, options->data_files, data));
    if (!options->owns_data)
        return results_heed_note(&self->folder, data->summary);
    if (!self->own_data)
        self->own_data = data->summary;
    if (data->summary == self->own_data)
        return COVEY_OK;
    return cv_fail(COVEY_ERR_IO,
                   "%s has been changed; the same command makes it anew, and resumes the run",
                   options->data_folder);
}

/* Checks that the data and the run folder were left alone during the attempt, and that the model is
 * its own. It may change the verdict. */
static verdict check_results(launcher *self, const attempt *job, inputs *data, verdict result)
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

static verdict run_attempt(launcher *self, int64_t *resize_to)
{
    const launch_options *options = &self->options;
    attempt job;
    inputs data = {.fd = -1};
    hosts_place(&self->hosts, options->workers);
    monitor_begin_attempt(&self->events);
    covey_status status = run_folder_locate(&self->folder);
    CV_THEN(status, own_program((char[CV_PATH_MAX]){0}));
    CV_THEN(status, find_transport(self));
    if (options->data_folder)
        CV_THEN(status, note_data(self, &data));
    if (status != COVEY_OK) {
        inputs_free(&data);
        if (stop_was_asked())
            return VERDICT_STOPPED;
        return status == COVEY_ERR_RESTART ? VERDICT_RESTART : VERDICT_FAILED;
    }
    output_target output = options->model_file ? OUTPUT_LOGGED : OUTPUT_SHOWN;
    attempt_plan plan = {.options = options,
                         .folder = &self->folder,
                         .program = options->program,
                         .processes = options->workers,
                         .is_restart = self->events.started,
                         .targets = {output, output}};
    verdict result = attempt_start(&plan, &job) == COVEY_OK
                         ? watch(&job, &self->events, &data, resize_to)
                         : VERDICT_FAILED;
    cv_failure reason = cv_failure_of(COVEY_ERR_RESTART);
    attempt_end(&job);
    monitor_flush(&self->events);
    monitor_show(&self->events);
    if (run_folder_check(&self->folder) == COVEY_OK)
        run_folder_sweep(&self->folder);
    cv_failure_raise(&reason);
    result = check_results(self, &job, &data, result);
    attempt_free(&job);
    inputs_free(&data);
    return result;
}

/* Returns whether any host was dropped. */
static bool drop_lost_hosts(launcher *self)
{
    bool has_dropped = false;
    if (!spans_hosts(&self->options) || self->hosts.count < 2)
        return false;
    probe_hosts(&self->options, &self->folder, false);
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
    bool has_log = faccessat(self->folder.fd, LOG_FILE, F_OK, 0) == 0 && options->run_folder;
    if (*fruitless == MAX_FRUITLESS_STARTS)
        return cv_fail(VERDICT_FAILED, "%s; giving up after %d starts without progress%s%s%s",
                       covey_last_error(), *fruitless, has_log ? "; see " : "",
                       has_log ? self->folder.path : "", has_log ? "/" LOG_FILE : "");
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
            probe_hosts(&self->options, &self->folder, true);
        }
    }
    return VERDICT_STOPPED;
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
        return self->options.model_file ? conclude(print_metrics(&self->folder)) : EXIT_DONE;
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
    launcher self = {.folder = RUN_FOLDER_INIT, .events.checkpoint = -1};
    watch_signals();
    if (cv_srun_tasks())
        say("warning: srun has started this command %ld times, and each is a run of its own; for "
            "one run on all the tasks' hosts, leave srun out",
            cv_srun_tasks());
    covey_status status = prepare(&self, options);
    int code = status == COVEY_OK ? report(&self, run_attempts(&self)) : conclude(status);
    monitor_close(&self.events);
    /* A refused trainer has left nothing worth keeping, which cannot be said of a user's program.
     */
    bool is_unused = options->model_file && code == EXIT_USAGE && self.events.checkpoint < 0;
    run_folder_release(&self.folder, is_unused || (!options->run_folder && code != EXIT_STOPPED));
    json_decref(self.record);
    hosts_free(&self.hosts);
    return deliver_output(code);
}
