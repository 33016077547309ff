#include "train/loop.h"

#include "control/control.h"
#include "elastic/elastic.h"
#include "group/group.h"
#include "io/io.h"

#include <assert.h>
#include <math.h>

#define MIN_DEFAULT_SLICES 8
#define MAX_DEFAULT_SLICES 1024
#define SAMPLES_PER_SLICE 256
#define TIMED_STEPS 1024
#define POLL_STEPS 64
#define MOST_UNCOMMITTED_SECONDS 5.0

int64_t cv_default_slices(int64_t batch)
{
    return CV_MIN(CV_MAX(batch / SAMPLES_PER_SLICE, MIN_DEFAULT_SLICES), MAX_DEFAULT_SLICES);
}

int64_t cv_loop_steps(const cv_loop_options *options, int64_t samples)
{
    return options->steps ? options->steps
                          : options->epochs * ((samples + options->batch - 1) / options->batch);
}

void cv_settings_add_loop(cv_settings *settings, const cv_loop_options *options)
{
    cv_settings_add(settings, "--batch", "%" PRId64, options->batch);
    if (options->slices)
        cv_settings_add(settings, "--slices", "%" PRId64, options->slices);
    cv_settings_add(settings, "--seed", "%" PRIu64, options->seed);
}

/* Part of the state, so its layout is part of the checkpoint format. */
typedef struct tally {
    int64_t samples;
    int64_t epochs_ended;
    int64_t epoch_samples; /* of the latest epoch that has any */
    double epoch_loss;
    float seconds[TIMED_STEPS]; /* a ring, indexed by step */
} tally;

typedef struct held_batch {
    cv_batch batch;
    cv_int64s samples;
    CV_VECTOR(size_t) starts;
} held_batch;

/* What this worker has sent, in steps or at the ends of epochs. */
typedef struct traffic {
    double bytes;
    double messages;
    double occasions;
} traffic;

/* The loop's values at the end of steps that the trainer is still sharing. */
typedef struct sent_steps {
    int64_t step; /* 0 if there are none */
    int64_t samples;
    covey_sampler sampler;
    tally tally;
} sent_steps;

typedef struct loop {
    covey_group *group;
    const cv_loop_options *options;
    const cv_trainer *trainer;
    covey_sampler *sampler;
    tally tally;
    int64_t step;
    int64_t first_step; /* since the group was formed */
    double committed_at;
    /* Since the latest commit: the losses, those of them in the present epoch, and the samples. */
    double losses[2];
    int64_t samples;
    traffic in_steps; /* since the group was formed */
    traffic in_epoch_ends;
    sent_steps sent;
    held_batch batches[2]; /* by the step's parity */
} loop;

static covey_status fill_batch(loop *self, int64_t step)
{
    const cv_loop_options *options = self->options;
    held_batch *held = &self->batches[step % 2];
    cv_batch *batch = &held->batch;
    int slices = options->slices ? (int)options->slices : covey_group_workers(self->group);
    batch->step = step;
    batch->size = covey_sampler_next_size(self->sampler, options->batch);
    if (self->trainer->takes_all)
        return COVEY_OK;
    covey_group_slices(self->group, slices, &batch->first_slice, &batch->slice_count);
    CV_TRY(CV_RESERVE(held->samples, (size_t)(batch->slice_count * (batch->size / slices + 1))));
    CV_TRY(CV_RESERVE(held->starts, (size_t)batch->slice_count + 1));
    size_t *starts = held->starts.data;
    starts[0] = 0;
    for (int i = 0; i < batch->slice_count; i++) {
        size_t count;
        CV_TRY(covey_sampler_share(self->sampler, options->batch, batch->first_slice + i, slices,
                                   held->samples.data + starts[i], &count));
        starts[i + 1] = starts[i] + count;
    }
    batch->samples = held->samples.data;
    batch->starts = starts;
    return COVEY_OK;
}

/* Where commits are far apart, an early one is made for a request, or when a loss would undo
 * several seconds of work. */
