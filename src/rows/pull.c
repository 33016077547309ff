/* The owners gather the rows that they are asked for. An asker either copies each to all its places
 * as the chunks arrive, or keeps the whole answers and points into them. */
#include "rows/pull.h"

#include "rows/copy.h"
#include "rows/exchanger.h"

#include <inttypes.h>

#define BLOCK_KEYS 1024
#define KEYS_AHEAD 32

static size_t part_of(const cv_column *column, uint64_t key)
{
    return key & ((UINT64_C(1) << column->part_bits) - 1);
}

static const char *own_row(const cv_column *column, uint64_t key)
{
    size_t part = part_of(column, key);
    size_t row = key >> column->part_bits;
    return column->bases[part] + (column->starts ? column->starts[part][row]
                                                 : row * (column->row_bytes + column->gap_bytes));
}

static size_t own_row_bytes(const cv_column *column, uint64_t key)
{
    if (!column->starts)
        return column->row_bytes;
    const uint64_t *start = column->starts[part_of(column, key)] + (key >> column->part_bits);
    return start[1] - start[0];
}

/* Returns the row of keys[index], and prefetches a later one. */
static inline const void *read_row(const cv_column *column, const int64_t *keys, size_t index,
                                   size_t count)
{
    uint64_t soon = (uint64_t)keys[CV_MIN(index + CV_ROWS_AHEAD, count - 1)];
    cv_row_prefetch(own_row(column, soon), column->row_bytes);
    const char *row = own_row(column, (uint64_t)keys[index]);
    return column->redirect ? column->redirect(column->context, row) : row;
}

/* A copy of a shard in which the compiler can see that it has one part and rows of equal length.
 * Without that, a pull is up to a sixth slower. */
#define AS_SHARD(column)                                                                           \
    ((cv_column){.bases = &(const char *){(column)->bases[0]},                                     \
                 .row_bytes = (column)->row_bytes,                                                 \
                 .gap_bytes = (column)->gap_bytes,                                                 \
                 .redirect = (column)->redirect,                                                   \
                 .context = (column)->context})

typedef struct pull {
    cv_router *router;
    const cv_column *column;
    char *rows; /* for copies */
    bool bypasses_cache;
} pull;

/* Packs some of the rows that `peer` has asked for, end to end. */
static inline __attribute__((always_inline)) void
gather(const cv_router *router, cv_column column, int peer, size_t first, size_t count, char *to)
{
    const int64_t *keys = cv_router_asked(router, peer);
    size_t asked = router->receive_counts[peer];
    for (size_t i = first; i < first + count; i++) {
        const void *row = read_row(&column, keys, i, asked);
        size_t bytes = own_row_bytes(&column, (uint64_t)keys[i]);
        if (column.sends_bf16)
            cv_bf16_narrow(row, bytes / sizeof(float), (cv_bf16 *)to);
        else
            memcpy(to, row, bytes);
        to += column.sends_bf16 ? bytes / 2 : bytes;
    }
}

static void pack(void *context, int peer, size_t first, size_t count, char *chunk)
{
    const pull *self = context;
    gather(self->router, AS_SHARD(self->column), peer, first, count, chunk);
}

static void copy_own(void *context, int peer, size_t first, size_t count, char *chunk)
{
    (void)chunk;
    const pull *self = context;
    const cv_column column = AS_SHARD(self->column);
    const cv_id_list *request = &self->router->requests[peer];
    for (size_t i = first; i < first + count; i++)
        cv_row_copy(self->rows + request->places.data[i] * column.row_bytes,
                    read_row(&column, request->ids.data, i, request->ids.count), column.row_bytes,
                    self->bypasses_cache);
    cv_rows_fence();
}

static void copy_arrived(void *context, int peer, size_t first, size_t count, char *chunk)
{
    const pull *self = context;
    const uint32_t *places = self->router->requests[peer].places.data + first;
    const uint32_t *next = self->router->next.data;
    size_t row_bytes = self->column->row_bytes;
    for (size_t i = 0; i < count; i++)
        for (uint32_t place = places[i]; place != CV_NO_PLACE; place = next[place])
            cv_row_copy(self->rows + place * row_bytes, chunk + i * row_bytes, row_bytes,
                        self->bypasses_cache);
    cv_rows_fence();
}

