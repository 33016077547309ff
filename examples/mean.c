/* A complete elastic program: the mean of 0, 1, ..., 999,999, a batch at a time.
 *
 *     cc mean.c $(pkg-config --cflags --libs covey) -o mean
 *     covey run -n 4 --out run -- ./mean
 *
 * Kill any worker, or all of them and run the command again: the answer stays 499999.5. */
#include <covey/covey.h>

#include <stdio.h>

#define SAMPLES 1000000
#define BATCH 1000

typedef struct job {
    covey_group *group;
    covey_sampler *sampler;
    double total;
} job;

static covey_status take_step(job *self, covey_state *state)
{
    int64_t ids[BATCH];
    size_t count = 0;
    covey_status status = covey_sampler_share(self->sampler, BATCH, covey_group_rank(self->group),
                                              covey_group_workers(self->group), ids, &count);
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += (double)ids[i];
    if (status == COVEY_OK)
        status = covey_group_allreduce(self->group, COVEY_SUM, COVEY_FLOAT64, 1, &sum);
    if (status != COVEY_OK)
        return status;
    self->total += sum;
    covey_sampler_advance(self->sampler, BATCH);
    return covey_state_commit(state, sum / BATCH);
}

/* Called again after each recovery, with `total` and the sampler as they were last committed. */
static covey_status train(covey_state *state, void *context)
{
    job *self = context;
    covey_status status = COVEY_OK;
    while (status == COVEY_OK && covey_sampler_epoch(self->sampler) < 1)
        status = take_step(self, state);
    if (status == COVEY_OK && covey_group_rank(self->group) == 0)
        printf("%.1f\n", self->total / SAMPLES);
    return status;
}

int main(void)
{
    job self = {0};
    covey_state *state = NULL;
    covey_status status = covey_group_create(NULL, &self.group);
    if (status == COVEY_OK)
        status = covey_sampler_create(SAMPLES, 0, true, &self.sampler);
    if (status == COVEY_OK)
        status = covey_state_create(self.group, NULL, &state);
    if (status == COVEY_OK)
        status = covey_state_add_sampler(state, "sampler", self.sampler);
    if (status == COVEY_OK)
        status = covey_state_add_buffer(state, "total", &self.total, sizeof self.total);
    if (status == COVEY_OK)
        status = covey_state_run(state, train, &self);
    if (status == COVEY_OK)
        status = covey_group_finish(self.group);
    if (status != COVEY_OK)
        fprintf(stderr, "mean: %s\n", covey_last_error());
    covey_state_destroy(state);
    covey_sampler_destroy(self.sampler);
    covey_group_destroy(self.group);
    return status == COVEY_OK ? 0 : 1;
}
