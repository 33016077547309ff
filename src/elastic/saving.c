/* When and how a state is saved.
 *
 * Worker 0 writes the buffers and the manifest. With tables, every worker first writes a piece of
 * each in the background. The commits' agreements tell when all are through, and only then is the
 * manifest written; a checkpoint that falls due meanwhile waits. */
#include "base/clock.h"
#include "elastic/state.h"

#include <inttypes.h>

#define POLL_SECONDS 0.0005

static bool is_writing(const covey_state *state)
{
    bool writing = false;
    for (size_t i = 0; i < state->tables.count; i++)
        writing |= state->tables.data[i]->writer.is_busy;
    return writing;
}

static covey_status begin(covey_state *state)
{
    bool leads = state->group->rank == 0;
    state->save_is_due = false;
    state->saved_at = cv_now();
    if (state->saved_step == state->step || !(leads || state->tables.count))
        return COVEY_OK;
    state->saved_step = state->step;
    if (leads)
        CV_TRY(cv_store_hold(state->store, state->step, state->committed.data,
                             state->committed.count));
    if (state->tables.count == 0)
        return cv_store_release(state->store, NULL);
    state->awaits_pieces = true;
    for (size_t i = 0; i < state->tables.count; i++)
        CV_TRY(cv_layers_begin(state->tables.data[i], cv_store_folder(state->store), state->step));
    return COVEY_OK;
}

/* A piece that could not be written costs this checkpoint, and its rows go into the next. */
static covey_status publish(covey_state *state)
{
    json_t *pieces = json_object();
    covey_status status = COVEY_OK;
    cv_failure unwritten = {0};
    state->awaits_pieces = false;
    for (size_t i = 0; i < state->tables.count; i++)
        CV_THEN(status, cv_layers_end(state->tables.data[i], pieces, &unwritten));
    bool leads = status == COVEY_OK && state->group->rank == 0;
    if (leads && cv_failure_raise(&unwritten) == COVEY_OK)
        return cv_store_release(state->store, pieces);
    json_decref(pieces);
    if (leads) {
        cv_set_error("the checkpoint of step %" PRId64 " was not saved: %s", state->saved_step,
                     covey_last_error());
        cv_state_warn(state, covey_last_error());
    }
    return status;
}

uint32_t cv_saving_flags(covey_state *state, double now)
{
    int64_t every = state->options.checkpoint_every;
    if (state->store && state->group->rank == 0)
        state->save_is_due |= every ? (state->step + 1) % every == 0
                                    : now - state->saved_at >= state->options.checkpoint_seconds;
    return (state->save_is_due ? CV_FLAG_SAVE : 0) | (is_writing(state) ? CV_FLAG_WRITING : 0);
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
    for (size_t i = 0; i < state->tables.count; i++)
        cv_piece_writer_finish(&state->tables.data[i]->writer);
    state->save_is_due |= state->awaits_pieces && state->group->rank == 0;
    state->awaits_pieces = false;
}

static covey_status await_pieces(covey_state *state)
{
    covey_status status = COVEY_OK;
    if (!state->awaits_pieces)
        return COVEY_OK;
    for (double began = cv_now(); status == COVEY_OK && is_writing(state); cv_sleep(POLL_SECONDS))
        if (cv_now() - began > state->group->timeout)
            status = cv_fail(COVEY_ERR_IO, "%s: a checkpoint took over %g seconds to write",
                             cv_store_folder(state->store), state->group->timeout);
    CV_TRY(cv_group_share_failure(state->group, status));
    return publish(state);
}

covey_status covey_state_checkpoint(covey_state *state)
{
    if (!state->store || !state->synced)
        return COVEY_OK;
    CV_TRY(await_pieces(state));
    CV_TRY(begin(state));
    return await_pieces(state);
}
