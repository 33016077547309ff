/* The state: registration, commit, rollback and sync. */
#include "elastic/state.h"

#include "base/clock.h"
#include "base/control.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/random.h"

#include <math.h>

#define STEP_LOG_INTERVAL 0.02
#define STOP_CHECK_INTERVAL 0.02
#define FLAG_STOP 1u

/* A run goes on without its log; the launcher notices if the last event is missing. */
static void write_event(covey_state *state, const char *event, json_t *fields)
{
    if (!state->options.run_folder) {
        json_decref(fields);
        return;
    }
    bool failed = cv_event_write(state->options.run_folder, event, fields) != COVEY_OK;
    if (failed && !atomic_exchange(&state->log_failed, true) && state->options.warn)
        state->options.warn(state->options.warn_context, covey_last_error());
}

void cv_state_event(covey_state *state, const char *event, json_t *fields)
{
    if (state->group->rank == 0)
        write_event(state, event, fields);
    else
        json_decref(fields);
}

static void on_warning(void *context, const char *message)
{
    covey_state *state = context;
    json_t *fields = json_pack("{so}", "message", cv_json_text(message));
    if (state->options.warn)
        state->options.warn(state->options.warn_context, message);
    write_event(state, "warning", fields);
}

static void on_saved(void *context, int64_t step)
{
    write_event(context, "checkpoint", json_pack("{sI}", "step", (json_int_t)step));
}

static covey_status set_up(covey_state *state, const covey_state_options *given)
{
    covey_state_options *options = &state->options;
    *options = (covey_state_options)COVEY_STATE_OPTIONS_INIT;
    CV_TRY(cv_options_read(given, sizeof *options, options));
    if (options->checkpoint_every < 0 || !(options->checkpoint_seconds >= 0))
        return cv_fail(COVEY_ERR_ARGUMENT, "a checkpoint interval cannot be negative");
    const char *folder = options->run_folder ? options->run_folder : getenv(CV_ENV_RUN);
    if (!folder)
        return COVEY_OK;
    CV_TRY(CV_ARENA_COPY(&state->arena, options->run_folder, folder));
    CV_TRY(cv_folder_create(folder));

    char checkpoints[CV_PATH_MAX];
    CV_TRY(cv_path(checkpoints, "%s/" CV_CHECKPOINTS_FOLDER, folder));
    covey_store_options store = COVEY_STORE_OPTIONS_INIT;
    store.settings = options->settings;
    store.setting_count = options->setting_count;
    store.warn = on_warning;
    store.saved = on_saved;
    store.context = state;
    return covey_store_open(checkpoints, &store, &state->store);
}

covey_status covey_state_create(covey_group *group, const covey_state_options *options,
                                covey_state **result)
{
    covey_state *state;
    CV_TRY(CV_NEW(state, 1));
    state->group = group;
    state->saved_step = -1;
    covey_status status = set_up(state, options);
    if (status == COVEY_OK)
        *result = state;
    else
        covey_state_destroy(state);
    return status;
}

void covey_state_destroy(covey_state *state)
{
    if (!state)
        return;
    covey_store_close(state->store);
    free(state->entries.data);
    free(state->committed.data);
    cv_arena_free(&state->arena);
    free(state);
}

static covey_status add_entry(covey_state *state, const char *name, cv_entry entry, size_t bytes)
{
    if (state->synced)
        return cv_fail(COVEY_ERR_ARGUMENT, "\"%s\" is registered after the state's first sync",
                       name);
    if (!entry.live)
        return cv_fail(COVEY_ERR_ARGUMENT, "\"%s\" is registered as NULL", name);
    for (size_t i = 0; i < state->committed.count; i++)
        if (strcmp(state->committed.data[i].name, name) == 0)
            return cv_fail(COVEY_ERR_ARGUMENT, "\"%s\" is registered twice", name);
    covey_item copy = {cv_arena_copy(&state->arena, name),
                       cv_arena_allocate(&state->arena, bytes, 1), bytes};
    if (!copy.name || !copy.data)
        return COVEY_ERR_MEMORY;
    CV_TRY(CV_RESERVE(state->entries, state->entries.count + 1));
    CV_TRY(CV_PUSH(state->committed, copy));
    return CV_PUSH(state->entries, entry);
}

