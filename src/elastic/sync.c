/* Brings every worker's state to the newest commit: from its own memory, from another
 * worker's, or else from a checkpoint. */
#include "control/control.h"
#include "elastic/catch_up.h"
#include "elastic/saving.h"

static bool is_sound(const covey_sampler *saved)
{
    return saved->epoch >= 0 && saved->epoch < INT64_MAX / 2 && saved->cursor >= 0 &&
           saved->cursor < saved->samples;
}

static covey_status check_samplers(const covey_state *state)
{
    for (size_t i = 0; i < state->live.count; i++) {
        const covey_sampler *now = state->live.data[i].sampler;
        const covey_sampler *saved = state->committed.data[i].data;
        if (now && !is_sound(saved))
            return cv_fail(COVEY_ERR_INPUT, "%s: damaged: \"%s\" is outside its epoch",
                           state->options.run_folder, state->committed.data[i].name);
        if (now && (now->samples != saved->samples || now->seed != saved->seed ||
                    now->shuffle != saved->shuffle))
            return cv_fail(COVEY_ERR_MISMATCH,
                           "%s belongs to another run: \"%s\" had %" PRId64
                           " samples, seed %" PRIu64
                           " and shuffling %s; go back to those, or use a new folder",
                           state->options.run_folder, state->committed.data[i].name, saved->samples,
                           saved->seed, saved->shuffle ? "on" : "off");
    }
    return COVEY_OK;
}

/* Gives every worker worker 0's value, which may be NULL. */
static covey_status broadcast_json(covey_group *group, json_t **value)
{
    char *text = *value ? json_dumps(*value, JSON_COMPACT) : NULL;
    size_t bytes = text ? strlen(text) : 0;
    covey_status status = covey_group_broadcast(group, 0, sizeof bytes, &bytes);
    if (covey_group_rank(group) != 0)
        CV_THEN(status, CV_NEW(text, bytes));
    CV_THEN(status, covey_group_broadcast(group, 0, bytes, text));
    if (status == COVEY_OK && covey_group_rank(group) != 0)
        *value = json_loadb(text, bytes, 0, NULL);
    free(text);
    return status;
}

/* Loads the newest checkpoint below `*step`: `root` into its copies of the buffers, and all
 * workers into their components. COVEY_ERR_INPUT means that checkpoint `*step` is damaged. */
static covey_status load_one(covey_state *state, int root, int64_t *step)
{
    covey_group *group = state->group;
    json_t *pieces = NULL;
    covey_status status = COVEY_OK;
    int64_t before = *step;
    *step = -1;
    if (covey_group_rank(group) == root && state->store)
        status = cv_store_load(state->store, state->committed.data, state->committed.count, before,
                               step, &pieces);
    if (*step >= 0)
        CV_THEN(status, check_samplers(state));
    status = cv_group_share_failure(group, status);
    if (status == COVEY_OK || status == COVEY_ERR_INPUT)
        CV_TRY(covey_group_broadcast(group, root, sizeof *step, step));
    if (state->components.count)
        CV_THEN(status, broadcast_json(group, &pieces));
    for (size_t i = 0; i < state->components.count; i++)
        CV_THEN(status, state->components.data[i]->kind->load(
                            state->components.data[i],
                            *step < 0 ? NULL : cv_store_folder(state->store), pieces));
    json_decref(pieces);
    return status;
}

static covey_status load_checkpoint(covey_state *state, int root, int64_t *step)
{
    covey_status status;
    *step = INT64_MAX;
    while ((status = load_one(state, root, step)) == COVEY_ERR_INPUT && *step >= 0)
        if (covey_group_rank(state->group) == root)
            cv_store_pass_over(state->store, *step);
    return status;
}

