/* Trains one linear model in several ways, and prints its test loss against steps and seconds.
 *
 * usage: mixing TRAIN TEST FOLDER BATCH STEPS WAY...
 * A way is mixK, for groups of K; everyN, for MPI's own allreduce of the weights every N steps; or
 * all, for the exchange of sparse gradients. The clock stands still while the loss is measured. */
#include "base/base.h"
#include "control/control.h"
#include "problem.h"

#include <covey/covey.h>
#include <mpi.h>
#include <stdio.h>

#define COMMIT_EVERY 64
#define MEASURE_EVERY 8

typedef struct bench {
    covey_group *group;
    cv_linear_problem problem;
    int64_t batch;
    int64_t steps;
    int64_t *rows;
    float *mean;
} bench;

static void average(const bench *self, float *values, size_t count)
{
    MPI_Allreduce(MPI_IN_PLACE, values, (int)count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    for (size_t i = 0; i < count; i++)
        values[i] /= (float)covey_group_workers(self->group);
}

/* Of the mean of the workers' weights. */
static covey_status test_loss(bench *self, const cv_descent *descent, double *loss)
{
    memcpy(self->mean, descent->weights, descent->count * sizeof *self->mean);
    average(self, self->mean, descent->count);
    return measure_loss(self->group, &self->problem, self->mean, loss);
}

static covey_status take_step(bench *self, cv_descent *descent, covey_sampler *sampler,
                              covey_mixer *mixer, long period, int64_t step)
{
    bool is_local = mixer || period;
    void *weights = descent->weights;
    int64_t size = covey_sampler_next_size(sampler, self->batch);
    size_t count;
    double loss = 0;
    CV_TRY(covey_sampler_share(sampler, self->batch, covey_group_rank(self->group),
                               covey_group_workers(self->group), self->rows, &count));
    covey_sampler_advance(sampler, self->batch);

    CV_TRY(cv_descent_add(descent, self->rows, count, &loss));
    if (!is_local)
        CV_TRY(cv_descent_share(descent, COVEY_OK));
    cv_descent_apply(descent, size, is_local ? covey_group_workers(self->group) : 1);
    if (mixer)
        CV_TRY(covey_mixer_round(mixer, (step - 1) % COMMIT_EVERY, &weights));
    if (is_local && step % COMMIT_EVERY == 0)
        average(self, descent->weights, 2 * descent->count);
    else if (period && step % period == 0)
        average(self, descent->weights, descent->count);
    return COVEY_OK;
}

static covey_status train(bench *self, const char *way)
{
    long number = strtol(way + strcspn(way, "0123456789"), NULL, 10);
    double rows = (double)self->problem.train.count;
    cv_descent descent = {.problem = &self->problem,
                          .group = self->group,
                          .learning_rate = 1,
                          .weight_decay = 1 / rows};
    covey_mixer_options options = COVEY_MIXER_OPTIONS_INIT;
    covey_mixer *mixer = NULL;
    covey_sampler *sampler;
    CV_TRY(cv_descent_set_up(&descent));
    cv_descent_plan(&descent, (double)self->batch,
                    (double)self->batch / (number ? covey_group_workers(self->group) : 1));
    CV_TRY(covey_sampler_create((int64_t)rows, 0, true, &sampler));
    options.count = descent.count;
    options.group_size = (int)number;
    if (way[0] == 'm')
        CV_TRY(covey_mixer_create(self->group, &options, &mixer));
    double seconds = 0;
    for (int64_t step = 0; step < self->steps;) {
        double loss;
        double began = cv_now();
        for (int i = 0; i < MEASURE_EVERY; i++)
            CV_TRY(take_step(self, &descent, sampler, mixer, mixer ? 0 : number, ++step));
        MPI_Barrier(MPI_COMM_WORLD);
        seconds += cv_now() - began;
        CV_TRY(test_loss(self, &descent, &loss));
        if (covey_group_rank(self->group) == 0)
            printf("%s %d %.6f %.6f\n", way, (int)step, seconds, loss);
        MPI_Barrier(MPI_COMM_WORLD);
        cv_control_report_progress();
    }
    covey_mixer_destroy(mixer);
    covey_sampler_destroy(sampler);
    cv_descent_free(&descent);
    return COVEY_OK;
}

static covey_status run(bench *self, char **words)
{
    self->batch = strtol(words[4], NULL, 10);
    self->steps = strtol(words[5], NULL, 10);
    CV_TRY(open_problem(words + 1, &self->group, &self->problem));
    CV_TRY(CV_NEW(self->rows, (size_t)self->batch));
    CV_TRY(CV_NEW(self->mean, self->problem.model.features + 1));
    for (char **way = words + 6; *way; way++)
        CV_TRY(train(self, *way));
    return covey_group_finish(self->group);
}

int main(int count, char **words)
{
    static bench self;
    if (count > 6 && run(&self, words) == COVEY_OK)
        return 0;
    fprintf(stderr, "%s\n",
            count > 6 ? covey_last_error() : "bench/mix/mixing.py runs this program");
    return 1;
}
