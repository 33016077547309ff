/* Trains one linear model with local steps, for local_linear.py. race.py has the arguments after
 * the first four, and what is printed.
 *
 * usage: local_steps TRAIN TEST FOLDER BATCH STEP_SECONDS PACE TARGET WAY:PERIOD:RATE:STEPS... */
#include "base/base.h"
#include "control/control.h"
#include "mix/mix.h"
#include "problem.h"

#include <covey/covey.h>
#include <math.h>
#include <mpi.h>
#include <stdio.h>

typedef struct bench {
    covey_group *group;
    cv_linear_problem problem;
    int64_t batch;
    double step_seconds; /* 0 for a search, which measures the loss of each shared model */
    const char *pace;    /* by step: the host that is slow, as a digit */
    double target;
    size_t count;
    int64_t *rows;
    float *model;
    float *velocity;
} bench;

typedef struct trial {
    const char *name;
    long period;
    long steps;
    bool uses_mpi;
    cv_descent descent;
    covey_sampler *sampler;
    cv_outer *outer;
    double seconds;
    double waited; /* for other workers and their messages */
    double loss;
} trial;

static covey_status report(bench *self, trial *run, long step)
{
    double waited = run->waited / covey_group_workers(self->group);
    CV_TRY(covey_group_allreduce(self->group, COVEY_SUM, COVEY_FLOAT64, 1, &waited));
    CV_TRY(measure_loss(self->group, &self->problem, self->model, &run->loss));
    if (covey_group_rank(self->group) == 0)
        printf("%s %ld %.6f %.4f %.4f\n", run->name, step, run->loss, run->seconds, waited);
    return COVEY_OK;
}

/* Sleeps for the rest of the time that the step takes on this host. */
static covey_status take_step(bench *self, trial *run, long step)
{
    int rank = covey_group_rank(self->group);
    int workers = covey_group_workers(self->group);
    bool is_slow = self->pace[(size_t)step % strlen(self->pace)] == '0' + rank;
    double end = cv_now() + self->step_seconds * (1 + is_slow);
    int64_t size = covey_sampler_next_size(run->sampler, self->batch);
    size_t count;
    double loss = 0;
    CV_TRY(covey_sampler_share(run->sampler, self->batch, rank, workers, self->rows, &count));
    covey_sampler_advance(run->sampler, self->batch);
    if (run->outer)
        CV_TRY(cv_outer_progress(run->outer));
    CV_TRY(cv_descent_add(&run->descent, self->rows, count, &loss));
    cv_descent_apply(&run->descent, size, workers);
    cv_control_report_progress();
    if (cv_now() < end)
        cv_sleep(end - cv_now());
    return COVEY_OK;
}

static covey_status average(bench *self, trial *run)
{
    float *weights = run->descent.weights;
    if (run->uses_mpi)
        MPI_Allreduce(MPI_IN_PLACE, weights, (int)self->count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    else
        CV_TRY(covey_group_allreduce(self->group, COVEY_SUM, COVEY_FLOAT32, self->count, weights));
    for (size_t i = 0; i < self->count; i++)
        self->model[i] = weights[i] /= (float)covey_group_workers(self->group);
    return COVEY_OK;
}

static covey_status train(bench *self, trial *run)
{
    double notes[CV_OUTER_NOTES] = {0};
    bool searches = self->step_seconds == 0;
    MPI_Barrier(MPI_COMM_WORLD);
    double began = cv_now();
    for (long step = 0; step < run->steps && run->loss > self->target;) {
        long steps = CV_MIN(run->period, run->steps - step);
        for (long i = 0; i < steps; i++)
            CV_TRY(take_step(self, run, step++));
        double stopped = cv_now();
        if (!run->outer)
            CV_TRY(average(self, run));
        else if (step > steps)
            CV_TRY(cv_outer_receive(run->outer, notes));
        if (searches && (!run->outer || step > steps))
            CV_TRY(report(self, run, run->outer ? step - steps : step));
        if (run->outer)
            CV_TRY(cv_outer_send(run->outer, steps, notes, run->descent.weights));
        if (run->outer && step == run->steps)
            CV_TRY(cv_outer_receive(run->outer, notes));
        run->waited += cv_now() - stopped;
    }
    MPI_Barrier(MPI_COMM_WORLD);
    run->seconds = cv_now() - began;
    return run->loss > self->target ? report(self, run, run->steps) : COVEY_OK;
}

static covey_status run_trial(bench *self, const char *name)
{
    double rows = (double)self->problem.train.count;
    trial run = {
        .name = name,
        .uses_mpi = strncmp(name, "mpi", 3) == 0,
        .descent = {.problem = &self->problem, .group = self->group, .weight_decay = 1 / rows},
        .loss = INFINITY};
    char *rest;
    run.period = strtol(strchr(name, ':') + 1, &rest, 10);
    run.descent.learning_rate = strtod(rest + 1, &rest);
    run.steps = strtol(rest + 1, NULL, 10);
    CV_TRY(cv_descent_set_up(&run.descent));
    cv_descent_plan(&run.descent, (double)self->batch,
                    (double)self->batch / covey_group_workers(self->group));
    CV_TRY(covey_sampler_create((int64_t)rows, 0, true, &run.sampler));
    memcpy(self->model, run.descent.weights, self->count * sizeof(float));
    memset(self->velocity, 0, self->count * sizeof(float));
    if (strncmp(name, "mix", 3) == 0) {
        cv_outer_options options = {.mixing = COVEY_MIXER_OPTIONS_INIT,
                                    .period = run.period,
                                    .model = self->model,
                                    .velocity = self->velocity};
        options.mixing.count = self->count;
        options.mixing.group_size = (int)strtol(name + 3, NULL, 10);
        CV_TRY(cv_outer_create(self->group, &options, &run.outer));
        CV_TRY(cv_outer_reset(run.outer, run.descent.weights));
    }
    CV_TRY(train(self, &run));
    if (run.outer)
        CV_TRY(cv_outer_wait(run.outer));
    cv_outer_destroy(run.outer);
    covey_sampler_destroy(run.sampler);
    cv_descent_free(&run.descent);
    return COVEY_OK;
}

static covey_status run_all(bench *self, char **words)
{
    self->batch = strtol(words[4], NULL, 10);
    self->step_seconds = strtod(words[5], NULL);
    self->pace = words[6];
    self->target = strtod(words[7], NULL);
    CV_TRY(open_problem(words + 1, &self->group, &self->problem));
    self->count = self->problem.model.features + 1;
    CV_TRY(CV_NEW(self->rows, (size_t)self->batch));
    CV_TRY(CV_NEW(self->model, self->count));
    CV_TRY(CV_NEW(self->velocity, self->count));
    for (char **name = words + 8; *name; name++)
        CV_TRY(run_trial(self, *name));
    return covey_group_finish(self->group);
}

int main(int count, char **words)
{
    static bench self;
    if (count > 8 && run_all(&self, words) == COVEY_OK)
        return 0;
    fprintf(stderr, "%s\n",
            count > 8 ? covey_last_error() : "bench/mix/local_linear.py runs this program");
    return 1;
}