static covey_status check_commit(loop *self, covey_state *state, bool is_last, bool *is_due)
{
    int64_t checkpoint_every = self->options->checkpoint_every;
    *is_due = !self->trainer->settle || is_last || self->step == self->first_step + 1 ||
              self->step % self->trainer->commit_every == 0 ||
              (checkpoint_every && self->step % checkpoint_every == 0);
    if (*is_due || self->step % POLL_STEPS)
        return COVEY_OK;
    uint32_t flags = cv_requests_are_waiting(state) ||
                     (covey_group_rank(self->group) == 0 &&
                      cv_now() - self->committed_at > MOST_UNCOMMITTED_SECONDS);
    CV_TRY(covey_group_agree(self->group, &flags));
    *is_due = flags;
    return COVEY_OK;
}

static covey_status commit(loop *self, covey_state *state)
{
    const cv_trainer *trainer = self->trainer;
    if (trainer->settle) {
        CV_TRY(trainer->settle(trainer->self, self->step));
        CV_TRY(covey_group_allreduce(self->group, COVEY_SUM, COVEY_FLOAT64, 2, self->losses));
    }
    double mean = self->losses[0] / (double)self->samples * trainer->loss_unit;
    self->tally.epoch_loss += self->losses[1];
    memset(self->losses, 0, sizeof self->losses);
    self->samples = 0;
    CV_TRY(covey_state_commit_steps(state, self->step - covey_state_step(state), mean));
    self->committed_at = cv_now();
    return COVEY_OK;
}

enum {
    NOTE_LOSS,
    NOTE_EPOCH_LOSS,
    NOTE_REQUESTS
};

static covey_status send_steps(loop *self, covey_state *state)
{
    double notes[CV_OUTER_NOTES] = {[NOTE_LOSS] = self->losses[0],
                                    [NOTE_EPOCH_LOSS] = self->losses[1],
                                    [NOTE_REQUESTS] = cv_requests_are_waiting(state)};
    self->sent = (sent_steps){.step = self->step,
                              .samples = self->samples,
                              .sampler = *self->sampler,
                              .tally = self->tally};
    memset(self->losses, 0, sizeof self->losses);
    self->samples = 0;
    return self->trainer->send(self->trainer->self, self->step - covey_state_step(state), notes);
}

/* The workers stop for an agreement only if one of them knew of a request. */
static covey_status commit_sent_steps(loop *self, covey_state *state)
{
    const cv_trainer *trainer = self->trainer;
    sent_steps *sent = &self->sent;
    double notes[CV_OUTER_NOTES];
    CV_TRY(trainer->receive(trainer->self, sent->step, notes));
    covey_sampler sampler = *self->sampler;
    tally counts = self->tally;
    bool is_same_epoch =
        counts.samples - counts.epoch_samples == sent->tally.samples - sent->tally.epoch_samples;
    counts.epoch_loss += is_same_epoch ? notes[NOTE_EPOCH_LOSS] : 0;
    *self->sampler = sent->sampler;
    self->tally = sent->tally;
    self->tally.epoch_loss += notes[NOTE_EPOCH_LOSS];
    double mean = notes[NOTE_LOSS] / (double)sent->samples * trainer->loss_unit;
    int64_t steps = sent->step - covey_state_step(state);
    CV_TRY(notes[NOTE_REQUESTS] > 0 ? covey_state_commit_steps(state, steps, mean)
                                    : cv_state_commit_alone(state, steps, mean));
    *self->sampler = sampler;
    self->tally = counts;
    return COVEY_OK;
}

static covey_status share_steps(loop *self, covey_state *state, bool is_last)
{
    cv_control_report_progress();
    if (!is_last && self->step % self->trainer->commit_every)
        return COVEY_OK;
    if (self->sent.step)
        CV_TRY(commit_sent_steps(self, state));
    CV_TRY(send_steps(self, state));
    return is_last ? commit_sent_steps(self, state) : COVEY_OK;
}

