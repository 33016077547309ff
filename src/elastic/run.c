/* The recovery loop. */
#include "base/control.h"
#include "checkpoint/folder.h"
#include "elastic/state.h"

#include <math.h>

/* `how` is NULL when the command's workers first come up. */
static void announce(covey_state *state, const char *how)
{
    const covey_group *group = state->group;
    json_t *workers = json_array();
    for (int rank = 0; group->rank == 0 && rank < group->workers; rank++)
        json_array_append_new(workers, json_pack("{si sI so}", "rank", rank, "pid",
                                                 (json_int_t)group->members[rank].pid, "host",
                                                 cv_json_text(group->members[rank].host)));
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
    bool saved = state->store && covey_store_wait(state->store, state->group->timeout) == COVEY_OK;
    if (saved && state->components.count && state->group->rank == 0)
        cv_checkpoint_sweep(cv_store_folder(state->store));
    uint32_t flags = 0;
    CV_TRY(covey_group_agree(state->group, &flags));
    cv_state_event(state, outcome == COVEY_OK ? "done" : "stop",
                   json_pack("{sI}", "step", (json_int_t)state->step));
    return cv_failure_raise(&stop);
}

static covey_status check_enough_workers(covey_state *state)
{
    if (state->group->workers >= state->options.min_workers)
        return COVEY_OK;
    CV_TRY(covey_state_checkpoint(state));
    cv_control_ask_restart();
    return cv_fail(COVEY_ERR_RESTART, "%d workers are left, and the run needs %d",
                   state->group->workers, state->options.min_workers);
}

/* Saves what worker 0 holds, so that the restart loses no commit. Components would need the group.
 */
static covey_status give_up(covey_state *state, covey_status status)
{
    cv_failure failure = {0};
    cv_failure_keep(&failure, status);
    if (state->store && (state->components.count || covey_state_checkpoint(state) == COVEY_OK))
        covey_store_wait(state->store, state->group->timeout);
    return cv_failure_raise(&failure);
}

covey_status covey_state_run(covey_state *state, covey_body_fn *body, void *context)
{
    const char *restarted = getenv(CV_ENV_RESTARTED);
    const char *how = restarted && restarted[0] == '1' ? "restart" : NULL;
    for (;;) {
        covey_status status = covey_group_recover(state->group);
        CV_THEN(status, covey_state_sync(state));
        CV_THEN(status, check_enough_workers(state));
        if (status == COVEY_OK) {
            announce(state, how);
            how = "in_place";
            status = body(state, context);
        }
        if (status == COVEY_OK || status == COVEY_STOPPED)
            status = conclude(state, status);
        if (status == COVEY_ERR_RESTART)
            return give_up(state, status);
        if (status != COVEY_ERR_WORKER_LOST || state->group->failure != COVEY_ERR_WORKER_LOST)
            return status;
    }
}
