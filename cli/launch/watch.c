#include "launch/watch.h"

#include "console.h"
#include "launch/cause.h"
#include "launch/crew.h"
#include "launch/handover.h"
#include "launch/mpirun.h"
#include "launch/resizing.h"
#include "launch/results.h"
#include "signals.h"

#include <math.h>
#include <sys/wait.h>

#define POLL_SECONDS 0.01
/* Between two visits to the run folder: a tenth of the attempt's age, within these bounds. So a
 * short run shows its steps at once, and a long one does not keep a shared file system busy. */
#define LEAST_VISIT_SECONDS 0.02
#define MOST_VISIT_SECONDS 2.0
/* Recovering in place takes milliseconds unless it has hung; it gets this, or a few steps' time. */
#define RECOVERY_SECONDS 3.0
#define SAVING_SECONDS 1.0
/* On the torch engine, the workers that are not hung get this long to come forward. */
#define ROLL_CALL_SECONDS 3.0
/* Once the outcome is clear, the job gets this long to save, flush and end by itself. */
#define EXIT_SECONDS 2.0
/* Of the time for a stop, this much is left for ending the job and for the last messages. */
#define CLEARING_SECONDS 0.5

typedef struct watcher {
    shift *present;
    demand *need;
    const launch_options *options;
    attempt *job;
    const reports *found;
    monitor *events;
    inputs *data;
    uint64_t progress;
    double moved_at;
    double longest_pause;
    double stop_asked_at;
    double up_at; /* when the workers had formed their group, or else when they were started */
    bool was_up;
    double visited_at;
    int64_t noted_step;
    resizing resize;
    /* One of these two changes the workers, by the engine. */
    handover change;
    crew *hands;
} watcher;

static bool is_out_of_time(void)
{
    return stop_was_asked() && cv_now() > stop_deadline() - CLEARING_SECONDS;
}

static void ask_to_stop(watcher *self)
{
    self->stop_asked_at = cv_now();
    self->job->output.is_hurried = true;
    say("stopping after this step; a second signal stops at once");
    keepers_request(&self->job->keepers, CV_REQUEST_STOP);
    handover_cancel(&self->change);
    if (self->hands)
        crew_drop_outsiders(self->hands);
}

/* Workers that wait for the reader of their output have not hung. */
static void note_progress(watcher *self)
{
    if (output_is_held(&self->job->output) || (self->hands && crew_is_waiting(self->hands)))
        self->moved_at = cv_now();
    if (self->found->progress == self->progress)
        return;
    if (self->progress != 0)
        self->longest_pause = fmax(self->longest_pause, cv_now() - self->moved_at);
    self->progress = self->found->progress;
    self->moved_at = cv_now();
}

static verdict restart_after_bad_start(const watcher *self)
{
    if (failed_to_start(self->job))
        add_start_cause(self->job);
    return VERDICT_RESTART;
}

static verdict judge_silence(const watcher *self)
{
    const launch_options *options = self->options;
    const reports *found = self->found;
    double allowed = self->progress != 0 ? options->timeout : fmax(options->timeout, START_SECONDS);
    bool recovering = self->events->workers + found->killed + found->vanished > options->workers;
    if (recovering)
        allowed = fmin(allowed, fmax(RECOVERY_SECONDS, 4 * self->longest_pause));
    if (cv_now() - self->moved_at <= allowed)
        return VERDICT_NONE;
    if (recovering)
        return cv_fail(VERDICT_RESTART,
                       "a worker died (%s), and the others did not recover in place",
                       manner_of_death(found));
    if (found->succeeded && found->joining)
        return cv_fail(VERDICT_RESTART,
                       "a worker has exited without joining the group, and the "
                       "others have waited %g seconds for it",
                       allowed);
    cv_set_error("%s in %g seconds (see --timeout)",
                 failed_to_start(self->job) ? "MPI failed to start" : "no progress", allowed);
    return restart_after_bad_start(self);
}

static verdict judge_hands(watcher *self)
{
    const launch_options *options = self->options;
    verdict result = crew_follow(self->hands);
    /* The seats have deadlines of their own, and a spare may have to finish its start. */
    if (!self->hands->is_founded)
        self->moved_at = cv_now();
    bool is_starting = !self->events->is_up || !crew_is_running(self->hands);
    double allowed = is_starting ? fmax(options->timeout, START_SECONDS) : options->timeout;
    if (result != VERDICT_NONE || cv_now() - self->moved_at <= allowed)
        return result;
    if (!crew_drop_hung(self->hands))
        return cv_fail(VERDICT_RESTART, "no progress in %g seconds (see --timeout)", allowed);
    self->moved_at = cv_now() - allowed + ROLL_CALL_SECONDS;
    return VERDICT_NONE;
}

