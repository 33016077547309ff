#include "elastic/saving.h"

#include <assert.h>

#define POLL_SECONDS 0.0005

static size_t writer_count(const covey_state *state)
{
    return CV_COMPONENT_PIECES * state->components.count;
}

static cv_piece_writer *writer_at(const covey_state *state, size_t index)
{
    return &state->components.data[index / CV_COMPONENT_PIECES]
                ->writers[index % CV_COMPONENT_PIECES];
}

static bool is_writing(const covey_state *state)
{
    bool writing = false;
    for (size_t i = 0; i < writer_count(state); i++)
        writing |= cv_piece_writer_is_busy(writer_at(state, i));
    return writing;
}

static covey_status hold_commit(covey_state *state)
{
    covey_store *store = state->store;
    bool lends =
        cv_blob_is_large(&state->blob) && cv_store_gives_back(store, state->blob.bytes.data, 0);
    CV_TRY(cv_store_hold(store, state->step, state->committed.data, state->committed.count, lends));
    return lends && state->components.count ? cv_store_release_data(store) : COVEY_OK;
}

covey_status cv_saving_start_alone(covey_state *state)
{
    assert(state->components.count == 0);
    if (state->saved_step == state->step)
        return COVEY_OK;
    CV_TRY(cv_state_fill_blob(state));
    state->saved_step = state->step;
    CV_TRY(hold_commit(state));
    return covey_group_rank(state->group) == 0 ? cv_store_release(state->store, NULL)
                                               : cv_store_release_if_missing(state->store);
}

/* If the commit is no longer in memory, this checkpoint is left out, as after a failed write. */
static covey_status begin_alone(covey_state *state)
{
    pthread_mutex_lock(&state->lock);
    covey_status status = cv_saving_start_alone(state);
    pthread_mutex_unlock(&state->lock);
    if (status != COVEY_ERR_RESTART && status != COVEY_ERR_MEMORY)
        return status;
    cv_store_warn_unsaved(state->store, state->step);
    return COVEY_OK;
}

static covey_status begin(covey_state *state)
{
    bool leads = covey_group_rank(state->group) == 0;
    state->save_is_due = false;
    state->saved_at = cv_now();
    if (state->components.count == 0)
        return leads ? begin_alone(state) : COVEY_OK;
    if (state->saved_step == state->step)
        return COVEY_OK;
    state->saved_step = state->step;
    if (leads) {
        CV_TRY(cv_state_fill_blob(state));
        CV_TRY(hold_commit(state));
    }
    assert(!state->awaits_pieces);
    state->awaits_pieces = true;
    for (size_t i = 0; i < state->components.count; i++)
        CV_TRY(state->components.data[i]->kind->begin(state->components.data[i],
                                                      cv_store_folder(state->store), state->step));
    return COVEY_OK;
}

/* The pieces stay if the step has been saved before, since that checkpoint may list them too. */
static void give_up(covey_state *state)
{
    if (covey_group_rank(state->group) == 0)
        cv_store_warn_unsaved(state->store, state->saved_step);
    for (size_t i = 0; state->saved_step > state->listed_step && i < writer_count(state); i++)
        cv_piece_writer_remove(writer_at(state, i), cv_store_folder(state->store));
}

/* If a piece could not be written, this checkpoint is left out and the next takes its content. */
static covey_status publish(covey_state *state)
{
    cv_failure unwritten = {0};
    for (size_t i = 0; i < writer_count(state); i++)
        cv_failure_keep(&unwritten, cv_piece_writer_finish(writer_at(state, i)));
    covey_status status = cv_group_share_failure(state->group, cv_failure_raise(&unwritten));
    if (cv_group_failure(state->group) != COVEY_OK)
        return status;
    state->awaits_pieces = false;
    if (status != COVEY_OK) {
        give_up(state);
        return COVEY_OK;
    }
    json_t *pieces = json_object();
    state->listed_step = state->saved_step;
    for (size_t i = 0; i < state->components.count; i++)
        CV_THEN(status, state->components.data[i]->kind->end(state->components.data[i], pieces));
    if (status == COVEY_OK && covey_group_rank(state->group) == 0)
        return cv_store_release(state->store, pieces);
    json_decref(pieces);
    return status;
}

uint32_t cv_saving_flags(covey_state *state, int64_t step, double now)
{
    int64_t every = state->options.checkpoint_every;
    if (state->store && covey_group_rank(state->group) == 0)
        state->save_is_due |= every ? step / every > state->step / every
                                    : now - state->saved_at >= state->options.checkpoint_seconds;
    /* A large blob that queued for a busy disk would hold up the commit after it. */
    bool must_wait = is_writing(state) || (state->store && cv_blob_is_large(&state->blob) &&
                                           cv_store_is_busy(state->store));
    return (state->save_is_due ? CV_FLAG_SAVE : 0) | (must_wait ? CV_FLAG_WRITING : 0);
}

covey_status cv_saving_advance(covey_state *state, uint32_t flags)
{
    if (flags & CV_FLAG_WRITING)
        return COVEY_OK;
    if (state->awaits_pieces)
        CV_TRY(publish(state));
    return flags & CV_FLAG_SAVE ? begin(state) : COVEY_OK;
}

void cv_saving_abandon(covey_state *state)
{
    for (size_t i = 0; i < writer_count(state); i++)
        cv_piece_writer_abandon(writer_at(state, i));
    state->save_is_due |= state->awaits_pieces && covey_group_rank(state->group) == 0;
    state->awaits_pieces = false;
}

/* The wait for the disk is well under the time for which the other workers wait for this one. */
static covey_status await_pieces(covey_state *state)
{
    if (!state->awaits_pieces)
        return COVEY_OK;
    for (double began = cv_now(); is_writing(state); cv_sleep(POLL_SECONDS))
        for (size_t i = 0;
             cv_now() - began > cv_group_timeout(state->group) / 4 && i < writer_count(state); i++)
            cv_piece_writer_abandon(writer_at(state, i));
    return publish(state);
}

covey_status covey_state_checkpoint(covey_state *state)
{
    if (!state->store || !state->synced)
        return COVEY_OK;
    /* The pieces of these workers would pass for the whole, without those of the lost ones. */
    if (state->components.count && state->generation != cv_group_generation(state->group))
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "the group has changed, and the state must be synced before a checkpoint");
    CV_TRY(await_pieces(state));
    CV_TRY(begin(state));
    return await_pieces(state);
}

covey_status cv_saving_secure(covey_state *state, bool *is_durable)
{
    CV_TRY(covey_state_checkpoint(state));
    if (state->store)
        covey_store_wait(state->store, cv_group_timeout(state->group) / 4);
    uint32_t flags = state->durable_step == state->step;
    CV_TRY(covey_group_agree(state->group, &flags));
    *is_durable = flags;
    return COVEY_OK;
}
