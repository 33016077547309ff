/* One hop on the GPU: count each node's draws, make room, and draw. The running counts put each
 * node's edges in the order of the request, which on the CPU takes a merge. */
#include "graph/sample/cuda/stages.h"

static void make_request(cv_gpu_sampler *self, size_t slice, int type)
{
    const covey_sampling_options *options = &self->host->options;
    const cv_gpu_sample *sample = &self->samples.data[slice];
    const cv_gpu_nodes *nodes = &sample->nodes[cv_sampler_lists(self->host, type)->node_type];
    bool is_inducing = cv_gpu_is_inducing(self);
    cv_gpu_request *request = &self->shares.data[slice].request;
    *request = (cv_gpu_request){
        .lists = self->lists[type],
        .mode = options->draw,
        .part_bits = self->host->graph->part_bits,
        .fanout =
            is_inducing ? COVEY_ALL_NEIGHBORS : options->fanouts[type * options->hops + self->hop],
        .key = cv_hop_key(self->host->samples.data[slice], self->hop, type),
        .count = nodes->frontier_end - nodes->frontier_begin,
        .nodes = nodes->handles.data + nodes->frontier_begin,
        .subgraphs = options->draw.disjoint ? nodes->subgraphs.data + nodes->frontier_begin : NULL,
        .times = sample->times.data,
        .hidden = sample->edges[type].hidden.data,
        .hidden_count = sample->edges[type].hidden.count};
    request->mode.weighted &= !is_inducing;
}

static covey_status lay_out_by_node(cv_gpu_sampler *self, cv_int64s *room)
{
    for (size_t s = 0; s < self->count; s++)
        self->shares.data[s].items = self->shares.data[s].request.count;
    return cv_gpu_tallies_lay_out(self, room);
}

/* A seed edge often ends at a node with very many edges, so a thread looks at each of them. */
static covey_status find_visible_edges(cv_gpu_sampler *self)
{
    cv_gpu_share *shares = self->shares.data;
    CV_TRY(lay_out_by_node(self, &self->suspects));
    for (size_t s = 0; s < self->count; s++) {
        shares[s].request.suspects = shares[s].tally;
        CV_GPU_LAUNCH_BESIDE(self->queue, count_suspects, shares[s].items + 1,
                             .request = shares[s].request);
    }
    CV_TRY(cv_gpu_tallies_add_up(self));
    size_t entries = 0;
    for (size_t s = 0; s < self->count; entries += shares[s++].items + 1)
        shares[s].items = (size_t)self->totals.data[s];
    CV_TRY(cv_gpu_tallies_lay_out(self, &self->visible));
    bool is_weighted = shares[0].request.mode.weighted;
    CV_TRY(CV_SAMPLER_RESERVE(self, self->sums, is_weighted ? entries : 0));
    for (size_t s = 0; s < self->count; s++) {
        shares[s].request.visible = shares[s].tally;
        if (is_weighted)
            shares[s].request.sums = self->sums.data + (shares[s].tally - shares[0].tally);
        CV_GPU_LAUNCH_BESIDE(self->queue, mark_visible, shares[s].items + 1,
                             .request = shares[s].request, .suspect_count = shares[s].items);
    }
    cv_gpu_scan(self->queue, shares[0].tally, entries);
    return COVEY_OK;
}

static covey_status count_draws(cv_gpu_sampler *self)
{
    cv_gpu_share *shares = self->shares.data;
    CV_TRY(lay_out_by_node(self, &self->counts));
    for (size_t s = 0; s < self->count; s++) {
        shares[s].request.counts = shares[s].tally;
        CV_GPU_LAUNCH_BESIDE(self->queue, count_draws, shares[s].items + 1,
                             .request = shares[s].request);
    }
    return cv_gpu_tallies_add_up(self);
}