/* The step's batch is filled already. */
static covey_status take_step(loop *self, covey_state *state, bool is_last)
{
    const cv_trainer *trainer = self->trainer;
    tally *counts = &self->tally;
    double began = cv_now();
    int64_t step = self->step++;
    cv_batch *batch = &self->batches[step % 2].batch;
    assert(batch->step == step);
    if (covey_sampler_cursor(self->sampler) == 0) {
        counts->epoch_samples = 0;
        counts->epoch_loss = 0;
        self->losses[1] = 0;
    }
    covey_sampler_advance(self->sampler, self->options->batch);
    if (!is_last)
        CV_TRY(fill_batch(self, step + 1));
    double loss;
    covey_status status = trainer->step(
        trainer->self, batch, is_last ? NULL : &self->batches[(step + 1) % 2].batch, &loss);
    if (status == COVEY_ERR_NUMERIC)
        return cv_fail(status,
                       "step %" PRId64 ": the loss or a gradient is not finite; lower --lr, or "
                       "scale the features down",
                       step + 1);
    CV_TRY(status);
    counts->samples += batch->size;
    counts->epoch_samples += batch->size;
    self->samples += batch->size;
    self->losses[0] += loss;
    self->losses[1] += loss;
    /* The time is set before the commit so that it is saved, and again after it to include that. */
    counts->seconds[step % TIMED_STEPS] = (float)(cv_now() - began);
    if (trainer->send)
        return share_steps(self, state, is_last);
    bool is_due;
    CV_TRY(check_commit(self, state, is_last, &is_due));
    if (!is_due) {
        cv_control_report_progress();
        return COVEY_OK;
    }
    CV_TRY(commit(self, state));
    counts->seconds[step % TIMED_STEPS] = (float)(cv_now() - began);
    return COVEY_OK;
}

static double median_seconds(const tally *counts, int64_t steps)
{
    float sorted[TIMED_STEPS];
    size_t count = (size_t)CV_MIN(steps, TIMED_STEPS);
    memcpy(sorted, counts->seconds, sizeof sorted);
    qsort(sorted, count, sizeof *sorted, cv_compare_float);
    return ((double)sorted[(count - 1) / 2] + sorted[count / 2]) / 2;
}

static void count_traffic(const covey_group *group, cv_traffic *before, traffic *sum)
{
    cv_traffic now = cv_group_traffic(group);
    sum->bytes += (double)(now.bytes - before->bytes);
    sum->messages += (double)(now.messages - before->messages);
    sum->occasions++;
    *before = now;
}

static covey_status log_traffic(loop *self, covey_state *state)
{
    static const char *const names[] = {"bytes_per_step", "messages_per_step",
                                        "bytes_per_validation"};
    traffic steps = self->in_steps;
    traffic ends = self->in_epoch_ends;
    /* XGBoost has sockets of its own, whose bytes the group does not see. */
    if (self->trainer->takes_all || covey_group_workers(self->group) == 1 || steps.occasions == 0)
        return COVEY_OK;
    double means[] = {steps.bytes, steps.messages, ends.bytes};
    CV_TRY(covey_group_allreduce(self->group, COVEY_SUM, COVEY_FLOAT64, CV_COUNT(means), means));
    means[0] /= steps.occasions;
    means[1] /= steps.occasions;
    means[2] = ends.occasions > 0 ? means[2] / ends.occasions : NAN;
    covey_state_log(state, "traffic", names, means, CV_COUNT(means));
    return COVEY_OK;
}

static covey_status write_results(loop *self, int64_t steps)
{
    const tally *counts = &self->tally;
    json_t *metrics = json_pack(
        "{sI sI sf sf}", "steps", (json_int_t)steps, "samples", (json_int_t)counts->samples,
        "seconds_per_step", median_seconds(counts, steps), "train_loss",
        counts->epoch_loss / (double)counts->epoch_samples * self->trainer->loss_unit);
    char path[CV_PATH_MAX];
    bool leads = covey_group_rank(self->group) == 0;
    covey_status status =
        leads ? cv_settings_write(self->trainer->settings, self->options->run_folder) : COVEY_OK;
    status = cv_group_share_failure(self->group, status);
    CV_THEN(status, self->trainer->finish(self->trainer->self, metrics));
    CV_THEN(status, cv_path(path, "%s/" CV_METRICS_FILE, self->options->run_folder));
    if (leads)
        CV_THEN(status, cv_json_write(path, json_incref(metrics)));
    json_decref(metrics);
    return status;
}

