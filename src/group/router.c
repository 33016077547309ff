#include "group/router.h"

#include "control/control.h"
#include "group/collectives.h"
#include "group/internal.h"
#include "group/offers.h"
#include "group/transfer.h"

#include <assert.h>

#define LOOK_AHEAD 16
/* What a stream sends in one round, and the least that it sends to one peer. */
#define ROUND_BYTES ((size_t)512 << 10)
#define MIN_CHUNK_BYTES ((size_t)64 << 10)
#define IN_FLIGHT 2

void cv_router_free(cv_router *router)
{
    for (int peer = 0; peer < router->workers; peer++) {
        free(router->requests[peer].ids.data);
        free(router->requests[peer].places.data);
        free(router->answers_out[peer].data);
        free(router->answers_in[peer].data);
    }
    cv_arena_free(&router->arena);
    free(router->received.data);
    free(router->slots.data);
    free(router->next.data);
    free(router->lasts.data);
    free(router->seen.slots);
    free(router->chunks.data);
    *router = (cv_router){0};
}

covey_status cv_router_begin(cv_router *router, covey_group *group, covey_status status)
{
    size_t workers = (size_t)group->workers;
    if (router->workers != group->workers)
        cv_router_free(router);
    router->group = group;
    router->rank = group->rank;
    CV_TRY(status);
    if (router->workers == 0) {
        CV_TRY(CV_ARENA_NEW(&router->arena, router->requests, workers));
        CV_TRY(CV_ARENA_NEW(&router->arena, router->send_counts, workers));
        CV_TRY(CV_ARENA_NEW(&router->arena, router->receive_counts, workers));
        CV_TRY(CV_ARENA_NEW(&router->arena, router->receive_starts, workers + 1));
        CV_TRY(CV_ARENA_NEW(&router->arena, router->answers_out, workers));
        CV_TRY(CV_ARENA_NEW(&router->arena, router->answers_in, workers));
        router->workers = group->workers;
    }
    for (size_t peer = 0; peer < workers; peer++) {
        router->requests[peer].ids.count = router->requests[peer].places.count = 0;
        router->send_counts[peer] = router->receive_counts[peer] = 0;
        router->answers_out[peer].count = router->answers_in[peer].count = 0;
    }
    return COVEY_OK;
}

covey_status cv_router_merge_repeats(cv_router *router, cv_id_list *list, size_t place_count)
{
    size_t count = list->ids.count;
    assert(list->places.count == count && count <= place_count && place_count <= CV_NO_PLACE);
    CV_TRY(CV_RESERVE(router->slots, place_count));
    CV_TRY(CV_RESERVE(router->next, place_count));
    CV_TRY(CV_RESERVE(router->lasts, count));
    cv_idmap_clear(&router->seen);
    CV_TRY(cv_idmap_reserve(&router->seen, count));
    int64_t *ids = list->ids.data;
    uint32_t *places = list->places.data;
    uint32_t *lasts = router->lasts.data;
    uint32_t *next = router->next.data;
    uint32_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        cv_idmap_prefetch(&router->seen, (uint64_t)ids[CV_MIN(i + LOOK_AHEAD, count - 1)]);
        uint32_t place = places[i];
        uint32_t slot = cv_idmap_insert(&router->seen, (uint64_t)ids[i], kept);
        router->slots.data[place] = slot;
        next[place] = CV_NO_PLACE;
        if (slot == kept) {
            ids[kept] = ids[i];
            places[kept++] = place;
        } else {
            next[lasts[slot]] = place;
        }
        lasts[slot] = place;
    }
    list->ids.count = list->places.count = kept;
    return COVEY_OK;
}

static void offer_requests(cv_router *router, size_t buffer)
{
    assert(router->workers == router->group->workers);
    for (int peer = 0; peer < router->workers; peer++) {
        const cv_int64s *ids = &router->requests[peer].ids;
        router->send_counts[peer] = ids->count;
        if (peer != router->rank)
            cv_offer(router->group, peer, buffer, ids->data, ids->count * sizeof *ids->data);
    }
}