/* The lowest rank that sees the newest checkpoint. Pieces need a folder that all workers share. */
static covey_status choose_root(covey_state *state, int *root)
{
    covey_group *group = state->group;
    if (!state->has_own_folder || state->components.count) {
        *root = 0;
        return COVEY_OK;
    }
    cv_int64s steps = {0};
    covey_status listed =
        state->store ? cv_checkpoint_list(cv_store_folder(state->store), &steps) : COVEY_OK;
    int64_t mine = steps.count ? steps.data[0] : -1;
    int64_t newest = mine;
    free(steps.data);
    CV_TRY(cv_group_share_failure(group, listed));
    CV_TRY(covey_group_allreduce(group, COVEY_MAX, COVEY_INT64, 1, &newest));
    int64_t lowest = mine == newest ? covey_group_rank(group) : covey_group_workers(group);
    CV_TRY(covey_group_allreduce(group, COVEY_MIN, COVEY_INT64, 1, &lowest));
    *root = (int)lowest;
    return COVEY_OK;
}

static uint64_t layout_of(const covey_state *state)
{
    uint64_t layout = 0;
    for (size_t i = 0; i < state->committed.count; i++) {
        const covey_item *item = &state->committed.data[i];
        layout = cv_draw(layout ^ cv_hash(item->name, strlen(item->name)), item->bytes);
    }
    for (size_t i = 0; i < state->components.count; i++)
        layout = cv_draw(layout, state->components.data[i]->signature);
    return layout;
}

/* `veterans` gets the number of workers that have been synced before. They have the lowest ranks,
 * and their steps match afterwards: only commits without an agreement can leave them apart. */
static covey_status compare_workers(covey_state *state, int *veterans)
{
    int64_t rank = covey_group_rank(state->group);
    int64_t layout = (int64_t)(layout_of(state) >> 1);
    bool is_new = !state->synced;
    struct {
        int64_t veterans, minus_first_new, step, minus_step, layout, minus_layout, first_layout;
        int64_t commits_alone;
    } most = {.veterans = is_new ? 0 : rank + 1,
              .minus_first_new = is_new ? -rank : -INT64_MAX,
              .step = is_new ? -1 : state->step,
              .minus_step = is_new ? -INT64_MAX : -state->step,
              .layout = layout,
              .minus_layout = -layout,
              .first_layout = rank == 0 ? layout : -1,
              .commits_alone = state->commits_alone};
    CV_TRY(covey_group_allreduce(state->group, COVEY_MAX, COVEY_INT64,
                                 sizeof most / sizeof(int64_t), &most));
    *veterans = (int)most.veterans;
    /* A newcomer that differs fails alone, and the others go on as after a loss. */
    if (most.veterans ? layout != most.first_layout : most.layout != -most.minus_layout)
        return cv_fail(COVEY_ERR_ARGUMENT, "the workers registered different names or sizes");
    bool are_in_order = most.veterans <= -most.minus_first_new;
    if (!most.veterans || (most.step == -most.minus_step && are_in_order))
        return COVEY_OK;
    if (most.commits_alone && are_in_order)
        return cv_state_catch_up(state, most.step);
    cv_control_ask_restart();
    return cv_fail(COVEY_ERR_RESTART, "the workers disagree on the latest commit");
}

static covey_status regroup(covey_state *state)
{
    if (state->generation == cv_group_generation(state->group))
        return COVEY_OK;
    if (state->is_fixed) {
        cv_control_ask_restart();
        return cv_fail(
            COVEY_ERR_RESTART,
            "a worker was lost, and the program's process group cannot go on without it");
    }
    if (state->components.count == 0)
        return COVEY_OK;
    cv_saving_abandon(state);
    /* The workers may differ in how far the latest checkpoint got. */
    state->saved_step = -1;
    for (size_t i = 0; i < state->components.count; i++) {
        covey_status status = state->components.data[i]->kind->regroup(state->components.data[i]);
        if (status == COVEY_ERR_RESTART)
            cv_control_ask_restart();
        CV_TRY(status);
    }
    state->generation = cv_group_generation(state->group);
    return COVEY_OK;
}

/* Fails on all workers if any has lost the latest commit. */
static covey_status fill_blob_everywhere(covey_state *state)
{
    if (!state->blob.source.fill)
        return COVEY_OK;
    covey_status status = cv_group_share_failure(state->group, cv_state_fill_blob(state));
    if (status == COVEY_ERR_RESTART)
        cv_control_ask_restart();
    return status;
}

