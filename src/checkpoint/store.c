/* The store and its background writer. */
#include "checkpoint/store.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/pool.h"
#include "checkpoint/folder.h"

#include <inttypes.h>

struct covey_store {
    char folder[CV_PATH_MAX];
    covey_store_options options;
    json_t *settings;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    pthread_t writer;
    bool has_writer;
    bool closing;
    bool has_waiting;
    bool is_writing;
    cv_snapshot held; /* the caller's thread alone touches this one */
    cv_snapshot waiting;
    cv_snapshot writing;
    cv_failure outcome; /* of the latest write */
};

static void warn(const covey_store *store)
{
    if (store->options.warn)
        store->options.warn(store->options.context, covey_last_error());
}

static covey_status write_snapshot(covey_store *store)
{
    int64_t step = store->writing.step;
    covey_status status =
        cv_checkpoint_write(store->folder, store->settings, &store->writing, store->options.keep);
    if (status != COVEY_OK) {
        cv_set_error("the checkpoint of step %" PRId64 " was not saved: %s", step,
                     covey_last_error());
        warn(store);
    } else if (store->options.saved) {
        store->options.saved(store->options.context, step);
    }
    return status;
}

static void *write_snapshots(void *context)
{
    covey_store *store = context;
    pthread_mutex_lock(&store->lock);
    while (!store->closing) {
        if (!store->has_waiting) {
            pthread_cond_wait(&store->changed, &store->lock);
            continue;
        }
        cv_snapshot spare = store->writing;
        store->writing = store->waiting;
        store->waiting = spare;
        store->has_waiting = false;
        store->is_writing = true;
        pthread_mutex_unlock(&store->lock);
        covey_status status = write_snapshot(store);
        pthread_mutex_lock(&store->lock);
        store->is_writing = false;
        store->outcome.status = COVEY_OK;
        cv_failure_keep(&store->outcome, status);
        pthread_cond_broadcast(&store->changed);
    }
    pthread_mutex_unlock(&store->lock);
    return NULL;
}

static covey_status set_up(covey_store *store, const char *folder, const covey_store_options *given)
{
    covey_store_options *options = &store->options;
    *options = (covey_store_options)COVEY_STORE_OPTIONS_INIT;
    CV_TRY(cv_options_read(given, sizeof *options, options));
    if (options->keep < 1)
        return cv_fail(COVEY_ERR_ARGUMENT, "a store must keep at least 1 checkpoint");
    store->settings = json_object();
    for (size_t i = 0; i < options->setting_count; i++) {
        const covey_setting *setting = &options->settings[i];
        if (json_object_set_new(store->settings, setting->name, json_string(setting->value)) != 0)
            return cv_fail(COVEY_ERR_ARGUMENT, "setting %zu needs a name and a value in UTF-8", i);
    }
    return cv_path(store->folder, "%s", folder);
}

covey_status covey_store_open(const char *folder, const covey_store_options *options,
                              covey_store **result)
{
    covey_store *store;
    CV_TRY(CV_NEW(store, 1));
    pthread_mutex_init(&store->lock, NULL);
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&store->changed, &attributes);
    pthread_condattr_destroy(&attributes);
    covey_status status = set_up(store, folder, options);
    if (status == COVEY_OK)
        *result = store;
    else
        covey_store_close(store);
    return status;
}

static void free_snapshot(cv_snapshot *snapshot)
{
    json_decref(snapshot->items);
    json_decref(snapshot->pieces);
    free(snapshot->data.data);
}

void covey_store_close(covey_store *store)
{
    if (!store)
        return;
    pthread_mutex_lock(&store->lock);
    store->closing = true;
    pthread_cond_broadcast(&store->changed);
    pthread_mutex_unlock(&store->lock);
    if (store->has_writer)
        pthread_join(store->writer, NULL);
    pthread_cond_destroy(&store->changed);
    pthread_mutex_destroy(&store->lock);
    json_decref(store->settings);
    free_snapshot(&store->held);
    free_snapshot(&store->waiting);
    free_snapshot(&store->writing);
    free(store);
}

const char *cv_store_folder(const covey_store *store)
{
    return store->folder;
}

