#include "graph/sample/cuda/exchange.h"

#include <assert.h>

covey_status cv_gpu_hop_exchange_open(const covey_graph *graph, cv_gpu_queue *queue,
                                      cv_gpu_hop_exchange *self)
{
    self->group = graph->group;
    self->queue = self->served.queue = queue;
    CV_TRY(cv_gpu_exchanger_open(queue, &self->exchanger));
    CV_TRY(CV_RESIZE(self->served.list, (size_t)covey_group_workers(graph->group)));
    CV_TRY(CV_NEW(self->owners, (size_t)graph->info.node_type_count));
    self->node_types = graph->info.node_type_count;
    for (int type = 0; type < self->node_types; type++)
        CV_TRY(cv_gpu_owners_open(graph, type, queue, &self->owners[type]));
    return COVEY_OK;
}

void cv_gpu_hop_exchange_close(cv_gpu_hop_exchange *self)
{
    if (!self->queue)
        return;
    cv_gpu_exchanger_close(&self->exchanger);
    for (int type = 0; type < self->node_types; type++)
        free(self->owners[type].bounds);
    free(self->owners);
    free(self->served.list.data);
    cv_router_free(&self->router);
}

/* Every worker gets the hidden edges of all of this one's slices, end to end. They are few. */
static covey_status share_hidden(cv_gpu_hop_exchange *self, const covey_neighbor_sampler *seeded,
                                 int type)
{
    cv_router *router = &self->router;
    for (int peer = 0; peer < router->workers; peer++) {
        cv_bytes *to =
            peer == router->rank ? &router->answers_in[peer] : &router->answers_out[peer];
        for (size_t s = 0; s < seeded->sample_count; s++) {
            const cv_uint64s *hidden = &seeded->samples.data[s]->edges[type].hidden;
            CV_TRY(cv_bytes_append(to, hidden->data, hidden->count * sizeof *hidden->data));
        }
    }
    return cv_router_answer(router, COVEY_OK);
}

static covey_status push_asks(cv_gpu_hop_exchange *self, const cv_gpu_owners *owners,
                              const cv_gpu_shares *own)
{
    const cv_gpu_share *shares = own->list.data;
    size_t count = 0;
    for (size_t s = 0; s < own->list.count; s++)
        count += shares[s].request.count;
    CV_TRY(CV_RESERVE_ON_GPU(self, self->asks, count));
    CV_TRY(CV_RESERVE_ON_GPU(self, self->positions, count));
    CV_TRY(CV_RESERVE_ON_GPU(self, self->slots, count));
    CV_TRY(CV_RESERVE_ON_GPU(self, self->reply_starts, count));
    for (size_t s = 0, at = 0, hidden = 0; s < own->list.count; s++) {
        CV_GPU_LAUNCH_BESIDE(self->queue, make_asks, shares[s].request.count,
                             .request = shares[s].request, .first_hidden = (uint32_t)hidden,
                             .asks = self->asks.data + at);
        at += shares[s].request.count;
        hidden += shares[s].request.hidden_count;
    }
    for (size_t s = 0, at = 0; s < own->list.count; at += shares[s++].request.count)
        cv_gpu_owners_locate(owners, shares[s].request.nodes, shares[s].request.count,
                             self->positions.data + at);
    covey_ids ids = cv_ids_of(self->positions.data, count);
    size_t received;
    CV_TRY(cv_gpu_push_count(&self->exchanger, self->group, COVEY_OK, &owners->partition, ids,
                             sizeof(cv_gpu_ask), &received));
    covey_status status = CV_RESERVE_ON_GPU(self, self->served_asks, received);
    CV_THEN(status, CV_RESERVE_ON_GPU(self, self->served_counts, received));
    /* The positions arrive too, and are not needed. */
    return cv_gpu_push_deliver(&self->exchanger, self->group, status, ids, self->asks.data,
                               sizeof(cv_gpu_ask), self->served_counts.data,
                               self->served_asks.data);
}

static covey_status list_requests(cv_gpu_hop_exchange *self, const cv_gpu_request *common)
{
    size_t bytes = 0;
    for (int peer = 0; peer < self->router.workers; peer++)
        bytes += self->router.answers_in[peer].count;
    CV_TRY(CV_RESERVE_ON_GPU(self, self->served_hidden, bytes / sizeof(uint64_t)));
    uint64_t *hidden = self->served_hidden.data;
    const cv_gpu_ask *asks = self->served_asks.data;
    for (int peer = 0; peer < self->router.workers; peer++) {
        const cv_bytes *received = &self->router.answers_in[peer];
        cv_gpu_request *request = &self->served.list.data[peer].request;
        *request = *common;
        request->asks = asks;
        request->count = self->exchanger.receive_counts[peer];
        request->hidden = hidden;
        request->hidden_count = received->count / sizeof *hidden;
        cv_gpu_copy(self->queue, hidden, received->data, received->count);
        asks += request->count;
        hidden += request->hidden_count;
    }
    return COVEY_OK;
}

