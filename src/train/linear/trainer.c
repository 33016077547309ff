/* The model is a running average of the weights, taken at regular commits and leaning to the later
 * ones. It evens out the noise of the last steps without a schedule that would depend on the run's
 * length. */
#include "train/linear/trainer.h"

#include "train/linear/descent.h"
#include "train/scores.h"

#include <covey/mixer.h>
#include <math.h>

#define MIN_EPOCHS 5
#define MIN_STEPS 1000
/* Columns of quantities have long tails, so their noise takes longer to average out. */
#define MIN_STEPS_WITH_QUANTITIES 4000
#define MIN_COMMIT_STEPS 64
/* Rows between two calls that move a round's messages along. */
#define PROGRESS_ROWS 1024

void cv_linear_settle(const cv_linear_problem *problem, cv_loop_options *loop,
                      cv_linear_options *options, cv_settings *settings)
{
    const cv_rows *rows = &problem->train;
    int64_t epoch_steps = ((int64_t)rows->count + loop->batch - 1) / loop->batch;
    double step_nonzeros = (double)rows->starts[rows->count] / (double)epoch_steps;
    int64_t least = problem->model.centered.count > 1 ? MIN_STEPS_WITH_QUANTITIES : MIN_STEPS;
    if (!loop->epochs)
        loop->epochs = CV_MAX(MIN_EPOCHS, (least + epoch_steps - 1) / epoch_steps);
    if (options->mix_every)
        options->commit_every = options->mix_every;
    /* A commit passes over every weight, so the steps between two should cost more than that. With
     * mixing, every step does. */
    if (!options->commit_every)
        options->commit_every =
            options->mix ? MIN_COMMIT_STEPS
                         : (int64_t)fmax(MIN_COMMIT_STEPS,
                                         4 * (double)problem->model.features / step_nonzeros);
    if (options->weight_decay < 0)
        options->weight_decay = 1 / (double)rows->count;
    cv_settings_add(settings, "the trainer", "linear");
    cv_settings_add(settings, "the data's fingerprint", "%s",
                    cv_hex_of(problem->summary.fingerprint).text);
    cv_settings_add(settings, "--loss", "%s", cv_loss_names[problem->summary.loss]);
    cv_settings_add(settings, "--mix", options->mix ? "%" PRId64 : "all", options->mix);
    if (options->mix_hosts)
        cv_settings_add(settings, "--mix-hosts", "on");
    if (options->overlap)
        cv_settings_add(settings, "--mix-overlap", "on");
    cv_settings_add(settings, options->mix_every ? "--mix-every" : "--commit-every", "%" PRId64,
                    options->commit_every);
    cv_settings_add_number(settings, "--lr", options->learning_rate);
    cv_settings_add_number(settings, "--weight-decay", options->weight_decay);
    cv_settings_add_loop(settings, loop);
}

typedef struct linear {
    covey_group *group;
    cv_linear_problem *problem;
    const cv_loop_options *loop;
    const cv_linear_options *options;
    covey_state *state;
    cv_descent descent;
    float *average;
    covey_mixer *mixer;
    cv_outer *outer;
    /* What a commit holds: the descent's own weights and squares, unless there is an `outer`. Then
     * they are the shared model, and this worker's squares as of the same step. */
    float *weights;
    float *squares;
    float *velocity;
    cv_arena arena;
} linear;

/* How many copies of the weights there are between two commits. */
static int copies(const linear *self)
{
    return self->options->mix ? covey_group_workers(self->group) : 1;
}

static covey_status add_state(void *context, covey_state *state)
{
    linear *self = context;
    size_t bytes = self->descent.count * sizeof(float);
    self->state = state;
    CV_TRY(covey_state_add_buffer(state, "parameters", self->weights, bytes));
    CV_TRY(covey_state_add_buffer(state, "squared gradients", self->squares, bytes));
    if (self->outer)
        CV_TRY(covey_state_add_buffer(state, "outer momentum", self->velocity, bytes));
    return covey_state_add_buffer(state, "average", self->average, bytes);
}

