#include "rows/column.h"

#include "base/base.h"

#include <inttypes.h>

#define LOOK_AHEAD 8

covey_status cv_mail_reset(cv_mail *mail, int workers)
{
    if (mail->workers != workers) {
        cv_mail_free(mail);
        CV_TRY(CV_NEW(mail->requests_out, 4 * (size_t)workers));
        mail->workers = workers;
        mail->requests_in = mail->requests_out + workers;
        mail->replies_out = mail->requests_in + workers;
        mail->replies_in = mail->replies_out + workers;
    }
    for (int i = 0; i < 4 * workers; i++)
        mail->requests_out[i].count = 0;
    return COVEY_OK;
}

void cv_mail_free(cv_mail *mail)
{
    for (int i = 0; i < 4 * mail->workers; i++)
        free(mail->requests_out[i].data);
    free(mail->requests_out);
    *mail = (cv_mail){0};
}

void cv_pull_free(cv_pull *pull)
{
    cv_mail_free(&pull->mail);
    free(pull->tickets.slots);
    *pull = (cv_pull){0};
}

covey_status cv_row_cache_reset(cv_row_cache *cache, size_t count, size_t row_bytes)
{
    cv_row_cache_free(cache);
    CV_TRY(cv_idmap_reserve(&cache->slots, count));
    CV_TRY(CV_NEW(cache->filled, count));
    cache->rows = cv_allocate(count, row_bytes);
    return cache->rows ? COVEY_OK : COVEY_ERR_MEMORY;
}

void cv_row_cache_admit(cv_row_cache *cache, uint64_t key)
{
    cache->count += cv_idmap_insert(&cache->slots, key, (uint32_t)cache->count) == cache->count;
}

void cv_row_cache_free(cv_row_cache *cache)
{
    free(cache->slots.slots);
    free(cache->rows);
    free(cache->filled);
    *cache = (cv_row_cache){0};
}

static const char *cached_row(const cv_column *column, uint64_t key)
{
    const cv_row_cache *cache = column->cache;
    uint32_t slot = cache ? cv_idmap_find(&cache->slots, key) : CV_IDMAP_ABSENT;
    return slot != CV_IDMAP_ABSENT && cache->filled[slot] ? cache->rows + slot * column->row_bytes
                                                          : NULL;
}

/* A reply of rows whose lengths differ begins with where each starts, and the last ends. */
static size_t reply_start(const cv_column *column, const cv_bytes *reply, size_t row)
{
    return column->starts ? ((const uint64_t *)reply->data)[row] : row * column->row_bytes;
}

static void fill_cache(const cv_column *column, const cv_bytes *request, const cv_bytes *reply)
{
    cv_row_cache *cache = column->cache;
    for (size_t i = 0; i < request->count / sizeof(uint64_t); i++) {
        uint32_t slot = cv_idmap_find(&cache->slots, ((const uint64_t *)request->data)[i]);
        size_t start = reply_start(column, reply, i);
        size_t bytes = reply_start(column, reply, i + 1) - start;
        if (slot == CV_IDMAP_ABSENT || bytes > column->row_bytes)
            continue;
        memcpy(cache->rows + slot * column->row_bytes, reply->data + start, bytes);
        cache->filled[slot] = true;
    }
}

static size_t part_of(const cv_column *column, uint64_t key)
{
    return key & ((UINT64_C(1) << column->part_bits) - 1);
}

static const char *own_row(const cv_column *column, uint64_t key)
{
    size_t part = part_of(column, key);
    size_t row = key >> column->part_bits;
    return column->bases[part] +
           (column->starts ? column->starts[part][row] : row * column->row_bytes);
}

static size_t own_row_bytes(const cv_column *column, uint64_t key)
{
    return (size_t)(own_row(column, key + (UINT64_C(1) << column->part_bits)) -
                    own_row(column, key));
}

/* Points at the worker's own and cached rows, and asks for the others. Until the replies are in,
 * such a row's address is an odd number that holds its place in the request to its owner. */
static covey_status ask(cv_pull *pull, int rank, const cv_column *column, const cv_want *want,
                        size_t *asked)
{
    CV_TRY(cv_idmap_reserve(&pull->tickets, *asked + want->count));
    for (size_t i = 0; i < want->count; i++) {
        uint64_t soon = want->keys[CV_MIN(i + LOOK_AHEAD, want->count - 1)] & column->key_mask;
        cv_idmap_prefetch(&pull->tickets, soon);
        if (column->cache)
            cv_idmap_prefetch(&column->cache->slots, soon);
        uint64_t key = want->keys[i] & column->key_mask;
        int owner = column->owners[part_of(column, key)];
        want->rows[i] = owner == rank ? own_row(column, key) : cached_row(column, key);
        if (want->rows[i])
            continue;
        cv_bytes *request = &pull->mail.requests_out[owner];
        uint32_t fresh = (uint32_t)(request->count / sizeof key);
        uint32_t ticket = cv_idmap_insert(&pull->tickets, key, fresh);
        want->rows[i] = (const void *)(2 * (uintptr_t)ticket + 1);
        if (ticket == fresh) {
            CV_TRY(cv_bytes_append(request, &key, sizeof key));
            ++*asked;
        }
    }
    return COVEY_OK;
}

typedef struct answering {
    const cv_column *column;
    cv_mail *mail;
    size_t pieces; /* of each peer's request */
} answering;

