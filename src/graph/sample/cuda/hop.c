/* One hop along one edge type: asks for the draws, and makes room for them in the samples. */
#include "graph/sample/cuda/stages.h"

static cv_gpu_request common_request(const cv_gpu_neighbor_sampler *self, int type)
{
    cv_gpu_request request = {.lists = self->lists[type],
                              .mode = self->host->options.draw,
                              .part_bits = self->host->graph->part_bits,
                              .fanout = cv_hop_fanout(self->host, type)};
    request.mode.weighted &= !cv_is_inducing(self->host);
    return request;
}

static void make_request(cv_gpu_neighbor_sampler *self, size_t slice, int type,
                         cv_gpu_request request)
{
    const cv_gpu_sample *sample = &self->samples.data[slice];
    const cv_gpu_nodes *nodes = &sample->nodes[cv_sampled_lists(self->host, type)->node_type];
    request.key = cv_hop_key(self->host->samples.data[slice], self->host->hop, type);
    request.count = nodes->frontier_end - nodes->frontier_begin;
    request.nodes = nodes->handles.data + nodes->frontier_begin;
    if (request.mode.disjoint)
        request.subgraphs = nodes->subgraphs.data + nodes->frontier_begin;
    request.times = sample->times.data;
    request.hidden = sample->edges[type].hidden.data;
    request.hidden_count = sample->edges[type].hidden.count;
    self->own.list.data[slice].request = request;
}

static covey_status grow_edges(cv_gpu_neighbor_sampler *self, cv_gpu_edges *edges, size_t expanded,
                               size_t more)
{
    if (cv_is_inducing(self->host))
        edges->neighbors.count = edges->centers.count = edges->ids.count = 0;
    size_t count = edges->neighbors.count;
    if (more > CV_SAMPLE_MAX - count)
        return cv_fail(COVEY_ERR_RANGE,
                       "a sample would pass %d edges; use fewer seeds per slice, or a smaller "
                       "fan-out",
                       CV_SAMPLE_MAX);
    CV_TRY(CV_RESERVE_ON_GPU(self, edges->offsets, expanded + 1));
    edges->offsets.count = expanded + 1;
    CV_TRY(CV_RESERVE_ON_GPU(self, edges->neighbors, count + more));
    CV_TRY(CV_RESERVE_ON_GPU(self, edges->centers, count + more));
    return CV_RESERVE_ON_GPU(self, edges->ids,
                             self->host->options.draw.edge_ids ? count + more : 0);
}

/* While inducing, only some of the drawn edges are kept, so they go to the side first. */
static void aim_share(cv_gpu_neighbor_sampler *self, size_t slice, int type)
{
    const cv_gpu_sample *sample = &self->samples.data[slice];
    const cv_gpu_edges *edges = &sample->edges[type];
    size_t first_node = sample->nodes[cv_sampled_lists(self->host, type)->node_type].frontier_begin;
    cv_gpu_share *share = &self->own.list.data[slice];
    ptrdiff_t at = share->request.drawn - self->own.drawn.data;
    bool is_aside = cv_is_inducing(self->host);
    share->into =
        (cv_gpu_drawn_edges){.offsets = edges->offsets.data + first_node,
                             .first_edge = (int64_t)edges->neighbors.count,
                             .first_node = (int32_t)first_node,
                             .centers = is_aside ? self->drawn_centers.data + at
                                                 : edges->centers.data + edges->centers.count};
    if (share->request.mode.edge_ids)
        share->into.ids = is_aside ? self->drawn_ids.data + at : edges->ids.data + edges->ids.count;
    share->numbering = (cv_gpu_numbering){.drawn = share->request.drawn,
                                          .centers = share->into.centers,
                                          .drawn_count = (uint32_t)self->own.totals.data[slice]};
}

static covey_status make_room(cv_gpu_neighbor_sampler *self, int type)
{
    int node_type = cv_sampled_lists(self->host, type)->node_type;
    for (size_t s = 0; s < self->count; s++) {
        cv_gpu_sample *sample = &self->samples.data[s];
        CV_TRY(grow_edges(self, &sample->edges[type], sample->nodes[node_type].frontier_end,
                          (size_t)self->own.totals.data[s]));
    }
    size_t total;
    CV_TRY(cv_gpu_lay_out_drawn(&self->own, &total));
    size_t aside = cv_is_inducing(self->host) ? total : 0;
    CV_TRY(CV_RESERVE_ON_GPU(self, self->drawn_centers, aside));
    CV_TRY(CV_RESERVE_ON_GPU(self, self->drawn_ids, aside));
    for (size_t s = 0; s < self->count; s++)
        aim_share(self, s, type);
    return COVEY_OK;
}

covey_status cv_gpu_hop(cv_gpu_neighbor_sampler *self, int type)
{
    cv_gpu_request common = common_request(self, type);
    bool is_shared = covey_group_workers(self->host->graph->group) > 1;
    for (size_t s = 0; s < self->count; s++)
        make_request(self, s, type, common);
    CV_TRY(is_shared ? cv_gpu_ask_owners(&self->exchange, self->host, type, &common, &self->own)
                     : cv_gpu_count_draws(&self->own));
    CV_TRY(make_room(self, type));
    if (is_shared)
        cv_gpu_merge(&self->exchange, &self->own);
    else
        cv_gpu_draw(&self->own);
    return COVEY_OK;
}