static covey_status attach(void *context)
{
    linear *self = context;
    double batch = fmin((double)self->loop->batch, (double)self->problem->train.count);
    cv_descent_plan(&self->descent, batch, batch / copies(self));
    if (!self->outer)
        return COVEY_OK;
    size_t count = self->descent.count;
    memcpy(self->descent.weights + count, self->squares, count * sizeof(float));
    return cv_outer_reset(self->outer, self->descent.weights);
}

static covey_status step_while_sending(linear *self, const cv_batch *batch, double *loss)
{
    size_t count = batch->starts[1];
    size_t piece = PROGRESS_ROWS * (size_t)cv_group_threads(self->group);
    for (size_t done = 0; done < count; done += piece) {
        CV_TRY(self->outer ? cv_outer_progress(self->outer) : covey_mixer_progress(self->mixer));
        CV_TRY(cv_descent_add(&self->descent, batch->samples + done, CV_MIN(count - done, piece),
                              loss));
    }
    cv_descent_apply(&self->descent, batch->size, copies(self));
    return COVEY_OK;
}

/* The round averages the weights as they were before this step, while the step is computed. */
static covey_status step_while_mixing(linear *self, const cv_batch *batch, int64_t round,
                                      double *loss)
{
    void *weights = self->descent.weights;
    CV_TRY(covey_mixer_start(self->mixer, round, &weights));
    CV_TRY(step_while_sending(self, batch, loss));
    return covey_mixer_finish(self->mixer, &weights);
}

static covey_status take_step(void *context, cv_batch *batch, cv_batch *next, double *loss)
{
    (void)next;
    linear *self = context;
    *loss = 0;
    if (self->outer)
        return step_while_sending(self, batch, loss);
    /* The workers are equal at a commit, so a cycle starts there. */
    int64_t round = batch->step - covey_state_step(self->state);
    bool mixes = copies(self) > 1;
    if (mixes && self->options->overlap)
        return step_while_mixing(self, batch, round, loss);
    covey_status status = cv_descent_add(&self->descent, batch->samples, batch->starts[1], loss);
    CV_TRY(mixes ? status : cv_descent_share(&self->descent, status));
    cv_descent_apply(&self->descent, batch->size, copies(self));
    return mixes ? covey_mixer_round(self->mixer, round, &(void *){self->descent.weights})
                 : COVEY_OK;
}

/* Takes in the weights after `step`, in proportion to the steps since the last regular commit. */
static void update_average(const linear *self, int64_t step, float *average)
{
    int64_t every = self->options->commit_every;
    double length = (double)((step - 1) % every + 1);
    float rate = step <= every ? 1 : (float)(2 * length / (double)(step + every));
    for (size_t i = 0; i < self->descent.count; i++)
        average[i] += rate * (self->weights[i] - average[i]);
}

static covey_status settle(void *context, int64_t step)
{
    linear *self = context;
    float *values = self->descent.weights;
    size_t count = 2 * self->descent.count;
    if (copies(self) > 1) {
        CV_TRY(covey_group_allreduce(self->group, COVEY_SUM, COVEY_FLOAT32, count, values));
        for (size_t i = 0; i < count; i++)
            values[i] /= (float)copies(self);
    }
    if (step % self->options->commit_every == 0)
        update_average(self, step, self->average);
    return COVEY_OK;
}

/* Each worker keeps its own squares, which halves what is sent. They estimate the same sums on
 * every worker, so after a fault any worker's will do. */
static covey_status send_steps(void *context, int64_t steps, const double notes[CV_OUTER_NOTES])
{
    linear *self = context;
    size_t count = self->descent.count;
    memcpy(self->squares, self->descent.weights + count, count * sizeof(float));
    return cv_outer_send(self->outer, steps, notes, self->descent.weights);
}

static covey_status receive_steps(void *context, int64_t step, double notes[CV_OUTER_NOTES])
{
    linear *self = context;
    CV_TRY(cv_outer_receive(self->outer, notes));
    if (step % self->options->commit_every == 0)
        update_average(self, step, self->average);
    return COVEY_OK;
}

