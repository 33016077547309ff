/* Counts each sample's visits over two epochs, and prints the least and the most.
 *
 * Each argument PLACE:STEP:RANK:WORKERS makes that rank of a group of that size kill itself, once,
 * at that step: `before` or `after` the step's exchange, or at the `end`, before it prints. The
 * argument `wait` makes it commit until it is stopped, and then exit with 0. The argument `short`
 * gives it 6 steps in place of 56. */
#include <covey/covey.h>

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SAMPLES 1009

static covey_group *group;
static covey_sampler *sampler;
static int64_t visits[SAMPLES];
static int64_t batch = 37;

static void die_if_planned(char **plans, const char *place, const covey_state *state)
{
    char now[64];
    char mark[4096];
    snprintf(now, sizeof now, "%s:%d:%d:%d", place, (int)covey_state_step(state),
             covey_group_rank(group), covey_group_workers(group));
    snprintf(mark, sizeof mark, "%s/%s", getenv("COVEY_RUN_FOLDER"), now);
    for (; *plans; plans++)
        if (strcmp(*plans, now) == 0 && fopen(mark, "wx"))
            raise(SIGKILL);
}

static covey_status count(covey_state *state, void *plans)
{
    covey_status status = COVEY_OK;
    while (status == COVEY_OK && covey_sampler_epoch(sampler) < 2) {
        int64_t ids[SAMPLES];
        int64_t served[SAMPLES] = {0};
        size_t share = 0;
        covey_sampler_share(sampler, batch, covey_group_rank(group), covey_group_workers(group),
                            ids, &share);
        for (size_t i = 0; i < share; i++)
            served[ids[i]]++;
        die_if_planned(plans, "before", state);
        status = covey_group_allreduce(group, COVEY_SUM, COVEY_INT64, SAMPLES, served);
        /* Even after a failure, so that a missing rollback would show. */
        for (size_t i = 0; i < SAMPLES; i++)
            visits[i] += served[i];
        covey_sampler_advance(sampler, batch);
        die_if_planned(plans, "after", state);
        if (status == COVEY_OK)
            status = covey_state_commit(state, 0);
    }
    while (status == COVEY_OK && *(char **)plans && strcmp(*(char **)plans, "wait") == 0)
        status = covey_state_commit(state, 0);
    if (status != COVEY_OK)
        return status;
    die_if_planned(plans, "end", state);
    int64_t least = INT64_MAX;
    int64_t most = 0;
    for (size_t i = 0; i < SAMPLES; i++) {
        least = visits[i] < least ? visits[i] : least;
        most = visits[i] > most ? visits[i] : most;
    }
    if (covey_group_rank(group) == 0)
        printf("%d %d\n", (int)least, (int)most);
    return COVEY_OK;
}

int main(int word_count, char **words)
{
    covey_state *state = NULL;
    covey_state_options options = COVEY_STATE_OPTIONS_INIT;
    bool is_short = word_count > 1 && strcmp(words[1], "short") == 0;
    batch = is_short ? 400 : batch;
    options.checkpoint_every = is_short ? 2 : 5;
    bool failed = covey_group_create(NULL, &group) ||
                  covey_sampler_create(SAMPLES, 1, true, &sampler) ||
                  covey_state_create(group, &options, &state) ||
                  covey_state_add_sampler(state, "sampler", sampler) ||
                  covey_state_add_buffer(state, "visits", visits, sizeof visits) ||
                  covey_state_run(state, count, words + 1) || covey_group_finish(group);
    if (failed)
        fprintf(stderr, "%s\n", covey_last_error());
    covey_state_destroy(state);
    covey_sampler_destroy(sampler);
    covey_group_destroy(group);
    return failed && !strstr(covey_last_error(), "stopped on request");
}
