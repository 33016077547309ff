#include "elastic/requests.h"

#include "control/control.h"
#include "elastic/saving.h"

#include <math.h>
#include <signal.h>
#include <unistd.h>

#define CHECK_INTERVAL 0.02

/* Beside those of saving.h. */
#define FLAG_STOP 1u
#define FLAG_RESIZE 8u /* stop, if this commit can be saved */
#define FLAG_ADMIT 16u
#define FLAG_LEAVE 32u

uint32_t cv_requests_flags(covey_state *state)
{
    cv_run_request request = CV_REQUEST_NONE;
    double now = cv_now();
    if (now - state->request_checked_at >= CHECK_INTERVAL) {
        state->request_checked_at = now;
        request = cv_control_request();
    }
    if (covey_group_rank(state->group) != 0)
        request = CV_REQUEST_NONE;
    return (state->stop_wanted || request == CV_REQUEST_STOP ? FLAG_STOP : 0) |
           (request == CV_REQUEST_RESIZE ? FLAG_RESIZE : 0) |
           (request == CV_REQUEST_ADMIT ? FLAG_ADMIT : 0) |
           (cv_control_is_leaving() ? FLAG_LEAVE : 0);
}

bool cv_requests_are_waiting(covey_state *state)
{
    state->request_checked_at = -INFINITY;
    if (cv_requests_flags(state) == 0)
        return false;
    state->request_checked_at = -INFINITY;
    return true;
}

static covey_status stop(covey_state *state, const char *reason)
{
    state->stop_reason = reason;
    return cv_fail(COVEY_STOPPED, "stopped on request at step %" PRId64, state->step);
}

static covey_status stop_if_saved(covey_state *state)
{
    bool is_durable;
    CV_TRY(cv_saving_secure(state, &is_durable));
    if (is_durable)
        return stop(state, "resize");
    if (covey_group_rank(state->group) == 0)
        cv_control_decline_resize();
    return COVEY_OK;
}

static bool can_change_group(const covey_state *state)
{
    bool is_fixed = state->is_fixed || !cv_group_is_elastic(state->group);
    for (size_t i = 0; i < state->components.count; i++)
        is_fixed |= state->components.data[i]->kind->is_fixed;
    return !is_fixed;
}

/* The process ends as SIGTERM would have ended it, since MPI goes on only without a worker that a
 * signal has killed. */
static void depart(covey_state *state)
{
    sigset_t term;
    sigemptyset(&term);
    sigaddset(&term, SIGTERM);
    cv_state_log_step(state);
    fflush(NULL);
    signal(SIGTERM, SIG_DFL);
    pthread_sigmask(SIG_UNBLOCK, &term, NULL);
    raise(SIGTERM);
}

/* With components, one worker leaves at each commit, since two may hold each other's only copy.
 * Where the others cannot go on, all stop with this commit saved, and the launcher starts anew. */
static covey_status let_leave(covey_state *state)
{
    covey_group *group = state->group;
    bool is_leaving = cv_control_is_leaving();
    int64_t leavers = is_leaving;
    int64_t last = is_leaving ? covey_group_rank(group) : -1;
    state->change = "leave";
    CV_TRY(covey_group_allreduce(group, COVEY_SUM, COVEY_INT64, 1, &leavers));
    CV_TRY(covey_group_allreduce(group, COVEY_MAX, COVEY_INT64, 1, &last));
    if (!can_change_group(state) ||
        covey_group_workers(group) - leavers < CV_MAX(state->options.min_workers, 1))
        return stop(state, "leave");
    /* Nobody may still be waiting for a message of those that leave. */
    CV_TRY(covey_group_agree(group, &(uint32_t){0}));
    if (is_leaving && (state->components.count == 0 || last == covey_group_rank(group)))
        depart(state);
    /* This fails once they are gone. */
    return covey_group_agree(group, &(uint32_t){0});
}

covey_status cv_requests_heed(covey_state *state, uint32_t flags)
{
    if (flags & FLAG_STOP)
        return stop(state, NULL);
    if (flags & FLAG_RESIZE)
        CV_TRY(stop_if_saved(state));
    if (flags & FLAG_LEAVE)
        return let_leave(state);
    return (flags & FLAG_ADMIT) && can_change_group(state) ? cv_group_reopen(state->group)
                                                           : COVEY_OK;
}

static pid_t heeding_process;

/* A forked child has the handler too, and no commit to wait for. */
static void on_notice(int number)
{
    cv_control_want_to_leave();
    if (getpid() != heeding_process)
        raise(number);
}

static bool is_action(void (*handler)(int))
{
    struct sigaction now;
    return sigaction(SIGTERM, NULL, &now) == 0 && now.sa_handler == handler;
}

bool cv_notice_begin(void)
{
    if (!cv_control_has_launcher() || !is_action(SIG_DFL))
        return false;
    heeding_process = getpid();
    return sigaction(SIGTERM,
                     &(struct sigaction){.sa_handler = on_notice,
                                         .sa_flags = SA_RESTART | (int)SA_RESETHAND},
                     NULL) == 0;
}

void cv_notice_end(void)
{
    if (is_action(on_notice))
        signal(SIGTERM, SIG_DFL);
}