static covey_status score(linear *self, const cv_rows *rows, const char *split, json_t *metrics)
{
    cv_linear_model *model = &self->problem->model;
    cv_scores scores = {.classes = model->schema.classes.count};
    uint64_t rank = (uint64_t)covey_group_rank(self->group);
    uint64_t workers = (uint64_t)covey_group_workers(self->group);
    size_t row = cv_share_start(rows->count, rank, workers);
    size_t end = cv_share_start(rows->count, rank + 1, workers);
    double *outputs;
    CV_TRY(CV_NEW(outputs, model->outputs));
    covey_status status = COVEY_OK;
    for (; status == COVEY_OK && row < end; row++) {
        status = cv_linear_score(model, rows, row, outputs);
        CV_THEN(status, cv_scores_add(&scores, rows->labels[row], cv_linear_class(model, outputs),
                                      outputs[0]));
    }
    free(outputs);
    return cv_scores_end(&scores, self->group, status, split, metrics);
}

static covey_status finish(void *context, json_t *metrics)
{
    linear *self = context;
    int64_t step = covey_state_step(self->state);
    /* This is not committed, so a longer run goes on from the average as it was. */
    if (step % self->options->commit_every)
        update_average(self, step, self->average);
    CV_TRY(cv_linear_problem_solve(self->problem, self->average));
    if (self->problem->valid.count)
        CV_TRY(score(self, &self->problem->valid, "val", metrics));
    if (self->problem->test.count)
        CV_TRY(score(self, &self->problem->test, "test", metrics));
    char path[CV_PATH_MAX];
    CV_TRY(cv_path(path, "%s/" CV_MODEL_FILE, self->loop->run_folder));
    return covey_group_rank(self->group) == 0 ? cv_linear_save(&self->problem->model, path)
                                              : COVEY_OK;
}

static covey_status set_up_outer(linear *self, covey_mixer_options mixing)
{
    CV_TRY(CV_ARENA_NEW(&self->arena, self->weights, mixing.count));
    CV_TRY(CV_ARENA_NEW(&self->arena, self->squares, mixing.count));
    CV_TRY(CV_ARENA_NEW(&self->arena, self->velocity, mixing.count));
    memcpy(self->weights, self->descent.weights, mixing.count * sizeof(float));
    cv_outer_options options = {.mixing = mixing,
                                .period = self->options->mix_every,
                                .model = self->weights,
                                .velocity = self->velocity};
    return cv_outer_create(self->group, &options, &self->outer);
}

static covey_status set_up(linear *self)
{
    self->descent = (cv_descent){.problem = self->problem,
                                 .group = self->group,
                                 .learning_rate = self->options->learning_rate,
                                 .weight_decay = self->options->weight_decay};
    CV_TRY(cv_descent_set_up(&self->descent));
    CV_TRY(CV_ARENA_NEW(&self->arena, self->average, self->descent.count));
    covey_mixer_options options = COVEY_MIXER_OPTIONS_INIT;
    options.count = self->descent.count;
    options.group_size = (int)self->options->mix;
    options.by_host = self->options->mix_hosts;
    if (self->options->mix_every)
        return set_up_outer(self, options);
    self->weights = self->descent.weights;
    self->squares = self->descent.weights + self->descent.count;
    return self->options->mix ? covey_mixer_create(self->group, &options, &self->mixer) : COVEY_OK;
}

covey_status cv_linear_train(covey_group *group, cv_linear_problem *problem,
                             const cv_loop_options *loop, const cv_linear_options *options,
                             const cv_settings *settings)
{
    linear self = {.group = group, .problem = problem, .loop = loop, .options = options};
    cv_trainer trainer = {.self = &self,
                          .samples = (int64_t)problem->train.count,
                          .settings = settings,
                          .add_state = add_state,
                          .attach = attach,
                          .step = take_step,
                          .finish = finish,
                          .commit_every = options->commit_every,
                          .settle = options->mix_every ? NULL : settle,
                          .send = options->mix_every ? send_steps : NULL,
                          .receive = receive_steps,
                          .loss_unit = pow(problem->summary.label_deviation, 2)};
    covey_status status = set_up(&self);
    CV_THEN(status, cv_train(group, loop, &trainer));
    covey_mixer_destroy(self.mixer);
    cv_descent_free(&self.descent);
    cv_outer_destroy(self.outer);
    cv_arena_free(&self.arena);
    return status;
}
