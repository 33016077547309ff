#include "elastic/blob.h"

#include "checkpoint/checkpoint.h"

#include <assert.h>

#define LARGE_BYTES ((size_t)1 << 20)
#define BLOCK_BYTES ((size_t)16 << 10)

bool cv_blob_is_large(const cv_blob *blob)
{
    size_t bytes = blob->is_missing ? blob->latest.bytes : blob->bytes.count;
    return blob->source.fill && bytes >= LARGE_BYTES;
}

static void let_go(const cv_blob *blob)
{
    if (blob->source.let_go && blob->bytes.data)
        blob->source.let_go();
}

void cv_blob_free(cv_blob *blob)
{
    let_go(blob);
    free(blob->bytes.data);
    free(blob->spare.data);
}

static bool is_writable(cv_blob *blob, double seconds)
{
    return !blob->store || cv_store_gives_back(blob->store, blob->bytes.data, seconds);
}

/* The spare, which may be empty, takes the place of the bytes. */
static void replace(cv_blob *blob)
{
    let_go(blob);
    if (blob->store)
        cv_store_free_borrowed(blob->store, blob->bytes.data);
    else
        free(blob->bytes.data);
    blob->bytes = blob->spare;
    blob->spare = (cv_bytes){0};
}

static void drop_spare(cv_blob *blob)
{
    free(blob->spare.data);
    blob->spare = (cv_bytes){0};
}

/* If the store still has the bytes, the commit goes into new room. That takes no memory until it is
 * written, and the old bytes are freed as soon as the store gives them back. */
covey_status cv_blob_prepare(cv_blob *blob, double seconds)
{
    if (!blob->source.fill)
        return COVEY_OK;
    drop_spare(blob);
    if (blob->next.is_deferred)
        return COVEY_OK;
    if (is_writable(blob, seconds) && blob->next.bytes < blob->bytes.capacity)
        return COVEY_OK;
    return CV_RESERVE(blob->spare, blob->next.bytes);
}

void cv_blob_commit(cv_blob *blob)
{
    if (!blob->source.fill) {
        cv_bytes committed = blob->spare;
        blob->spare = blob->bytes;
        blob->bytes = committed;
        return;
    }
    if (blob->spare.data || blob->next.is_deferred || !is_writable(blob, 0))
        replace(blob);
    blob->latest = blob->next;
    blob->bytes.count = 0;
    blob->is_missing = true;
}

covey_status cv_blob_fill(cv_blob *blob, int64_t step)
{
    if (!blob->is_missing)
        return COVEY_OK;
    bool is_filled = false;
    CV_TRY(CV_RESERVE(blob->bytes, blob->latest.bytes));
    blob->source.fill(blob->latest.number, blob->bytes.data, blob->bytes.capacity, &is_filled);
    if (!is_filled && blob->latest.is_deferred)
        return cv_fail(COVEY_ERR_RESTART,
                       "the parameters have changed since commit %" PRId64
                       ", and the state keeps no copy of them; commit right after the optimiser's "
                       "step, with no collective call between average() and the commit",
                       step);
    if (!is_filled)
        return cv_fail(COVEY_ERR_RESTART, "the values of commit %" PRId64 " could not be copied",
                       step);
    blob->bytes.count = blob->latest.bytes;
    blob->is_missing = false;
    return COVEY_OK;
}

covey_status cv_blob_set(cv_blob *blob, const void *data, size_t bytes)
{
    drop_spare(blob);
    CV_TRY(cv_bytes_append(&blob->spare, data, bytes));
    replace(blob);
    blob->is_missing = false;
    return COVEY_OK;
}

/* It overwrites the bytes directly, since there is no commit yet that a loss could spoil. */
covey_status cv_blob_share_first(cv_blob *blob, covey_group *group, int root)
{
    cv_bytes *bytes = &blob->bytes;
    assert(!blob->is_missing);
    size_t count = bytes->count;
    uint32_t flags = 0;
    CV_TRY(covey_group_broadcast(group, root, sizeof count, &count));
    CV_TRY(CV_RESIZE(*bytes, count));
    CV_TRY(covey_group_broadcast(group, root, count, bytes->data));
    return covey_group_agree(group, &flags);
}

