#include "elastic/catch_up.h"

/* The buffers end to end, and then the blob. */
static covey_status pack(covey_state *state, cv_bytes *packed)
{
    CV_TRY(cv_state_fill_blob(state));
    for (size_t i = 0; i < state->committed.count; i++)
        if (state->live.data[i].data)
            CV_TRY(cv_bytes_append(packed, state->committed.data[i].data,
                                   state->committed.data[i].bytes));
    return state->blob.bytes.count
               ? cv_bytes_append(packed, state->blob.bytes.data, state->blob.bytes.count)
               : COVEY_OK;
}

static covey_status adopt(covey_state *state, int64_t step, cv_bytes packed)
{
    size_t at = 0;
    for (size_t i = 0; i < state->committed.count; i++)
        at += state->live.data[i].data ? state->committed.data[i].bytes : 0;
    /* The blob comes first, since only that can fail. */
    if (at < packed.count)
        CV_TRY(cv_blob_set(&state->blob, packed.data + at, packed.count - at));
    for (size_t i = state->committed.count; i-- > 0;) {
        covey_item *item = &state->committed.data[i];
        if (!state->live.data[i].data)
            continue;
        at -= item->bytes;
        memcpy(item->data, packed.data + at, item->bytes);
    }
    state->step = step;
    state->commits_alone = true;
    cv_state_restore_live(state);
    return COVEY_OK;
}

static covey_status fetch(covey_state *state, bool has_it, cv_bytes *packed)
{
    covey_group *group = state->group;
    int64_t root = has_it ? covey_group_rank(group) : covey_group_workers(group);
    CV_TRY(covey_group_allreduce(group, COVEY_MIN, COVEY_INT64, 1, &root));
    CV_TRY(cv_group_share_failure(group, root == covey_group_rank(group) ? pack(state, packed)
                                                                         : COVEY_OK));
    size_t bytes = packed->count;
    CV_TRY(covey_group_broadcast(group, (int)root, sizeof bytes, &bytes));
    CV_TRY(cv_group_share_failure(group, CV_RESIZE(*packed, bytes)));
    return covey_group_broadcast(group, (int)root, bytes, packed->data);
}

covey_status cv_state_catch_up(covey_state *state, int64_t step)
{
    cv_bytes packed = {0};
    covey_status status = fetch(state, state->synced && state->step == step, &packed);
    if (status == COVEY_OK && state->synced && state->step < step) {
        pthread_mutex_lock(&state->lock);
        status = adopt(state, step, packed);
        pthread_mutex_unlock(&state->lock);
    }
    free(packed.data);
    return status;
}