covey_status cv_pull_copies(covey_exchanger *exchanger, covey_status status,
                            const covey_row_partition *partition, const cv_column *shard,
                            covey_ids ids, void *rows)
{
    cv_router *router = &exchanger->router;
    bool owns_rows = covey_row_partition_size(partition, covey_group_rank(exchanger->group)) > 0;
    CV_THEN(status, cv_check_pull(shard->row_bytes, !owns_rows || shard->bases[0], ids, rows));
    CV_TRY(cv_exchanger_route(exchanger, status, partition, ids, CV_ROUTE_PULL, shard->row_bytes));
    pull self = {.router = router,
                 .column = shard,
                 .rows = rows,
                 .bypasses_cache = cv_rows_bypass_cache(rows, ids.count, shard->row_bytes)};
    /* The rows go back the way that the ids came. */
    cv_row_stream stream = {.row_bytes = shard->row_bytes,
                            .send_counts = router->receive_counts,
                            .receive_counts = router->send_counts,
                            .context = &self,
                            .pack = pack,
                            .keep = copy_own,
                            .unpack = copy_arrived};
    return cv_router_stream(router, &stream);
}

covey_status covey_pull(covey_exchanger *exchanger, const covey_row_partition *partition,
                        const void *shard, size_t row_bytes, covey_ids ids, void *rows)
{
    cv_column column = {.bases = &(const char *){shard}, .row_bytes = row_bytes};
    return cv_pull_copies(exchanger, COVEY_OK, partition, &column, ids, rows);
}

/* An answer with rows whose lengths differ begins with where each starts, and the last ends. */
static size_t answer_start(const cv_column *column, const cv_bytes *answer, size_t row)
{
    return column->starts ? ((const uint64_t *)answer->data)[row] : row * column->row_bytes;
}

static void fill_cache(const cv_column *column, const cv_int64s *keys, const cv_bytes *answer)
{
    for (size_t i = 0; i < keys->count; i++) {
        uint64_t soon = (uint64_t)keys->data[CV_MIN(i + KEYS_AHEAD, keys->count - 1)];
        size_t start = answer_start(column, answer, i);
        cv_idmap_prefetch(&column->cache->slots, soon);
        cv_row_cache_fill(column->cache, (uint64_t)keys->data[i], answer->data + start,
                          answer_start(column, answer, i + 1) - start);
    }
}

/* Points at the worker's own rows among the `BLOCK_KEYS` from `first` on, and lists the places of
 * the others. Which a key is cannot be predicted, so they are sorted without a branch. */
static size_t point_at_own(const cv_column *column, int rank, const cv_want *want, size_t first,
                           size_t *remote)
{
    size_t own[BLOCK_KEYS];
    size_t own_count = 0;
    size_t remote_count = 0;
    for (size_t i = first; i < CV_MIN(first + BLOCK_KEYS, want->count); i++) {
        bool is_own = column->owners[part_of(column, want->keys[i])] == rank;
        own[own_count] = remote[remote_count] = i;
        own_count += is_own;
        remote_count += !is_own;
    }
    for (size_t i = 0; column->cache && i < CV_MIN(remote_count, KEYS_AHEAD); i++)
        cv_idmap_prefetch(&column->cache->slots, want->keys[remote[i]] & column->key_mask);
    for (size_t i = 0; i < own_count; i++)
        want->rows[own[i]] = own_row(column, want->keys[own[i]] & column->key_mask);
    return remote_count;
}

/* Points at the worker's own and cached rows. The others are left NULL, and are asked for. */
static covey_status ask(cv_router *router, const cv_pull *job)
{
    const cv_column *column = &job->column;
    size_t asked = 0;
    for (const cv_want *want = job->wants; want < job->wants + job->want_count; want++) {
        for (size_t first = 0; first < want->count; first += BLOCK_KEYS) {
            size_t remote[BLOCK_KEYS];
            size_t count = point_at_own(column, router->rank, want, first, remote);
            for (const size_t *place = remote; place < remote + count; place++) {
                uint64_t key = want->keys[*place] & column->key_mask;
                if (column->cache && place + KEYS_AHEAD < remote + count)
                    cv_idmap_prefetch(&column->cache->slots,
                                      want->keys[place[KEYS_AHEAD]] & column->key_mask);
                want->rows[*place] = column->cache ? cv_row_cache_find(column->cache, key) : NULL;
                if (!want->rows[*place])
                    CV_TRY(cv_router_add(router, column->owners[part_of(column, key)], (int64_t)key,
                                         asked++));
            }
        }
    }
    if (asked > CV_NO_PLACE)
        return cv_fail(COVEY_ERR_RANGE, "a worker wants %zu rows at once; use smaller slices",
                       asked);
    for (int owner = 0; owner < router->workers; owner++)
        CV_TRY(cv_router_merge_repeats(router, &router->requests[owner], asked));
    return COVEY_OK;
}

