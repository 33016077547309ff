/* The state: its values, their committed copies, and its log. */
#include "elastic/state.h"

#include "control/control.h"

#include <math.h>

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
    if (covey_group_rank(state->group) == 0)
        write_event(state, event, fields);
    else
        json_decref(fields);
}

void cv_state_warn(void *context, const char *message)
{
    covey_state *state = context;
    json_t *fields = json_pack("{so}", "message", cv_json_text(message));
    if (state->options.warn)
        state->options.warn(state->options.warn_context, message);
    write_event(state, "warning", fields);
}

static void on_saved(void *context, int64_t step)
{
    ((covey_state *)context)->durable_step = step;
    write_event(context, "checkpoint", json_pack("{sI}", "step", (json_int_t)step));
}

static covey_status set_up(covey_state *state, const covey_state_options *given)
{
    covey_state_options *options = &state->options;
    *options = (covey_state_options)COVEY_STATE_OPTIONS_INIT;
    CV_TRY(cv_options_read(given, sizeof *options, options));
    if (options->checkpoint_every < 0 || !(options->checkpoint_seconds >= 0))
        return cv_fail(COVEY_ERR_ARGUMENT, "a checkpoint interval cannot be negative");
    const char *least = getenv(CV_ENV_MIN_WORKERS);
    if (least)
        options->min_workers = CV_MAX(options->min_workers, (int)strtol(least, NULL, 10));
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
    store.warn = cv_state_warn;
    store.saved = on_saved;
    store.context = state;
    CV_TRY(covey_store_open(checkpoints, &store, &state->store));
    state->blob.store = state->store;
    return COVEY_OK;
}

covey_status covey_state_create(covey_group *group, const covey_state_options *options,
                                covey_state **result)
{
    covey_state *state;
    CV_TRY(CV_NEW(state, 1));
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(&state->lock, &attributes);
    pthread_mutexattr_destroy(&attributes);
    state->group = group;
    state->saved_step = -1;
    state->durable_step = -1;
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
    if (state->announced_generation)
        cv_control_set_busy(false);
    for (size_t i = 0; i < state->components.count; i++) {
        cv_component *component = state->components.data[i];
        for (size_t piece = 0; piece < CV_COMPONENT_PIECES; piece++)
            cv_piece_writer_finish(&component->writers[piece]);
        if (component->kind->release)
            component->kind->release(component);
    }
    free(state->components.data);
    free(state->live.data);
    free(state->committed.data);
    cv_blob_free(&state->blob);
    pthread_mutex_destroy(&state->lock);
    cv_arena_free(&state->arena);
    free(state);
}

static covey_status add_value(covey_state *state, const char *name, cv_live_value value,
                              size_t bytes)
{
    if (state->synced)
        return cv_fail(COVEY_ERR_ARGUMENT, "\"%s\" is registered after the state's first sync",
                       name);
    if (!value.data && bytes != CV_ITEM_GROWS)
        return cv_fail(COVEY_ERR_ARGUMENT, "\"%s\" is registered as NULL", name);
    for (size_t i = 0; i < state->committed.count; i++)
        if (strcmp(state->committed.data[i].name, name) == 0)
            return cv_fail(COVEY_ERR_ARGUMENT, "\"%s\" is registered twice", name);
    covey_item copy = {.name = cv_arena_copy(&state->arena, name),
                       .data = value.data ? cv_arena_allocate(&state->arena, bytes, 1)
                                          : &state->blob.bytes,
                       .bytes = bytes};
    if (!copy.name || !copy.data)
        return COVEY_ERR_MEMORY;
    CV_TRY(CV_RESERVE(state->live, state->live.count + 1));
    CV_TRY(CV_PUSH(state->committed, copy));
    return CV_PUSH(state->live, value);
}

covey_status covey_state_add_buffer(covey_state *state, const char *name, void *data, size_t bytes)
{
    return add_value(state, name, (cv_live_value){.data = data}, bytes);
}

covey_status covey_state_add_sampler(covey_state *state, const char *name, covey_sampler *sampler)
{
    return add_value(state, name, (cv_live_value){.data = sampler, .sampler = sampler},
                     sizeof *sampler);
}

covey_status cv_state_add_blob(covey_state *state, const char *name)
{
    return add_value(state, name, (cv_live_value){0}, CV_ITEM_GROWS);
}

covey_status cv_state_add_component(covey_state *state, const covey_group *group,
                                    const cv_component_kind *kind, uint64_t signature,
                                    covey_item buffer, cv_component *component)
{
    if (group != state->group)
        return cv_fail(COVEY_ERR_ARGUMENT, "\"%s\" belongs to another group than the state",
                       buffer.name);
    CV_TRY(CV_RESERVE(state->components, state->components.count + 1));
    CV_TRY(covey_state_add_buffer(state, buffer.name, buffer.data, buffer.bytes));
    const char *name = state->committed.data[state->committed.count - 1].name;
    *component = (cv_component){.kind = kind, .name = name, .signature = signature};
    return CV_PUSH(state->components, component);
}

int64_t covey_state_step(const covey_state *state)
{
    return state->step;
}

void cv_state_copy_live(covey_state *state)
{
    for (size_t i = 0; i < state->live.count; i++)
        if (state->live.data[i].data)
            memcpy(state->committed.data[i].data, state->live.data[i].data,
                   state->committed.data[i].bytes);
    cv_blob_commit(&state->blob);
}

void cv_state_restore_live(covey_state *state)
{
    for (size_t i = 0; i < state->live.count; i++)
        if (state->live.data[i].data)
            memcpy(state->live.data[i].data, state->committed.data[i].data,
                   state->committed.data[i].bytes);
}

covey_status cv_state_fill_blob(covey_state *state)
{
    pthread_mutex_lock(&state->lock);
    covey_status status = cv_blob_fill(&state->blob, state->step);
    pthread_mutex_unlock(&state->lock);
    return status;
}

void covey_state_rollback(covey_state *state)
{
    if (!state->synced)
        return;
    cv_state_restore_live(state);
    for (size_t i = 0; i < state->components.count; i++)
        state->components.data[i]->kind->rollback(state->components.data[i]);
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
