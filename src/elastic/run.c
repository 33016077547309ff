/* Commits, and the recovery loop. */
#include "control/control.h"
#include "elastic/elastic.h"
#include "elastic/saving.h"

#include <assert.h>
#include <math.h>

#define STEP_LOG_INTERVAL 0.02

/* The epoch of the step now ending, by the first sampler, which may have moved on to the next. */
static int64_t epoch_ending(const covey_state *state)
{
    for (size_t i = 0; i < state->live.count; i++) {
        const covey_sampler *now = state->live.data[i].sampler;
        const covey_sampler *before = state->committed.data[i].data;
        if (now)
            return now->epoch - (now->cursor == 0 && now->epoch > before->epoch);
    }
    return state->step_epoch;
}

static void make_commit(covey_state *state, int64_t steps, double loss)
{
    pthread_mutex_lock(&state->lock);
    state->step_unlogged = true;
    state->step_epoch = epoch_ending(state);
    state->step_loss = loss;
    state->step += steps;
    cv_state_copy_live(state);
    for (size_t i = 0; i < state->components.count; i++)
        state->components.data[i]->kind->commit(state->components.data[i]);
    pthread_mutex_unlock(&state->lock);
}

covey_status covey_state_commit(covey_state *state, double loss)
{
    return covey_state_commit_steps(state, 1, loss);
}

static covey_status commit(covey_state *state, int64_t steps, double loss, bool agrees)
{
    if (steps < 1 || steps > INT64_MAX - state->step)
        return cv_fail(COVEY_ERR_ARGUMENT, "a commit cannot end %" PRId64 " steps", steps);
    if (!state->synced)
        return cv_fail(COVEY_ERR_ARGUMENT, "a state must be synced or run before its first commit");
    for (size_t i = 0; i < state->components.count; i++)
        if (state->components.data[i]->kind->stage)
            CV_TRY(state->components.data[i]->kind->stage(state->components.data[i]));
    bool leads = covey_group_rank(state->group) == 0;
    /* Both look at the blob, which a salvage on another thread may be filling. */
    pthread_mutex_lock(&state->lock);
    covey_status prepared = cv_blob_prepare(&state->blob, cv_group_timeout(state->group) / 4);
    double now = cv_now();
    uint32_t flags = cv_saving_flags(state, state->step + steps, now);
    pthread_mutex_unlock(&state->lock);
    CV_TRY(prepared);
    flags |= agrees ? cv_requests_flags(state) : 0;
    covey_status agreed = agrees ? covey_group_agree(state->group, &flags) : COVEY_OK;
    if (agreed == COVEY_OK || state->blob.next.is_decided)
        make_commit(state, steps, loss);
    CV_TRY(agreed);
    if (!state->blob.latest.is_deferred)
        CV_TRY(cv_state_fill_blob(state));
    if (leads) {
        cv_control_report_progress();
        if (now - state->step_logged_at >= STEP_LOG_INTERVAL)
            cv_state_log_step(state);
    }
    CV_TRY(cv_saving_advance(state, flags));
    return cv_requests_heed(state, flags);
}

covey_status covey_state_commit_steps(covey_state *state, int64_t steps, double loss)
{
    return commit(state, steps, loss, true);
}

covey_status cv_state_commit_alone(covey_state *state, int64_t steps, double loss)
{
    assert(state->components.count == 0);
    state->commits_alone = true;
    return commit(state, steps, loss, false);
}

/* Logs each group once. */
static void announce(covey_state *state)
{
    const cv_membership *group = cv_group_membership(state->group);
    if (state->announced_generation == group->generation)
        return;
    const char *restarted = getenv(CV_ENV_RESTARTED);
    const char *how = restarted && restarted[0] == '1' ? "restart" : NULL;
    if (getenv(CV_ENV_SUCCESSOR))
        how = getenv(CV_ENV_SUCCESSOR);
    if (state->announced_generation || state->change)
        how = state->change ? state->change : "in_place";
    state->change = NULL;
    state->announced_generation = group->generation;
    json_t *workers = json_array();
    for (size_t rank = 0; covey_group_rank(state->group) == 0 && rank < group->members.count;
         rank++) {
        const cv_member *member = &group->members.data[rank];
        json_array_append_new(workers, json_pack("{si sI so}", "rank", (int)rank, "pid",
                                                 (json_int_t)member->pid, "host",
                                                 cv_json_text(member->host)));
    }
    cv_state_event(
        state, how ? "recover" : "start",
        json_pack("{ss* sI so}", "how", how, "step", (json_int_t)state->step, "workers", workers));
    state->step_unlogged = false;
    state->step_logged_at = -INFINITY;
    cv_control_report_progress();
}

