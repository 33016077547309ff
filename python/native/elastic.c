/* The insides of groups and states that the package reaches. */
#include "glue.h"

#include "control/control.h"
#include "elastic/elastic.h"
#include "group/group.h"

#include <unistd.h>

const covey_backend *covey_py_single_backend(void)
{
    static _Thread_local covey_backend backend;
    cv_backend_single(&backend);
    return &backend;
}

int64_t covey_py_srun_tasks(void)
{
    return cv_srun_tasks();
}

covey_status covey_py_group_sum_nodes(covey_group *group, int slices, covey_dtype dtype,
                                      size_t count, void *const *mine, void *sum)
{
    return cv_group_sum_nodes(group, slices, dtype, count, mine, sum);
}

int covey_py_group_threads(const covey_group *group)
{
    return cv_group_threads(group);
}

int covey_py_group_host(const covey_group *group, int rank)
{
    return cv_group_member(group, rank)->host_number;
}

int64_t covey_py_group_generation(const covey_group *group)
{
    return cv_group_failure(group) == COVEY_OK ? (int64_t)cv_group_generation(group) : -1;
}

static void finish(int code, void *context)
{
    covey_group *group = context;
    if (code == 0 && cv_group_member(group, covey_group_rank(group))->pid == getpid())
        covey_group_finish(group);
}

void covey_py_group_finish_at_exit(covey_group *group)
{
    on_exit(finish, group);
}

void covey_py_report_progress(void)
{
    cv_control_report_progress();
}

void covey_py_epoch_cut(int64_t samples, int64_t cursor, int64_t batch, int shares, int64_t *places)
{
    covey_sampler sampler = {.samples = samples, .cursor = cursor};
    for (int share = 0; share <= shares; share++)
        places[share] = cv_sampler_place(&sampler, batch, share, shares);
}

void covey_py_epoch_order(int64_t samples, uint64_t seed, int64_t epoch, size_t count,
                          int64_t *values)
{
    cv_sampler_order(
        &(covey_sampler){.samples = samples, .seed = seed, .shuffle = true, .epoch = epoch}, count,
        values);
}

covey_status covey_py_state_add_blob(covey_state *state, const char *name)
{
    return cv_state_add_blob(state, name);
}

covey_status covey_py_state_enter(covey_state *state)
{
    return cv_state_enter(state);
}

covey_status covey_py_state_leave(covey_state *state, covey_status outcome)
{
    return cv_state_leave(state, outcome);
}

void covey_py_state_salvage(covey_state *state)
{
    cv_state_salvage(state);
}

covey_status covey_py_state_stage(covey_state *state, int64_t epoch, size_t bytes, void **room)
{
    state->step_epoch = epoch;
    state->blob.spare.count = 0;
    CV_TRY(CV_RESIZE(state->blob.spare, bytes));
    *room = state->blob.spare.data;
    return COVEY_OK;
}

void covey_py_state_set_source(covey_state *state, covey_py_fill_fn *fill,
                               covey_py_let_go_fn *let_go)
{
    state->blob.source = (cv_blob_source){.fill = fill, .let_go = let_go};
}

void covey_py_state_plan(covey_state *state, int64_t epoch, int64_t number, size_t bytes,
                         bool is_deferred, bool is_decided)
{
    state->step_epoch = epoch;
    state->blob.next = (cv_blob_plan){
        .number = number, .bytes = bytes, .is_deferred = is_deferred, .is_decided = is_decided};
}

covey_status covey_py_state_require_blob(covey_state *state)
{
    return cv_state_fill_blob(state);
}

const void *covey_py_state_blob(const covey_state *state, size_t *bytes)
{
    *bytes = state->blob.bytes.count;
    return state->blob.bytes.data;
}

void covey_py_state_set_own_folder(covey_state *state)
{
    state->has_own_folder = true;
}

void covey_py_state_warn(covey_state *state, const char *message)
{
    cv_state_warn(state, message);
}

void covey_py_state_ask_stop(covey_state *state)
{
    state->stop_wanted = true;
}

bool covey_py_want_to_leave(void)
{
    if (cv_control_has_launcher())
        cv_control_want_to_leave();
    return cv_control_has_launcher();
}

bool covey_py_state_has_requests(covey_state *state)
{
    return cv_requests_are_waiting(state);
}

covey_status covey_py_state_commit_alone(covey_state *state, int64_t steps, double loss)
{
    return cv_state_commit_alone(state, steps, loss);
}

void covey_py_refuse_newcomers(void)
{
    cv_control_send(CV_MESSAGE_CLOSED, "");
}

void covey_py_fix_group(covey_state *state)
{
    if (state)
        state->is_fixed = true;
    cv_control_send(CV_MESSAGE_FIXED, "");
}

int covey_py_cores(void)
{
    return cv_cpu_cores();
}

void covey_py_group_mark_newcomer(covey_group *group)
{
    cv_group_mark_newcomer(group);
}

bool covey_py_state_is_from_peer(const covey_state *state)
{
    return state->is_from_peer;
}