/* The committed copies become the live values, and a commit that can be saved. */
static void become_synced(covey_state *state, int64_t step, int64_t saved_step)
{
    cv_state_restore_live(state);
    state->step = CV_MAX(step, 0);
    state->saved_step = saved_step;
    state->listed_step = step;
    state->saved_at = cv_now();
    state->generation = cv_group_generation(state->group);
    pthread_mutex_lock(&state->lock);
    state->synced = true;
    pthread_mutex_unlock(&state->lock);
}

/* Workers that are to take over from a running group have done all that they can without its last
 * checkpoint. */
static covey_status await_predecessor(covey_group *group)
{
    if (!getenv(CV_ENV_SUCCESSOR))
        return COVEY_OK;
    CV_TRY(covey_group_agree(group, &(uint32_t){0}));
    cv_control_send(CV_MESSAGE_READY, "");
    cv_control_await_turn();
    return COVEY_OK;
}

/* Everything is loaded into the committed copies first, so that a loss on the way leaves each
 * worker its own values to start again from. */
static covey_status first_sync(covey_state *state)
{
    covey_group *group = state->group;
    int64_t step;
    int root;
    CV_TRY(await_predecessor(group));
    CV_TRY(choose_root(state, &root));
    CV_TRY(load_checkpoint(state, root, &step));
    if (step < 0 && covey_group_rank(group) == root)
        cv_state_copy_live(state);
    else
        state->blob.is_missing = false;
    for (size_t i = 0; i < state->committed.count; i++)
        if (state->live.data[i].data)
            CV_TRY(covey_group_broadcast(group, root, state->committed.data[i].bytes,
                                         state->committed.data[i].data));
    CV_TRY(fill_blob_everywhere(state));
    CV_TRY(cv_blob_share_first(&state->blob, group, root));
    become_synced(state, step, step);
    return COVEY_OK;
}

/* One message for each value, between a newcomer and its veteran. */
static void queue_commit(covey_state *state, int peer)
{
    for (size_t i = 0; i < state->committed.count; i++) {
        bool is_blob = !state->live.data[i].data;
        void *data = is_blob ? state->blob.bytes.data : state->committed.data[i].data;
        size_t bytes = is_blob ? state->blob.bytes.count : state->committed.data[i].bytes;
        if (state->synced)
            cv_group_send(state->group, peer, data, bytes);
        else
            cv_group_receive(state->group, peer, data, bytes);
    }
}

/* Each newcomer gets the committed copies from one veteran, whose own are only read. */
static covey_status pass_commit_on(covey_state *state, int veterans, int64_t *step)
{
    covey_group *group = state->group;
    int rank = covey_group_rank(group);
    int workers = covey_group_workers(group);
    size_t *blob_bytes;
    CV_TRY(covey_group_broadcast(group, 0, sizeof *step, step));
    CV_TRY(CV_NEW(blob_bytes, (size_t)workers));
    covey_status status =
        covey_group_allgather(group, &state->blob.bytes.count, sizeof *blob_bytes, blob_bytes);
    if (!state->synced)
        CV_THEN(status, CV_RESIZE(state->blob.bytes, blob_bytes[rank % veterans]));
    free(blob_bytes);
    CV_TRY(status);
    if (!state->synced)
        queue_commit(state, rank % veterans);
    for (int peer = rank + veterans; state->synced && peer < workers; peer += veterans)
        queue_commit(state, peer);
    CV_TRY(cv_group_transfer(group));
    return state->synced ? COVEY_OK : check_samplers(state);
}

covey_status covey_state_sync(covey_state *state)
{
    int veterans;
    covey_state_rollback(state);
    CV_TRY(compare_workers(state, &veterans));
    int64_t step = state->step;
    if (veterans == 0)
        return first_sync(state);
    if (!state->synced)
        state->blob.is_missing = false;
    CV_TRY(regroup(state));
    CV_TRY(fill_blob_everywhere(state));
    if (veterans < covey_group_workers(state->group))
        CV_TRY(pass_commit_on(state, veterans, &step));
    CV_TRY(cv_blob_share(&state->blob, state->group, &state->lock));
    if (veterans < covey_group_workers(state->group))
        state->change = "join";
    if (state->synced)
        return COVEY_OK;
    state->is_from_peer = true;
    become_synced(state, step, -1);
    return COVEY_OK;
}