/* Ends a run that is done or stopped. The agreement makes the others wait until worker 0 has
 * finished, so that one of them can take over if it is lost first. */
static covey_status conclude(covey_state *state, covey_status outcome)
{
    cv_failure stop = cv_failure_of(outcome);
    cv_state_log_step(state);
    CV_TRY(covey_state_checkpoint(state));
    /* A failed write has been reported as a warning, and the results do not depend on it. */
    bool saved =
        state->store && covey_store_wait(state->store, cv_group_timeout(state->group)) == COVEY_OK;
    if (saved && state->components.count && covey_group_rank(state->group) == 0)
        cv_checkpoint_sweep(cv_store_folder(state->store));
    uint32_t is_durable = state->durable_step == state->step;
    CV_TRY(covey_group_agree(state->group, &is_durable));
    /* Once worker 0 has saved the step, no other worker needs to. The exception is a stopped run
     * whose workers have folders of their own, since it may resume without worker 0's. */
    pthread_mutex_lock(&state->lock);
    if (is_durable && (outcome == COVEY_OK || !state->has_own_folder))
        state->saved_step = state->step;
    pthread_mutex_unlock(&state->lock);
    cv_state_event(state, outcome == COVEY_OK ? "done" : "stop",
                   json_pack("{sI ss*}", "step", (json_int_t)state->step, "reason",
                             outcome == COVEY_OK ? NULL : state->stop_reason));
    /* A newcomer would call the program's first training function, and the others their next. */
    cv_control_send(CV_MESSAGE_CLOSED, "");
    cv_control_set_busy(false);
    return cv_failure_raise(&stop);
}

static covey_status check_enough_workers(covey_state *state)
{
    if (covey_group_workers(state->group) >= state->options.min_workers)
        return COVEY_OK;
    CV_TRY(covey_state_checkpoint(state));
    cv_control_ask_restart();
    return cv_fail(COVEY_ERR_RESTART, "the run needs %d workers, and has %d left",
                   state->options.min_workers, covey_group_workers(state->group));
}

/* No worker knows which others live, so each saves, and all but worker 0 look first whether that
 * has been done. The lock keeps the next commit from changing the bytes meanwhile. */
void cv_state_salvage(covey_state *state)
{
    pthread_mutex_lock(&state->lock);
    if (state->store && state->synced) {
        if (state->components.count == 0)
            cv_saving_start_alone(state);
        covey_store_wait(state->store, cv_group_timeout(state->group));
    }
    pthread_mutex_unlock(&state->lock);
}

covey_status cv_state_enter(covey_state *state)
{
    cv_control_set_busy(true);
    cv_group_apply(state->group);
    CV_TRY(covey_group_recover(state->group));
    CV_TRY(covey_state_sync(state));
    CV_TRY(check_enough_workers(state));
    announce(state);
    return COVEY_OK;
}

covey_status cv_state_leave(covey_state *state, covey_status outcome)
{
    if (outcome == COVEY_OK || outcome == COVEY_STOPPED)
        outcome = conclude(state, outcome);
    if (outcome != COVEY_ERR_RESTART)
        return outcome;
    cv_failure failure = cv_failure_of(outcome);
    cv_state_salvage(state);
    return cv_failure_raise(&failure);
}

covey_status covey_state_run(covey_state *state, covey_body_fn *body, void *context)
{
    covey_status status;
    bool heeds_notice = false;
    do {
        status = cv_state_enter(state);
        heeds_notice = heeds_notice || cv_notice_begin();
        CV_THEN(status, body(state, context));
        status = cv_state_leave(state, status);
    } while (status == COVEY_ERR_WORKER_LOST &&
             cv_group_failure(state->group) == COVEY_ERR_WORKER_LOST);
    if (heeds_notice)
        cv_notice_end();
    return status;
}