static verdict judge_failure(const watcher *self)
{
    const reports *found = self->found;
    if (failed_to_start(self->job)) {
        cv_set_error("MPI failed to start");
        return restart_after_bad_start(self);
    }
    /* A trainer names its own errors, so any other exit is MPI's doing. A user's program that meets
     * a lost worker may well exit with an error of its own. */
    bool has_loss = found->killed > 0 || (self->hands && self->hands->lost_at != 0);
    bool may_be_fault =
        found->restart_wanted || (self->options->model_file ? !found->error[0] : has_loss);
    if (found->error[0])
        cv_set_error("%s", found->error);
    else
        cv_set_error("a worker exited with code %d", found->code);
    if (may_be_fault)
        return VERDICT_RESTART;
    return found->code == EXIT_USAGE ? VERDICT_REFUSED : VERDICT_FAILED;
}

/* Without replacements, a run ends when its last worker leaves. */
static bool goes_on_after_stop(const watcher *self)
{
    bool has_run_out = self->options->no_replace && self->events->workers == 1 &&
                       self->present->version == self->need->version;
    return self->events->makes_way && !stop_was_asked() && !has_run_out;
}

static verdict judge(watcher *self, bool running)
{
    const launch_options *options = self->options;
    const reports *found = self->found;
    int lost = found->killed + found->vanished;
    /* Whatever code a stopped program exits with, its run is not done. */
    if (self->events->stopped)
        return goes_on_after_stop(self) ? VERDICT_RESIZE : VERDICT_STOPPED;
    if (options->model_file
            ? self->events->done
            : !self->hands && found->succeeded >= self->events->workers && !found->failed)
        return VERDICT_DONE;
    running = self->hands ? crew_is_running(self->hands) : running;
    /* This must not be stop_was_asked(): a signal that came during this turn has not been passed
     * on to the workers yet, so its stop cannot be overdue. */
    if (self->stop_asked_at != 0) {
        bool in_vain = !running || !self->events->started || is_out_of_time() ||
                       cv_now() - self->stop_asked_at > options->timeout;
        /* A loss on the way must not keep the others from their last commit. */
        verdict of_crew = self->hands ? crew_follow(self->hands) : VERDICT_NONE;
        if (of_crew == VERDICT_DONE)
            return of_crew;
        in_vain |= of_crew != VERDICT_NONE;
        return in_vain ? VERDICT_STOPPED : VERDICT_NONE;
    }
    if (cv_failure_raise(&self->job->keepers.trouble) != COVEY_OK)
        return VERDICT_FAILED;
    if (found->failed)
        return judge_failure(self);
    if (self->hands)
        return judge_hands(self);
    /* When a start fails, mpirun ends the keepers that are up, and then says why. */
    if (failed_to_start(self->job))
        lost = 0;
    if (lost && (!running || !recovers_in_place(options) || lost >= options->workers))
        return cv_fail(VERDICT_RESTART, "a worker died (%s)", manner_of_death(found));
    if (running)
        return judge_silence(self);
    int outcome = self->job->outcome;
    cv_set_error("%s ended (%s %d) before the run was done",
                 uses_mpi(options) ? "mpirun" : "the worker",
                 WIFEXITED(outcome) ? "code" : "signal",
                 WIFEXITED(outcome) ? WEXITSTATUS(outcome) : WTERMSIG(outcome));
    return restart_after_bad_start(self);
}

/* All that the launcher does in the run folder while the workers train, checkpoints aside. */
static verdict visit_folder(watcher *self)
{
    const attempt *job = self->job;
    if (self->events->is_up && !self->was_up)
        self->up_at = cv_now();
    self->was_up = self->events->is_up;
    double pause =
        fmin(fmax((cv_now() - self->up_at) / 10, LEAST_VISIT_SECONDS), MOST_VISIT_SECONDS);
    if (cv_now() - self->visited_at < pause)
        return VERDICT_NONE;
    self->visited_at = cv_now();
    monitor_flush(self->events);
    if (run_folder_check(job->plan.folder) != COVEY_OK)
        return VERDICT_FAILED;
    if (!cv_path_exists(job->workers_control))
        return cv_fail(VERDICT_RESTART, "%s was moved or deleted", job->workers_control);
    if (self->events->is_up)
        resizing_take_request(&self->resize, job);
    return VERDICT_NONE;
}

/* A checkpoint is sound if the data is still unchanged after it has been taken. */
static verdict check_data(watcher *self)
{
    monitor *events = self->events;
    if (events->checkpoint > events->sound_step && cv_now() >= self->data->next_check_at) {
        if (inputs_check(self->data) != COVEY_OK)
            return VERDICT_RESTART;
        events->sound_step = events->checkpoint;
    }
    const launch_options *options = self->options;
    if (options->data_folder && !options->owns_data && events->sound_step != self->noted_step)
        results_note_sound(self->job->plan.folder, self->data->summary, events->sound_step);
    self->noted_step = events->sound_step;
    return VERDICT_NONE;
}