covey_status covey_state_add_buffer(covey_state *state, const char *name, void *data, size_t bytes)
{
    return add_entry(state, name, (cv_entry){data, NULL}, bytes);
}

covey_status covey_state_add_sampler(covey_state *state, const char *name, covey_sampler *sampler)
{
    return add_entry(state, name, (cv_entry){sampler, sampler}, sizeof *sampler);
}

int64_t covey_state_step(const covey_state *state)
{
    return state->step;
}

static void copy_live_values(covey_state *state)
{
    for (size_t i = 0; i < state->entries.count; i++)
        memcpy(state->committed.data[i].data, state->entries.data[i].live,
               state->committed.data[i].bytes);
}

static void restore_live_values(covey_state *state)
{
    for (size_t i = 0; i < state->entries.count; i++)
        memcpy(state->entries.data[i].live, state->committed.data[i].data,
               state->committed.data[i].bytes);
}

void covey_state_rollback(covey_state *state)
{
    if (state->synced)
        restore_live_values(state);
}

static covey_status load_checkpoint(covey_state *state)
{
    int64_t step = -1;
    if (state->store)
        CV_TRY(
            covey_store_load(state->store, state->committed.data, state->committed.count, &step));
    if (step < 0)
        return COVEY_OK;
    for (size_t i = 0; i < state->entries.count; i++) {
        const covey_sampler *now = state->entries.data[i].sampler;
        const covey_sampler *saved = state->committed.data[i].data;
        if (now && (now->samples != saved->samples || now->seed != saved->seed ||
                    now->shuffle != saved->shuffle))
            return cv_fail(COVEY_ERR_MISMATCH,
                           "%s belongs to another run: \"%s\" had %" PRId64
                           " samples, seed %" PRIu64
                           " and shuffling %s; go back to those, or use a new folder",
                           state->options.run_folder, state->committed.data[i].name, saved->samples,
                           saved->seed, saved->shuffle ? "on" : "off");
    }
    restore_live_values(state);
    state->step = step;
    state->saved_step = step;
    return COVEY_OK;
}

/* Finds the lowest rank that holds the newest commit, whose step is -1 if nobody holds one. */
static covey_status find_newest(covey_state *state, int *root, int64_t *newest, bool *all_hold_it)
{
    covey_group *group = state->group;
    uint64_t layout = 0;
    for (size_t i = 0; i < state->committed.count; i++) {
        const covey_item *item = &state->committed.data[i];
        layout = cv_draw(layout ^ cv_hash(item->name, strlen(item->name)), item->bytes);
    }
    int64_t step = state->synced ? state->step : -1;
    int64_t shape = (int64_t)(layout >> 1);
    int64_t extremes[] = {step, -step, shape, -shape};
    CV_TRY(covey_group_allreduce(group, COVEY_MAX, COVEY_INT64, CV_COUNT(extremes), extremes));
    if (extremes[2] != -extremes[3])
        return cv_fail(COVEY_ERR_ARGUMENT, "the workers registered different names or sizes");
    int64_t holder = step == extremes[0] ? group->rank : group->workers;
    CV_TRY(covey_group_allreduce(group, COVEY_MIN, COVEY_INT64, 1, &holder));
    *root = (int)holder;
    *newest = extremes[0];
    *all_hold_it = extremes[0] >= 0 && extremes[0] == -extremes[1];
    return COVEY_OK;
}

