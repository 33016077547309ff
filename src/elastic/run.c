/* The recovery loop. */
#include "checkpoint/checkpoint.h"
#include "control/control.h"
#include "elastic/state.h"

#include <math.h>

/* Logs each group once. */
static void announce(covey_state *state)
{
    const covey_group *group = state->group;
    if (state->is_announced && state->announced_generation == cv_group_generation(group))
        return;
    const char *restarted = getenv(CV_ENV_RESTARTED);
    const char *how = restarted && restarted[0] == '1' ? "restart" : NULL;
    if (state->is_announced)
        how = "in_place";
    state->is_announced = true;
    state->announced_generation = cv_group_generation(group);
    json_t *workers = json_array();
    for (int rank = 0; covey_group_rank(group) == 0 && rank < covey_group_workers(group); rank++)
        json_array_append_new(workers,
                              json_pack("{si sI so}", "rank", rank, "pid",
                                        (json_int_t)cv_group_member(group, rank)->pid, "host",
                                        cv_json_text(cv_group_member(group, rank)->host)));
    cv_state_event(
        state, how ? "recover" : "start",
        json_pack("{ss* sI so}", "how", how, "step", (json_int_t)state->step, "workers", workers));
    state->step_unlogged = false;
    state->step_logged_at = -INFINITY;
    cv_control_report_progress();
}

/* Ends a run that is done or stopped. The agreement keeps the others at hand until worker 0 is
 * through, so that one of them can take over if it is lost first. */
static covey_status conclude(covey_state *state, covey_status outcome)
{
    cv_failure stop = {0};
    cv_failure_keep(&stop, outcome);
    cv_state_log_step(state);
    CV_TRY(covey_state_checkpoint(state));
    /* A failed write has been reported as a warning, and the results do not depend on it. */
    bool saved =
        state->store && covey_store_wait(state->store, cv_group_timeout(state->group)) == COVEY_OK;
    if (saved && state->components.count && covey_group_rank(state->group) == 0)
        cv_checkpoint_sweep(cv_store_folder(state->store));
    uint32_t is_durable = state->durable_step == state->step;
    CV_TRY(covey_group_agree(state->group, &is_durable));
    /* The others have nothing to salvage then, unless the run may go on without worker 0's folder.
     */
    pthread_mutex_lock(&state->lock);
    if (is_durable && (outcome == COVEY_OK || !state->has_own_folder))
        state->saved_step = state->step;
    pthread_mutex_unlock(&state->lock);
    cv_state_event(state, outcome == COVEY_OK ? "done" : "stop",
                   json_pack("{sI}", "step", (json_int_t)state->step));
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
 * has been done. The lock keeps the next commit off the bytes that are being written. */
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
    cv_failure failure = {0};
    cv_failure_keep(&failure, outcome);
    cv_state_salvage(state);
    return cv_failure_raise(&failure);
}

covey_status covey_state_run(covey_state *state, covey_body_fn *body, void *context)
{
    covey_status status;
    do {
        status = cv_state_enter(state);
        CV_THEN(status, body(state, context));
        status = cv_state_leave(state, status);
    } while (status == COVEY_ERR_WORKER_LOST &&
             cv_group_failure(state->group) == COVEY_ERR_WORKER_LOST);
    return status;
}