static covey_status grow_edges(cv_gpu_sampler *self, cv_gpu_edges *edges, size_t expanded,
                               size_t more)
{
    if (cv_gpu_is_inducing(self))
        edges->neighbors.count = edges->centers.count = edges->ids.count = 0;
    size_t count = edges->neighbors.count;
    if (more > CV_SAMPLE_MAX - count)
        return cv_fail(COVEY_ERR_RANGE,
                       "a sample would pass %d edges; use fewer seeds per slice, or a smaller "
                       "fan-out",
                       CV_SAMPLE_MAX);
    CV_TRY(CV_SAMPLER_RESERVE(self, edges->offsets, expanded + 1));
    edges->offsets.count = expanded + 1;
    CV_TRY(CV_SAMPLER_RESERVE(self, edges->neighbors, count + more));
    CV_TRY(CV_SAMPLER_RESERVE(self, edges->centers, count + more));
    return CV_SAMPLER_RESERVE(self, edges->ids,
                              self->host->options.draw.edge_ids ? count + more : 0);
}

static covey_status make_room(cv_gpu_sampler *self, int type)
{
    int node_type = cv_sampler_lists(self->host, type)->node_type;
    size_t total = 0;
    for (size_t s = 0; s < self->count; total += (size_t)self->totals.data[s++]) {
        cv_gpu_sample *sample = &self->samples.data[s];
        CV_TRY(grow_edges(self, &sample->edges[type], sample->nodes[node_type].frontier_end,
                          (size_t)self->totals.data[s]));
    }
    size_t aside = cv_gpu_is_inducing(self) ? total : 0;
    CV_TRY(CV_SAMPLER_RESERVE(self, self->drawn_centers, aside));
    CV_TRY(CV_SAMPLER_RESERVE(self, self->drawn_ids, aside));
    return CV_SAMPLER_RESERVE(self, self->drawn, total);
}

static void draw(cv_gpu_sampler *self, int type)
{
    int node_type = cv_sampler_lists(self->host, type)->node_type;
    cv_gpu_share *shares = self->shares.data;
    for (size_t s = 0, at = 0; s < self->count; at += (size_t)self->totals.data[s++]) {
        const cv_gpu_sample *sample = &self->samples.data[s];
        const cv_gpu_edges *edges = &sample->edges[type];
        shares[s].request.drawn = self->drawn.data + at;
        CV_GPU_LAUNCH_BESIDE(
            self->queue, pick_edges, shares[s].request.count + 1, .request = shares[s].request,
            .first_edge = (int64_t)edges->neighbors.count,
            .offsets = edges->offsets.data + sample->nodes[node_type].frontier_begin);
    }
    for (size_t s = 0, at = 0; s < self->count; at += (size_t)self->totals.data[s++]) {
        const cv_gpu_nodes *nodes = &self->samples.data[s].nodes[node_type];
        const cv_gpu_edges *edges = &self->samples.data[s].edges[type];
        bool is_aside = cv_gpu_is_inducing(self);
        int32_t *centers =
            is_aside ? self->drawn_centers.data + at : edges->centers.data + edges->centers.count;
        shares[s].drawn_ids =
            is_aside ? self->drawn_ids.data + at : edges->ids.data + edges->ids.count;
        shares[s].numbering = (cv_gpu_numbering){.drawn = shares[s].request.drawn,
                                                 .centers = centers,
                                                 .drawn_count = (uint32_t)self->totals.data[s]};
        CV_GPU_LAUNCH_BESIDE(self->queue, fetch_edges, shares[s].numbering.drawn_count,
                             .request = shares[s].request,
                             .first_node = (int32_t)nodes->frontier_begin, .centers = centers,
                             .ids = shares[s].drawn_ids);
    }
}

covey_status cv_gpu_hop(cv_gpu_sampler *self, int type)
{
    bool has_hidden = false;
    for (size_t s = 0; s < self->count; s++) {
        make_request(self, s, type);
        has_hidden |= self->shares.data[s].request.hidden_count > 0;
    }
    if (has_hidden)
        CV_TRY(find_visible_edges(self));
    CV_TRY(count_draws(self));
    CV_TRY(make_room(self, type));
    draw(self, type);
    return COVEY_OK;
}