static covey_status serve(cv_gpu_hop_exchange *self, const cv_gpu_request *common)
{
    cv_gpu_share *shares = self->served.list.data;
    size_t total;
    CV_TRY(list_requests(self, common));
    CV_TRY(cv_gpu_count_draws(&self->served));
    CV_TRY(cv_gpu_lay_out_drawn(&self->served, &total));
    CV_TRY(CV_RESERVE_ON_GPU(self, self->served_ids, common->mode.edge_ids ? total : 0));
    for (size_t peer = 0, node = 0, edge = 0; peer < self->served.list.count; peer++) {
        shares[peer].into = (cv_gpu_drawn_edges){
            .ids = common->mode.edge_ids ? self->served_ids.data + edge : NULL};
        CV_GPU_LAUNCH_BESIDE(self->queue, list_counts, shares[peer].request.count,
                             .tally = shares[peer].request.counts,
                             .counts = self->served_counts.data + node);
        self->router.send_counts[peer] = (size_t)self->served.totals.data[peer];
        node += shares[peer].request.count;
        edge += self->router.send_counts[peer];
    }
    cv_gpu_draw(&self->served);
    return COVEY_OK;
}

/* Adds to the group's batch. Both arrays have words of 8 bytes, worker after worker. */
static void post(const cv_gpu_hop_exchange *self, const void *from, const size_t *send_counts,
                 void *to, const size_t *receive_counts)
{
    cv_own_share own = cv_group_post_shares(self->group, 8, from, send_counts, to, receive_counts);
    cv_gpu_copy(self->queue, own.to, own.from, own.bytes);
}

static covey_status reply(cv_gpu_hop_exchange *self, covey_status status, bool has_ids)
{
    covey_group *group = self->group;
    const size_t *served_totals = self->router.send_counts;
    size_t *reply_totals = self->router.receive_counts;
    CV_TRY(cv_group_swap_counts(group, status, 0, served_totals, reply_totals));
    size_t total = 0;
    for (int peer = 0; peer < self->router.workers; peer++)
        total += reply_totals[peer];
    status = CV_RESERVE_ON_GPU(self, self->reply_neighbors, total);
    CV_THEN(status, CV_RESERVE_ON_GPU(self, self->reply_ids, has_ids ? total : 0));
    CV_TRY(cv_group_connect_gpus(group, status, self->queue));
    post(self, self->served_counts.data, self->exchanger.receive_counts, self->reply_starts.data,
         self->exchanger.send_counts);
    post(self, self->served.drawn.data, served_totals, self->reply_neighbors.data, reply_totals);
    CV_TRY(cv_group_transfer_on_gpu(group, self->queue));
    if (!has_ids)
        return COVEY_OK;
    post(self, self->served_ids.data, served_totals, self->reply_ids.data, reply_totals);
    return cv_group_transfer_on_gpu(group, self->queue);
}

/* Copies the replies' counts into the slices' tallies, and then scans them into starts. */
static covey_status take_counts(cv_gpu_hop_exchange *self, cv_gpu_shares *own)
{
    const cv_sorted_ids *sent = &self->exchanger.sorted;
    const cv_gpu_share *shares = own->list.data;
    CV_TRY(cv_gpu_lay_out_counts(own));
    CV_GPU_LAUNCH(self->queue, invert_order, sent->count, .order = sent->order,
                  .slots = self->slots.data);
    for (size_t s = 0, at = 0; s < own->list.count; at += shares[s++].request.count)
        CV_GPU_LAUNCH_BESIDE(self->queue, merge_counts, shares[s].request.count + 1,
                             .counts = self->reply_starts.data, .slots = self->slots.data + at,
                             .count = shares[s].request.count, .tally = shares[s].request.counts);
    cv_gpu_scan(self->queue, self->reply_starts.data, sent->count);
    return cv_gpu_tallies_add_up(own);
}

covey_status cv_gpu_ask_owners(cv_gpu_hop_exchange *self, const covey_neighbor_sampler *seeded,
                               int type, const cv_gpu_request *common, cv_gpu_shares *own)
{
    assert(self->served.list.count == (size_t)covey_group_workers(self->group));
    CV_TRY(cv_router_begin(&self->router, self->group, COVEY_OK));
    if (seeded->options.hide_seed_edges)
        CV_TRY(share_hidden(self, seeded, type));
    CV_TRY(push_asks(self, &self->owners[cv_sampled_lists(seeded, type)->node_type], own));
    CV_TRY(reply(self, serve(self, common), common->mode.edge_ids));
    return take_counts(self, own);
}

void cv_gpu_merge(const cv_gpu_hop_exchange *self, const cv_gpu_shares *own)
{
    const cv_gpu_share *shares = own->list.data;
    for (size_t s = 0, at = 0; s < own->list.count; at += shares[s++].request.count) {
        const cv_gpu_request *request = &shares[s].request;
        size_t edges = (size_t)own->totals.data[s];
        CV_GPU_LAUNCH_BESIDE(self->queue, merge_edges, CV_MAX(edges, request->count + 1),
                             .tally = request->counts, .count = request->count,
                             .slots = self->slots.data + at, .starts = self->reply_starts.data,
                             .neighbors = self->reply_neighbors.data, .ids = self->reply_ids.data,
                             .drawn = request->drawn, .into = shares[s].into);
    }
}