static covey_status take_requests(cv_router *router, size_t buffer)
{
    const cv_int64s *own = &router->requests[router->rank].ids;
    size_t *starts = router->receive_starts;
    for (int peer = 0; peer < router->workers; peer++) {
        size_t count = cv_offered_bytes(router->group, peer, buffer) / sizeof(int64_t);
        router->receive_counts[peer] = peer == router->rank ? own->count : count;
        starts[peer + 1] = starts[peer] + router->receive_counts[peer];
    }
    CV_TRY(CV_RESERVE(router->received, starts[router->workers]));
    for (int peer = 0; peer < router->workers; peer++) {
        int64_t *received = router->received.data + starts[peer];
        if (peer != router->rank)
            cv_offer_take(router->group, peer, buffer, received);
        else if (own->count)
            memcpy(received, own->data, own->count * sizeof *received);
    }
    return COVEY_OK;
}

covey_status cv_routers_send(covey_group *group, covey_status status, uint64_t signature,
                             cv_router *routers, size_t count)
{
    status = cv_offers_begin(group, status, count);
    for (size_t i = 0; status == COVEY_OK && i < count; i++)
        offer_requests(&routers[i], i);
    CV_TRY(cv_offers_swap(group, status, signature));
    for (size_t i = 0; i < count; i++)
        CV_THEN(status, take_requests(&routers[i], i));
    return cv_group_transfer_unless(group, status);
}

covey_status cv_routers_answer(covey_group *group, covey_status status, cv_router *routers,
                               size_t count)
{
    status = cv_offers_begin(group, status, count);
    for (size_t i = 0; status == COVEY_OK && i < count; i++)
        cv_offer_vectors(group, i, routers[i].answers_out);
    CV_TRY(cv_offers_swap(group, status, 0));
    for (size_t i = 0; i < count; i++)
        CV_THEN(status, cv_offer_take_vectors(group, i, routers[i].answers_in));
    return cv_group_transfer_unless(group, status);
}

covey_status cv_router_send(cv_router *router, covey_status status, uint64_t signature)
{
    return cv_routers_send(router->group, status, signature, router, 1);
}

covey_status cv_router_answer(cv_router *router, covey_status status)
{
    return cv_routers_answer(router->group, status, router, 1);
}

typedef struct stream {
    cv_router *router;
    const cv_row_stream *rows;
    size_t chunk_rows;
    size_t chunk_bytes;
    size_t rounds;
    size_t round;
} stream;

static size_t rows_in(const stream *self, size_t total, size_t round)
{
    size_t first = round * self->chunk_rows;
    return first < total ? CV_MIN(total - first, self->chunk_rows) : 0;
}

/* Each peer has a chunk for each round in flight. Those that arrive follow all those that leave. */
static char *chunk_of(const stream *self, int peer, bool arrives)
{
    const cv_router *router = self->router;
    int number = peer - (peer > router->rank) + (arrives ? router->workers - 1 : 0);
    return router->chunks.data +
           ((size_t)number * IN_FLIGHT + self->round % IN_FLIGHT) * self->chunk_bytes;
}

static covey_status plan_stream(stream *self)
{
    cv_router *router = self->router;
    const cv_row_stream *rows = self->rows;
    size_t peers = (size_t)router->workers - 1;
    size_t most = 0;
    for (int peer = 0; peer < router->workers; peer++)
        if (peer != router->rank)
            most = CV_MAX(most, CV_MAX(rows->send_counts[peer], rows->receive_counts[peer]));
    size_t per_peer = CV_MAX(ROUND_BYTES / CV_MAX(peers, 1), MIN_CHUNK_BYTES);
    self->chunk_rows = CV_MAX(per_peer / rows->row_bytes, 1);
    self->chunk_bytes = (rows_in(self, most, 0) * rows->row_bytes + 63) / 64 * 64;
    self->rounds = CV_MAX((most + self->chunk_rows - 1) / self->chunk_rows, 1);
    return CV_RESERVE(router->chunks,
                      (rows->unpack ? 2 : 1) * peers * IN_FLIGHT * self->chunk_bytes);
}