static covey_status lay_out_answer(cv_router *router, const cv_column *column, int peer)
{
    const uint64_t *keys = (const uint64_t *)cv_router_asked(router, peer);
    size_t count = router->receive_counts[peer];
    cv_bytes *answer = &router->answers_out[peer];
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
        return CV_RESIZE(*answer, count * column->row_bytes / (column->sends_bf16 ? 2 : 1));
    CV_TRY(CV_RESIZE(*answer, (count + 1) * sizeof(uint64_t)));
    uint64_t *starts = (uint64_t *)answer->data;
    starts[0] = answer->count;
    for (size_t i = 0; i < count; i++)
        starts[i + 1] = starts[i] + own_row_bytes(column, keys[i]);
    size_t bytes = starts[count];
    return CV_RESIZE(*answer, bytes);
}

/* Each peer's answer has a task for each thread. */
static covey_status write_answer(void *context, size_t task, int thread)
{
    (void)thread;
    const pull *self = context;
    size_t threads = (size_t)cv_group_threads(self->router->group);
    int peer = (int)(task / threads);
    const cv_bytes *answer = &self->router->answers_out[peer];
    size_t first = cv_share_start(self->router->receive_counts[peer], task % threads, threads);
    size_t end = cv_share_start(self->router->receive_counts[peer], task % threads + 1, threads);
    if (end > first)
        gather(self->router, *self->column, peer, first, end - first,
               answer->data +
                   answer_start(self->column, answer, first) / (self->column->sends_bf16 ? 2 : 1));
    return COVEY_OK;
}

/* The floats go into the buffer of the answer that was sent, and the two then change places. */
static covey_status widen_answer(cv_router *router, int peer)
{
    cv_bytes narrow = router->answers_in[peer];
    cv_bytes *wide = &router->answers_out[peer];
    wide->count = 0;
    CV_TRY(CV_RESIZE(*wide, 2 * narrow.count));
    cv_bf16_widen((const cv_bf16 *)narrow.data, narrow.count / sizeof(cv_bf16),
                  (float *)wide->data);
    router->answers_in[peer] = *wide;
    *wide = narrow;
    return COVEY_OK;
}

static covey_status answer(cv_router *router, const cv_column *column)
{
    pull self = {.router = router, .column = column};
    size_t tasks = (size_t)router->workers * (size_t)cv_group_threads(router->group);
    for (int peer = 0; peer < router->workers; peer++)
        CV_TRY(lay_out_answer(router, column, peer));
    return cv_pool_run(cv_group_pool(router->group), tasks, write_answer, &self);
}

static covey_status read_answers(cv_router *router, const cv_pull *job)
{
    const cv_column *column = &job->column;
    const uint32_t *slot = router->slots.data;
    for (int peer = 0; column->sends_bf16 && peer < router->workers; peer++)
        CV_TRY(widen_answer(router, peer));
    for (const cv_want *want = job->wants; want < job->wants + job->want_count; want++) {
        for (size_t i = 0; i < want->count; i++) {
            if (want->rows[i])
                continue;
            const cv_bytes *arrived =
                &router->answers_in[column->owners[part_of(column, want->keys[i])]];
            want->rows[i] = arrived->data + answer_start(column, arrived, *slot++);
        }
    }
    for (int peer = 0; column->cache && peer < router->workers; peer++)
        fill_cache(column, &router->requests[peer].ids, &router->answers_in[peer]);
    return COVEY_OK;
}

static void point_alone(const cv_pull *job)
{
    const cv_column *column = &job->column;
    for (const cv_want *want = job->wants; want < job->wants + job->want_count; want++)
        for (size_t i = 0; i < want->count; i++)
            want->rows[i] = own_row(column, want->keys[i] & column->key_mask);
}

covey_status cv_pull_together(cv_router *routers, covey_group *group, covey_status status,
                              const cv_pull *pulls, size_t count)
{
    if (covey_group_workers(group) == 1) {
        for (size_t i = 0; status == COVEY_OK && i < count; i++)
            point_alone(&pulls[i]);
        return status;
    }
    for (size_t i = 0; status == COVEY_OK && i < count; i++) {
        status = cv_router_begin(&routers[i], group, status);
        CV_THEN(status, ask(&routers[i], &pulls[i]));
    }
    CV_TRY(cv_routers_send(group, status, 0, routers, count));
    for (size_t i = 0; i < count; i++)
        CV_THEN(status, answer(&routers[i], &pulls[i].column));
    CV_TRY(cv_routers_answer(group, status, routers, count));
    for (size_t i = 0; i < count; i++)
        CV_TRY(read_answers(&routers[i], &pulls[i]));
    return COVEY_OK;
}

covey_status cv_pull_rows(cv_router *router, covey_group *group, covey_status status,
                          const cv_column *column, const cv_want *wants, size_t want_count)
{
    cv_pull job = {.column = *column, .wants = wants, .want_count = want_count};
    return cv_pull_together(router, group, status, &job, 1);
}