covey_status cv_store_hold(covey_store *store, int64_t step, const covey_item *items, size_t count)
{
    cv_snapshot *snapshot = &store->held;
    if (step < 0)
        return cv_fail(COVEY_ERR_ARGUMENT, "a checkpoint's step cannot be negative");
    snapshot->step = step;
    snapshot->data.count = 0;
    json_decref(snapshot->items);
    snapshot->items = json_array();
    for (size_t i = 0; i < count; i++) {
        covey_item item = items[i];
        if (item.bytes == CV_ITEM_GROWS) {
            const cv_bytes *growing = item.data;
            item = (covey_item){item.name, growing->data, growing->count};
        }
        json_t *entry = json_pack("{ss sI}", "name", item.name, "bytes", (json_int_t)item.bytes);
        if (json_array_append_new(snapshot->items, entry) != 0)
            return cv_fail(COVEY_ERR_ARGUMENT, "checkpoint item %zu needs a name in UTF-8", i);
        CV_TRY(cv_bytes_append(&snapshot->data, item.data, item.bytes));
    }
    return COVEY_OK;
}

covey_status cv_store_release(covey_store *store, json_t *pieces)
{
    json_decref(store->held.pieces);
    store->held.pieces = pieces;
    if (!store->has_writer)
        CV_TRY(cv_thread_start(write_snapshots, store, &store->writer));
    store->has_writer = true;
    pthread_mutex_lock(&store->lock);
    cv_snapshot spare = store->waiting;
    store->waiting = store->held;
    store->held = spare;
    store->has_waiting = true;
    pthread_cond_broadcast(&store->changed);
    pthread_mutex_unlock(&store->lock);
    return COVEY_OK;
}

covey_status covey_store_save(covey_store *store, int64_t step, const covey_item *items,
                              size_t count)
{
    CV_TRY(cv_store_hold(store, step, items, count));
    return cv_store_release(store, NULL);
}

covey_status covey_store_wait(covey_store *store, double seconds)
{
    double end = cv_now() + (seconds > 0 ? CV_MIN(seconds, 1e9) : 0);
    struct timespec deadline = {.tv_sec = (time_t)end};
    deadline.tv_nsec = (long)((end - (double)deadline.tv_sec) * 1e9);
    pthread_mutex_lock(&store->lock);
    int expired = 0;
    while ((store->has_waiting || store->is_writing) && !expired)
        expired = pthread_cond_timedwait(&store->changed, &store->lock, &deadline);
    covey_status status =
        store->has_waiting || store->is_writing
            ? cv_fail(COVEY_ERR_IO, "%s: a checkpoint took over %g seconds to write", store->folder,
                      seconds)
            : cv_failure_raise(&store->outcome);
    pthread_mutex_unlock(&store->lock);
    return status;
}

void cv_store_pass_over(const covey_store *store, int64_t step)
{
    cv_failure reason = {0};
    cv_int64s steps = {0};
    cv_failure_keep(&reason, COVEY_ERR_INPUT);
    bool has_older = cv_checkpoint_list(store->folder, &steps) == COVEY_OK && steps.count &&
                     steps.data[steps.count - 1] < step;
    free(steps.data);
    cv_set_error("%s; %s", reason.text,
                 has_older ? "trying the checkpoint before it"
                           : "no checkpoint is left, so the run starts over");
    warn(store);
}

covey_status cv_store_load(covey_store *store, const covey_item *items, size_t count,
                           int64_t before, int64_t *step, json_t **pieces)
{
    cv_int64s steps = {0};
    int64_t found = -1;
    *pieces = NULL;
    covey_status status = cv_checkpoint_list(store->folder, &steps);
    for (size_t i = 0; status == COVEY_OK && found < 0 && i < steps.count; i++) {
        if (steps.data[i] >= before)
            continue;
        status =
            cv_checkpoint_read(store->folder, steps.data[i], store->settings, items, count, pieces);
        if (status == COVEY_OK)
            found = steps.data[i];
        if (status != COVEY_ERR_INPUT)
            continue;
        cv_store_pass_over(store, steps.data[i]);
        status = COVEY_OK;
    }
    free(steps.data);
    if (status == COVEY_OK)
        *step = found;
    return status;
}

covey_status covey_store_load(covey_store *store, const covey_item *items, size_t count,
                              int64_t *step)
{
    json_t *pieces;
    covey_status status = cv_store_load(store, items, count, INT64_MAX, step, &pieces);
    json_decref(pieces);
    return status;
}