covey_status covey_state_sync(covey_state *state)
{
    covey_group *group = state->group;
    int root;
    int64_t newest;
    bool all_hold_it;
    covey_state_rollback(state);
    CV_TRY(find_newest(state, &root, &newest, &all_hold_it));
    if (all_hold_it)
        return COVEY_OK;
    if (newest < 0)
        CV_TRY(
            cv_group_share_failure(group, group->rank == root ? load_checkpoint(state) : COVEY_OK));

    /* A worker that holds a commit receives into its live buffers, and one that holds none into
     * its copies, so that a loss on the way leaves each with values to start again from. */
    int64_t step = state->step;
    bool into_live = state->synced || group->rank == root;
    CV_TRY(covey_group_broadcast(group, root, sizeof step, &step));
    for (size_t i = 0; i < state->entries.count; i++) {
        const covey_item *copy = &state->committed.data[i];
        CV_TRY(covey_group_broadcast(group, root, copy->bytes,
                                     into_live ? state->entries.data[i].live : copy->data));
    }
    if (into_live)
        copy_live_values(state);
    else
        restore_live_values(state);
    state->step = step;
    state->synced = true;
    state->saved_at = cv_now();
    return COVEY_OK;
}

covey_status covey_state_checkpoint(covey_state *state)
{
    if (!state->store || !state->synced || state->group->rank != 0 ||
        state->saved_step == state->step)
        return COVEY_OK;
    state->saved_step = state->step;
    state->saved_at = cv_now();
    return covey_store_save(state->store, state->step, state->committed.data,
                            state->committed.count);
}

void covey_state_progress(covey_state *state)
{
    (void)state;
    cv_control_report_progress();
}

static json_t *number_or_null(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

void covey_state_log(covey_state *state, const char *event, const char *const *names,
                     const double *values, size_t count)
{
    json_t *fields = json_pack("{sI}", "step", (json_int_t)state->step);
    for (size_t i = 0; i < count; i++)
        json_object_set_new(fields, names[i], number_or_null(values[i]));
    cv_state_event(state, event, fields);
}

void cv_state_log_step(covey_state *state)
{
    if (!state->step_unlogged)
        return;
    state->step_unlogged = false;
    state->step_logged_at = cv_now();
    cv_state_event(state, "step",
                   json_pack("{sI sI so}", "step", (json_int_t)state->step, "epoch",
                             (json_int_t)state->step_epoch, "loss",
                             number_or_null(state->step_loss)));
}

/* The epoch that the step now ending began in, by the first sampler. */
static int64_t committed_epoch(const covey_state *state)
{
    for (size_t i = 0; i < state->entries.count; i++)
        if (state->entries.data[i].sampler)
            return ((const covey_sampler *)state->committed.data[i].data)->epoch;
    return 0;
}

covey_status covey_state_commit(covey_state *state, double loss)
{
    if (!state->synced)
        return cv_fail(COVEY_ERR_ARGUMENT, "a state must be synced or run before its first commit");
    bool leads = state->group->rank == 0;
    double now = cv_now();
    uint32_t flags = 0;
    if (leads && now - state->stop_checked_at >= STOP_CHECK_INTERVAL) {
        state->stop_checked_at = now;
        flags = cv_control_stop_wanted() ? FLAG_STOP : 0;
    }
    CV_TRY(covey_group_agree(state->group, &flags));

    state->step_unlogged = true;
    state->step_epoch = committed_epoch(state);
    state->step_loss = loss;
    state->step++;
    copy_live_values(state);
    if (leads) {
        cv_control_report_progress();
        if (now - state->step_logged_at >= STEP_LOG_INTERVAL)
            cv_state_log_step(state);
    }
    int64_t every = state->options.checkpoint_every;
    if (every ? state->step % every == 0
              : now - state->saved_at >= state->options.checkpoint_seconds)
        CV_TRY(covey_state_checkpoint(state));
    if (flags & FLAG_STOP)
        return cv_fail(COVEY_STOPPED, "stopped on request at step %" PRId64, state->step);
    return COVEY_OK;
}