static covey_status lay_out_reply(const cv_column *column, const cv_bytes *request, cv_bytes *reply)
{
    const uint64_t *keys = (const uint64_t *)request->data;
    size_t count = request->count / sizeof *keys;
    for (size_t i = 0; i < count; i++) {
        size_t part = part_of(column, keys[i]);
        if (part >= (size_t)column->parts || !column->bases[part] ||
            keys[i] >> column->part_bits >= column->sizes[part])
            return cv_fail(COVEY_ERR_RANGE,
                           "a worker asked for row %" PRIu64 " of part %zu, which is not here; do "
                           "all workers read the same data?",
                           keys[i] >> column->part_bits, part);
    }
    if (!column->starts || count == 0)
        return CV_RESIZE(*reply, count * column->row_bytes / (column->sends_bf16 ? 2 : 1));
    CV_TRY(CV_RESIZE(*reply, (count + 1) * sizeof(uint64_t)));
    uint64_t *starts = (uint64_t *)reply->data;
    starts[0] = reply->count;
    for (size_t i = 0; i < count; i++)
        starts[i + 1] = starts[i] + own_row_bytes(column, keys[i]);
    size_t bytes = starts[count];
    return CV_RESIZE(*reply, bytes);
}

static covey_status answer(void *context, size_t task, int thread)
{
    (void)thread;
    const answering *job = context;
    const cv_column *column = job->column;
    const cv_bytes *request = &job->mail->requests_in[task / job->pieces];
    const cv_bytes *reply = &job->mail->replies_out[task / job->pieces];
    const uint64_t *keys = (const uint64_t *)request->data;
    size_t count = request->count / sizeof *keys;
    size_t start = cv_share_start(count, task % job->pieces, job->pieces);
    size_t end = cv_share_start(count, task % job->pieces + 1, job->pieces);
    for (size_t i = start; i < end; i++) {
        const char *soon = own_row(column, keys[CV_MIN(i + LOOK_AHEAD, end - 1)]);
        for (size_t at = 0; at < CV_MIN(column->row_bytes, 512); at += 64)
            __builtin_prefetch((const void *)((uintptr_t)soon + at));
        const void *row = own_row(column, keys[i]);
        size_t at = reply_start(column, reply, i);
        if (column->sends_bf16)
            cv_bf16_narrow(row, column->row_bytes / sizeof(float),
                           (cv_bf16 *)(reply->data + at / 2));
        else
            memcpy(reply->data + at, row, reply_start(column, reply, i + 1) - at);
    }
    return COVEY_OK;
}

/* Into the buffers of the replies that have been sent. */
static covey_status widen_replies(cv_mail *mail)
{
    for (int peer = 0; peer < mail->workers; peer++) {
        cv_bytes narrow = mail->replies_in[peer];
        cv_bytes *wide = &mail->replies_out[peer];
        wide->count = 0;
        CV_TRY(CV_RESIZE(*wide, 2 * narrow.count));
        cv_bf16_widen((const cv_bf16 *)narrow.data, narrow.count / sizeof(cv_bf16),
                      (float *)wide->data);
        mail->replies_in[peer] = *wide;
        *wide = narrow;
    }
    return COVEY_OK;
}

static void point_at_replies(const cv_pull *pull, int rank, const cv_column *column,
                             const cv_want *want)
{
    for (size_t i = 0; i < want->count; i++) {
        int owner = column->owners[part_of(column, want->keys[i])];
        uintptr_t mark = (uintptr_t)want->rows[i];
        const cv_bytes *reply = &pull->mail.replies_in[owner];
        if (owner != rank && mark % 2)
            want->rows[i] = reply->data + reply_start(column, reply, mark / 2);
    }
}

covey_status cv_pull_rows(cv_pull *pull, covey_group *group, covey_status status,
                          const cv_column *column, const cv_want *wants, size_t want_count)
{
    if (covey_group_workers(group) == 1) {
        for (size_t w = 0; status == COVEY_OK && w < want_count; w++)
            for (size_t i = 0; i < wants[w].count; i++)
                wants[w].rows[i] = own_row(column, wants[w].keys[i] & column->key_mask);
        return status;
    }
    cv_mail *mail = &pull->mail;
    size_t asked = 0;
    CV_THEN(status, cv_mail_reset(mail, covey_group_workers(group)));
    cv_idmap_clear(&pull->tickets);
    for (size_t w = 0; w < want_count; w++)
        CV_THEN(status, ask(pull, covey_group_rank(group), column, &wants[w], &asked));
    CV_TRY(cv_group_exchange(group, status, mail->requests_out, mail->requests_in));

    for (int peer = 0; peer < covey_group_workers(group); peer++)
        CV_THEN(status, lay_out_reply(column, &mail->requests_in[peer], &mail->replies_out[peer]));
    answering job = {column, mail, (size_t)cv_group_threads(group)};
    CV_THEN(status, cv_pool_run(cv_group_pool(group),
                                (size_t)covey_group_workers(group) * job.pieces, answer, &job));
    CV_TRY(cv_group_exchange(group, status, mail->replies_out, mail->replies_in));
    if (column->sends_bf16)
        CV_TRY(widen_replies(mail));
    for (size_t w = 0; w < want_count; w++)
        point_at_replies(pull, covey_group_rank(group), column, &wants[w]);
    for (int peer = 0; column->cache && peer < covey_group_workers(group); peer++)
        fill_cache(column, &mail->requests_out[peer], &mail->replies_in[peer]);
    return COVEY_OK;
}
