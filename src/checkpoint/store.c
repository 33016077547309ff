/* The store and its background writer. */
#include "checkpoint/store.h"

#include "checkpoint/folder.h"

#include <assert.h>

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
    cv_note(store->options.warn, store->options.context, "%s", covey_last_error());
}

void cv_store_warn_unsaved(const covey_store *store, int64_t step)
{
    cv_set_error("the checkpoint of step %" PRId64 " was not saved: %s", step, covey_last_error());
    warn(store);
}

static void end_loan(cv_snapshot *snapshot)
{
    if (snapshot->owns_borrowed)
        free((void *)snapshot->borrowed.data);
    snapshot->borrowed = (cv_mapping){0};
    snapshot->owns_borrowed = false;
}

static void give_back(void *context)
{
    covey_store *store = context;
    pthread_mutex_lock(&store->lock);
    end_loan(&store->writing);
    pthread_cond_broadcast(&store->changed);
    pthread_mutex_unlock(&store->lock);
}

static covey_status write_snapshot(covey_store *store)
{
    int64_t step = store->writing.step;
    covey_status status = cv_checkpoint_write(store->folder, store->settings, &store->writing,
                                              store->options.keep, give_back, store);
    give_back(store);
    if (status != COVEY_OK)
        cv_store_warn_unsaved(store, step);
    else if (store->options.saved && store->writing.job != CV_WRITE_DATA)
        store->options.saved(store->options.context, step);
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
        /* A manifest needs the checksum of its data, which the job before it has written. */
        store->writing.checksum =
            store->writing.job == CV_WRITE_MANIFEST ? spare.checksum : (cv_hex){0};
        store->has_waiting = false;
        store->is_writing = true;
        pthread_mutex_unlock(&store->lock);
        covey_status status = write_snapshot(store);
        pthread_mutex_lock(&store->lock);
        store->is_writing = false;
        store->outcome = cv_failure_of(status);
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
    end_loan(snapshot);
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

static covey_status add_item(cv_snapshot *snapshot, const covey_item *items, size_t index,
                             bool borrows)
{
    covey_item item = items[index];
    if (item.bytes == CV_ITEM_GROWS) {
        const cv_bytes *growing = item.data;
        item = (covey_item){.name = item.name, .data = growing->data, .bytes = growing->count};
    }
    json_t *listed = json_pack("{ss sI}", "name", item.name, "bytes", (json_int_t)item.bytes);
    if (json_array_append_new(snapshot->items, listed) != 0)
        return cv_fail(COVEY_ERR_ARGUMENT, "checkpoint item %zu needs a name in UTF-8", index);
    if (!borrows)
        return cv_bytes_append(&snapshot->data, item.data, item.bytes);
    assert(!snapshot->borrowed.data);
    snapshot->borrowed = (cv_mapping){.data = item.data, .bytes = item.bytes};
    return COVEY_OK;
}

covey_status cv_store_hold(covey_store *store, int64_t step, const covey_item *items, size_t count,
                           bool borrows)
{
    cv_snapshot *snapshot = &store->held;
    if (step < 0)
        return cv_fail(COVEY_ERR_ARGUMENT, "a checkpoint's step cannot be negative");
    end_loan(snapshot);
    snapshot->job = CV_WRITE_ALL;
    snapshot->step = step;
    snapshot->data.count = 0;
    json_decref(snapshot->items);
    snapshot->items = json_array();
    size_t borrowed = count;
    for (size_t i = 0; i < count; i++) {
        if (borrows && items[i].bytes == CV_ITEM_GROWS)
            borrowed = i;
        else
            CV_TRY(add_item(snapshot, items, i, false));
    }
    return borrowed < count ? add_item(snapshot, items, borrowed, true) : COVEY_OK;
}

covey_status cv_store_release_data(covey_store *store)
{
    int64_t step = store->held.step;
    json_t *list = json_deep_copy(store->held.items);
    store->held.job = CV_WRITE_DATA;
    covey_status status = cv_store_release(store, NULL);
    json_decref(store->held.items);
    store->held.items = list;
    store->held.job = CV_WRITE_MANIFEST;
    store->held.step = step;
    return status;
}

covey_status cv_store_release(covey_store *store, json_t *pieces)
{
    json_decref(store->held.pieces);
    store->held.pieces = pieces;
    if (!store->has_writer)
        CV_TRY(cv_thread_start(write_snapshots, store, &store->writer));
    store->has_writer = true;
    pthread_mutex_lock(&store->lock);
    if (store->held.job == CV_WRITE_MANIFEST && store->has_waiting) {
        /* Its data has not been begun, so one job does both. */
        store->waiting.job = CV_WRITE_ALL;
        store->waiting.pieces = pieces;
        store->held.pieces = NULL;
    } else {
        cv_snapshot spare = store->waiting;
        store->waiting = store->held;
        store->held = spare;
        end_loan(&store->held);
    }
    store->has_waiting = true;
    pthread_cond_broadcast(&store->changed);
    pthread_mutex_unlock(&store->lock);
    return COVEY_OK;
}

covey_status cv_store_release_if_missing(covey_store *store)
{
    store->held.job = CV_WRITE_IF_MISSING;
    return cv_store_release(store, NULL);
}

static struct timespec deadline_after(double seconds)
{
    return cv_timespec_of(cv_now() + (seconds > 0 ? CV_MIN(seconds, 1e9) : 0));
}

static cv_snapshot *borrower_of(covey_store *store, const void *bytes)
{
    if (bytes && store->waiting.borrowed.data == bytes)
        return &store->waiting;
    return bytes && store->writing.borrowed.data == bytes ? &store->writing : NULL;
}

bool cv_store_gives_back(covey_store *store, const void *bytes, double seconds)
{
    struct timespec deadline = deadline_after(seconds);
    pthread_mutex_lock(&store->lock);
    int expired = 0;
    while (borrower_of(store, bytes) && !expired)
        expired = pthread_cond_timedwait(&store->changed, &store->lock, &deadline);
    bool is_back = !borrower_of(store, bytes);
    pthread_mutex_unlock(&store->lock);
    return is_back;
}

void cv_store_free_borrowed(covey_store *store, void *bytes)
{
    pthread_mutex_lock(&store->lock);
    cv_snapshot *borrower = borrower_of(store, bytes);
    if (borrower)
        borrower->owns_borrowed = true;
    else
        free(bytes);
    pthread_mutex_unlock(&store->lock);
}

bool cv_store_is_busy(covey_store *store)
{
    pthread_mutex_lock(&store->lock);
    bool is_busy = store->has_waiting || store->is_writing;
    pthread_mutex_unlock(&store->lock);
    return is_busy;
}

covey_status covey_store_save(covey_store *store, int64_t step, const covey_item *items,
                              size_t count)
{
    CV_TRY(cv_store_hold(store, step, items, count, false));
    return cv_store_release(store, NULL);
}

covey_status covey_store_wait(covey_store *store, double seconds)
{
    struct timespec deadline = deadline_after(seconds);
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
    cv_failure reason = cv_failure_of(COVEY_ERR_INPUT);
    cv_int64s steps = {0};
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