/* The worker's own rows are spread over the rounds in which something is travelling. */
static void keep_share(const stream *self, size_t thread)
{
    int rank = self->router->rank;
    size_t total = self->rows->send_counts[rank];
    size_t threads = (size_t)self->router->group->threads;
    if (self->round == 0 || self->round > self->rounds)
        return;
    size_t share = (self->round - 1) * threads + thread;
    size_t first = cv_share_start(total, share, self->rounds * threads);
    size_t end = cv_share_start(total, share + 1, self->rounds * threads);
    if (end > first)
        self->rows->keep(self->rows->context, rank, first, end - first, NULL);
}

/* There is a task for each worker, and then one for each thread's share of the rows that stay. */
static covey_status handle_chunks(void *context, size_t task, int thread)
{
    (void)thread;
    const stream *self = context;
    const cv_row_stream *rows = self->rows;
    int peer = (int)task;
    if (peer >= self->router->workers)
        keep_share(self, task - (size_t)self->router->workers);
    if (peer >= self->router->workers || peer == self->router->rank)
        return COVEY_OK;
    if (rows->unpack && self->round >= IN_FLIGHT) {
        size_t arrived = self->round - IN_FLIGHT;
        size_t count = rows_in(self, rows->receive_counts[peer], arrived);
        if (count)
            rows->unpack(rows->context, peer, arrived * self->chunk_rows, count,
                         chunk_of(self, peer, true));
    }
    size_t count = rows_in(self, rows->send_counts[peer], self->round);
    if (count)
        rows->pack(rows->context, peer, self->round * self->chunk_rows, count,
                   chunk_of(self, peer, false));
    return COVEY_OK;
}

static covey_status start_round(const stream *self, cv_transfer *transfer)
{
    covey_group *group = self->router->group;
    const cv_row_stream *rows = self->rows;
    size_t row = self->round * self->chunk_rows;
    for (int peer = 0; peer < group->workers; row += rows->receive_counts[peer++]) {
        if (peer == group->rank)
            continue;
        size_t sent = rows_in(self, rows->send_counts[peer], self->round);
        size_t received = rows_in(self, rows->receive_counts[peer], self->round);
        cv_group_send(group, peer, chunk_of(self, peer, false), sent * rows->row_bytes);
        if (received)
            cv_group_receive(group, peer,
                             rows->unpack ? chunk_of(self, peer, true)
                                          : rows->destination + row * rows->row_bytes,
                             received * rows->row_bytes);
    }
    return cv_group_start(group, CV_COLLECTIVE_TAG, transfer);
}

covey_status cv_router_stream(cv_router *router, const cv_row_stream *rows)
{
    covey_group *group = router->group;
    assert(router->workers == group->workers && rows->row_bytes > 0);
    stream self = {.router = router, .rows = rows};
    cv_transfer transfers[IN_FLIGHT] = {0};
    size_t tasks = (size_t)group->workers + (size_t)group->threads;
    covey_status status = plan_stream(&self);
    for (; status == COVEY_OK && self.round < self.rounds + IN_FLIGHT; self.round++) {
        cv_transfer *transfer = &transfers[self.round % IN_FLIGHT];
        status = cv_group_wait(group, transfer);
        CV_THEN(status, cv_pool_run(group->pool, tasks, handle_chunks, &self));
        CV_THEN(status, start_round(&self, transfer));
        if (self.round % 1024 == 1023)
            cv_control_report_progress();
    }
    for (int turn = 0; turn < IN_FLIGHT; turn++)
        if (cv_group_wait(group, &transfers[turn]) == COVEY_ERR_RESTART)
            status = COVEY_ERR_RESTART;
    return status;
}
