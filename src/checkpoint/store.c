/* The store and its background writer. */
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
    json_decref(store->waiting.items);
    json_decref(store->writing.items);
    free(store->waiting.data.data);
    free(store->writing.data.data);
    free(store);
}

static covey_status take_snapshot(cv_snapshot *snapshot, int64_t step, const covey_item *items,
                                  size_t count)
{
    snapshot->step = step;
    snapshot->data.count = 0;
    json_decref(snapshot->items);
    snapshot->items = json_array();
    for (size_t i = 0; i < count; i++) {
        json_t *entry =
            json_pack("{ss sI}", "name", items[i].name, "bytes", (json_int_t)items[i].bytes);
        if (json_array_append_new(snapshot->items, entry) != 0)
            return cv_fail(COVEY_ERR_ARGUMENT, "checkpoint item %zu needs a name in UTF-8", i);
        CV_TRY(cv_bytes_append(&snapshot->data, items[i].data, items[i].bytes));
    }
    return COVEY_OK;
}

covey_status covey_store_save(covey_store *store, int64_t step, const covey_item *items,
                              size_t count)
{
    if (step < 0)
        return cv_fail(COVEY_ERR_ARGUMENT, "a checkpoint's step cannot be negative");
    if (!store->has_writer)
        CV_TRY(cv_thread_start(write_snapshots, store, &store->writer));
    store->has_writer = true;
    pthread_mutex_lock(&store->lock);
    covey_status status = take_snapshot(&store->waiting, step, items, count);
    store->has_waiting = status == COVEY_OK;
    pthread_cond_broadcast(&store->changed);
    pthread_mutex_unlock(&store->lock);
    return status;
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

covey_status covey_store_load(covey_store *store, const covey_item *items, size_t count,
                              int64_t *step)
{
    cv_int64s steps = {0};
    int64_t found = -1;
    covey_status status = cv_checkpoint_list(store->folder, &steps);
    for (size_t i = 0; status == COVEY_OK && found < 0 && i < steps.count; i++) {
        status = cv_checkpoint_read(store->folder, steps.data[i], store->settings, items, count);
        if (status == COVEY_OK)
            found = steps.data[i];
        if (status != COVEY_ERR_INPUT)
            continue;
        cv_set_error("%s; %s", covey_last_error(),
                     i + 1 < steps.count ? "trying the checkpoint before it"
                                         : "no checkpoint is left, so the run starts over");
        warn(store);
        status = COVEY_OK;
    }
    free(steps.data);
    if (status == COVEY_OK)
        *step = found;
    return status;
}