/* The survivors hold commits that no checkpoint has yet. They get the time to save those, for as
 * long as they report progress. */
static void await_saving(watcher *self)
{
    double patience = fmin(fmax(SAVING_SECONDS, 2 * self->longest_pause), self->options->timeout);
    keepers_request(&self->job->keepers, CV_REQUEST_GIVE_UP);
    self->moved_at = cv_now();
    for (double began = cv_now(); attempt_follow(self->job, POLL_SECONDS); note_progress(self)) {
        if (!keepers_have_worker(&self->job->keepers) || cv_now() - self->moved_at > patience ||
            cv_now() - began > self->options->timeout || is_out_of_time())
            break;
    }
}

static void await_exit(const watcher *self)
{
    job_output *output = &self->job->output;
    output->is_hurried = true;
    for (double began = cv_now(); attempt_follow(self->job, POLL_SECONDS / 5);) {
        if (self->hands && !keepers_have_worker(&self->job->keepers))
            break;
        if (output_is_held(output))
            began = cv_now();
        if (cv_now() - began > EXIT_SECONDS || is_out_of_time())
            break;
    }
}

/* Workers that cannot save their step cannot make way, and are asked again after a pause. */
static void heed_refusal(watcher *self)
{
    keepers *all = &self->job->keepers;
    if (!all->reports.has_declined)
        return;
    all->reports.has_declined = false;
    if (all->request != CV_REQUEST_RESIZE)
        return;
    keepers_request(all, CV_REQUEST_NONE);
    handover_cancel(&self->change);
    self->change.is_hopeless = false;
    if (resizing_undo(&self->resize))
        self->present->version = self->need->version;
    else
        backoff_note(&self->need->regrowth, 0, true);
}

static verdict take_turn(watcher *self)
{
    monitor *events = self->events;
    if (stop_was_asked() && self->stop_asked_at == 0)
        ask_to_stop(self);
    bool running = attempt_follow(self->job, POLL_SECONDS);
    monitor_show(events);
    note_progress(self);
    heed_refusal(self);
    if (self->options->kills_a_worker && !events->has_killed && events->highest_step > 0) {
        keepers_kill_last_worker(&self->job->keepers);
        events->has_killed = true;
    }
    verdict result = judge(self, running);
    if (result == VERDICT_NONE)
        result = visit_folder(self);
    if (result == VERDICT_NONE)
        result = check_data(self);
    if (result == VERDICT_NONE)
        demand_follow(self->need);
    if (result == VERDICT_NONE && !self->hands)
        handover_follow(&self->change);
    return result;
}

/* Gives the workers their time to end. */
static verdict wind_down(watcher *self, verdict result)
{
    cv_failure reason = cv_failure_of(COVEY_ERR_RESTART);
    const monitor *events = self->events;
    bool has_bad_start = self->found->failed && failed_to_start(self->job);
    if (self->hands)
        crew_drop_outsiders(self->hands);
    bool may_save = self->hands ? result == VERDICT_RESTART || !self->found->failed
                                : result == VERDICT_RESTART && self->options->workers > 1;
    bool has_ended = result == VERDICT_DONE || events->stopped;
    if (may_save && events->is_up && !has_ended)
        await_saving(self);
    else if (has_ended || self->found->failed)
        await_exit(self);
    cv_failure_raise(&reason);
    /* MPI's explanation comes after the worker's exit. */
    return has_bad_start && result == VERDICT_RESTART ? judge_failure(self) : result;
}

verdict watch(launch *run, shift *present, shift **successor)
{
    crew hands;
    watcher self = {.present = present,
                    .need = &run->need,
                    .options = &present->options,
                    .job = &present->job,
                    .found = &present->job.keepers.reports,
                    .events = &run->events,
                    .data = &present->data,
                    .moved_at = cv_now(),
                    .up_at = cv_now(),
                    .noted_step = INT64_MAX,
                    .resize = {.need = &run->need},
                    .change = {.run = run, .present = present},
                    .hands = run->options.engine == ENGINE_TORCH ? &hands : NULL};
    monitor_begin_attempt(&run->events, present->options.workers);
    present->job.keepers.events = &run->events;
    if (self.hands)
        crew_open(&hands, run, present);
    verdict result = VERDICT_NONE;
    while (result == VERDICT_NONE)
        result = take_turn(&self);
    if (result == VERDICT_RESIZE)
        *successor = handover_finish(&self.change);
    if (result == VERDICT_RESIZE && self.hands && run->events.is_up)
        say("all workers restart from this commit, since the change could not be made in place");
    /* The workers save while the next group is ended. */
    if (result == VERDICT_RESTART && self.change.next)
        keepers_request(&present->job.keepers, CV_REQUEST_GIVE_UP);
    handover_cancel(&self.change);
    result = wind_down(&self, result);
    if (self.hands)
        crew_close(&hands);
    return result;
}