static bool has_stopped(const loop *self)
{
    const cv_trainer *trainer = self->trainer;
    return trainer->has_stopped && trainer->has_stopped(trainer->self, self->tally.epochs_ended);
}

/* What end_epoch changes is committed with the step after it. If that never happens, the rollback
 * takes `epochs_ended` back too, and the epoch is ended again. */
static covey_status train(covey_state *state, void *context)
{
    loop *self = context;
    const cv_trainer *trainer = self->trainer;
    int64_t steps = cv_loop_steps(self->options, trainer->samples);
    cv_traffic sent = cv_group_traffic(self->group);
    self->in_steps = self->in_epoch_ends = (traffic){0};
    memset(self->losses, 0, sizeof self->losses);
    self->samples = 0;
    self->step = covey_state_step(state);
    self->first_step = self->step;
    self->sent.step = 0;
    if (self->step > steps)
        return cv_fail(COVEY_ERR_MISMATCH,
                       "%s has a checkpoint of step %" PRId64 ", and this run has %" PRId64
                       " steps; another run's checkpoints were put there, so use a new folder",
                       self->options->run_folder, self->step, steps);
    CV_TRY(trainer->attach(trainer->self));
    CV_TRY(fill_batch(self, self->step));
    for (;;) {
        int64_t step = self->step;
        if (has_stopped(self))
            steps = step;
        if (step >= steps && step > covey_state_step(state))
            CV_TRY(commit(self, state));
        if (step >= steps)
            CV_TRY(covey_state_checkpoint(state));
        if (trainer->end_epoch && self->tally.epochs_ended < covey_sampler_epoch(self->sampler)) {
            CV_TRY(trainer->end_epoch(trainer->self, state, ++self->tally.epochs_ended));
            count_traffic(self->group, &sent, &self->in_epoch_ends);
            if (step < steps && has_stopped(self))
                continue;
        }
        if (step >= steps)
            break;
        CV_TRY(take_step(self, state, step + 1 == steps));
        count_traffic(self->group, &sent, &self->in_steps);
    }
    CV_TRY(log_traffic(self, state));
    return write_results(self, covey_state_step(state));
}

covey_status cv_train(covey_group *group, const cv_loop_options *options, const cv_trainer *trainer)
{
    if (options->settings_checksum &&
        options->settings_checksum != cv_settings_checksum(trainer->settings))
        return cv_fail(COVEY_ERR_MISMATCH,
                       "%s was replaced by other data during the run; with the data that the run "
                       "began with, the same command resumes it",
                       options->data_folder);
    loop self = {.group = group, .options = options, .trainer = trainer};
    covey_state *state = NULL;
    covey_state_options state_options = COVEY_STATE_OPTIONS_INIT;
    state_options.run_folder = options->run_folder;
    state_options.settings = trainer->settings->list;
    state_options.setting_count = trainer->settings->count;
    state_options.checkpoint_every = options->checkpoint_every;
    state_options.min_workers = (int)options->min_workers;

    covey_status status =
        covey_sampler_create(trainer->samples, options->seed, true, &self.sampler);
    CV_THEN(status, covey_state_create(group, &state_options, &state));
    CV_THEN(status, covey_state_add_sampler(state, "sampler", self.sampler));
    CV_THEN(status, covey_state_add_buffer(state, "tally", &self.tally, sizeof self.tally));
    CV_THEN(status, trainer->add_state(trainer->self, state));
    CV_THEN(status, covey_state_run(state, train, &self));
    covey_state_destroy(state);
    covey_sampler_destroy(self.sampler);
    for (size_t i = 0; i < CV_COUNT(self.batches); i++) {
        free(self.batches[i].samples.data);
        free(self.batches[i].starts.data);
    }
    return status;
}