static size_t block_bytes(size_t total, size_t block)
{
    return CV_MIN(total - block * BLOCK_BYTES, BLOCK_BYTES);
}

/* Sets marks[b] to 1 if any worker's block b differs from that of worker 0, who has `total` bytes,
 * and else to 0. */
static covey_status mark_differences(const cv_bytes *mine, covey_group *group, size_t total,
                                     cv_int64s marks)
{
    for (size_t b = 0; covey_group_rank(group) == 0 && b < marks.count; b++)
        marks.data[b] = (int64_t)cv_hash(mine->data + b * BLOCK_BYTES, block_bytes(total, b));
    CV_TRY(covey_group_broadcast(group, 0, marks.count * sizeof *marks.data, marks.data));
    for (size_t b = 0; b < marks.count; b++) {
        size_t at = b * BLOCK_BYTES;
        size_t bytes = block_bytes(total, b);
        marks.data[b] =
            covey_group_rank(group) != 0 &&
            (at + bytes > mine->count || marks.data[b] != (int64_t)cv_hash(mine->data + at, bytes));
    }
    return covey_group_allreduce(group, COVEY_MAX, COVEY_INT64, marks.count, marks.data);
}

/* Gives every worker worker 0's marked blocks, end to end. */
static covey_status fetch_marked(const cv_blob *blob, covey_group *group, size_t total,
                                 cv_int64s marks, cv_bytes *patch)
{
    size_t size = 0;
    for (size_t b = 0; b < marks.count; b++)
        size += marks.data[b] ? block_bytes(total, b) : 0;
    CV_TRY(CV_RESERVE(*patch, size));
    for (size_t b = 0; covey_group_rank(group) == 0 && b < marks.count; b++)
        if (marks.data[b])
            CV_TRY(
                cv_bytes_append(patch, blob->bytes.data + b * BLOCK_BYTES, block_bytes(total, b)));
    patch->count = size;
    return covey_group_broadcast(group, 0, size, patch->data);
}

static covey_status apply_marked(cv_blob *blob, size_t total, cv_int64s marks, cv_bytes patch)
{
    if (total >= blob->bytes.capacity || !is_writable(blob, 0)) {
        drop_spare(blob);
        CV_TRY(CV_RESERVE(blob->spare, total));
        CV_TRY(cv_bytes_append(&blob->spare, blob->bytes.data, CV_MIN(blob->bytes.count, total)));
        replace(blob);
    }
    blob->bytes.count = total;
    for (size_t b = 0, at = 0; at < patch.count; b++) {
        size_t bytes = marks.data[b] ? block_bytes(total, b) : 0;
        memcpy(blob->bytes.data + b * BLOCK_BYTES, patch.data + at, bytes);
        at += bytes;
    }
    return COVEY_OK;
}

/* Workers mostly hold the same bytes, so only the blocks that differ travel. They are applied
 * after an agreement, so that a loss leaves no worker with a mixture. */
covey_status cv_blob_share(cv_blob *blob, covey_group *group, pthread_mutex_t *lock)
{
    assert(!blob->is_missing);
    size_t total = blob->bytes.count;
    CV_TRY(covey_group_broadcast(group, 0, sizeof total, &total));
    cv_int64s marks = {0};
    cv_bytes patch = {0};
    uint32_t flags = 0;
    covey_status status = CV_RESIZE(marks, (total + BLOCK_BYTES - 1) / BLOCK_BYTES);
    if (total && covey_group_workers(group) > 1) {
        CV_THEN(status, mark_differences(&blob->bytes, group, total, marks));
        CV_THEN(status, fetch_marked(blob, group, total, marks, &patch));
    }
    CV_THEN(status, covey_group_agree(group, &flags));
    if (status == COVEY_OK && covey_group_rank(group) != 0) {
        pthread_mutex_lock(lock);
        status = apply_marked(blob, total, marks, patch);
        pthread_mutex_unlock(lock);
    }
    free(marks.data);
    free(patch.data);
    return status;
}
