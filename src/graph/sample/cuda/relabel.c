/* Relabelling on the GPU; see cv_gpu_numbering. */
#include "graph/sample/cuda/stages.h"

/* The vectors move as they grow, so this is done again after that. */
static void point_at_nodes(cv_gpu_neighbor_sampler *self, size_t slice, int type)
{
    const cv_lists *lists = cv_sampled_lists(self->host, type);
    const cv_gpu_nodes *nodes = self->samples.data[slice].nodes;
    cv_gpu_numbering *numbering = &self->own.list.data[slice].numbering;
    numbering->nodes = nodes[lists->neighbor_type].handles.data;
    numbering->known = (uint32_t)nodes[lists->neighbor_type].handles.count;
    if (self->host->options.draw.disjoint) {
        numbering->subgraphs = nodes[lists->neighbor_type].subgraphs.data;
        numbering->center_subgraphs = nodes[lists->node_type].subgraphs.data;
    }
}

static size_t entered_count(const cv_gpu_neighbor_sampler *self, const cv_gpu_numbering *numbering)
{
    return (size_t)numbering->known + (cv_is_inducing(self->host) ? 0 : numbering->drawn_count);
}

/* Each slice gets an empty map that will be at most half full. */
static covey_status lay_out(cv_gpu_neighbor_sampler *self, int type)
{
    cv_gpu_share *shares = self->own.list.data;
    size_t slots = 0;
    size_t drawn = 0;
    for (size_t s = 0; s < self->count; s++) {
        cv_gpu_numbering *numbering = &shares[s].numbering;
        point_at_nodes(self, s, type);
        numbering->map_mask =
            (UINT64_C(2) << cv_gpu_bits_below(entered_count(self, numbering))) - 1;
        shares[s].items = numbering->drawn_count;
        slots += numbering->map_mask + 1;
        drawn += numbering->drawn_count;
    }
    CV_TRY(CV_RESERVE_ON_GPU(self, self->map, slots));
    CV_TRY(CV_RESERVE_ON_GPU(self, self->firsts, drawn));
    CV_TRY(cv_gpu_tallies_lay_out(&self->own, &self->marks));
    cv_gpu_fill(self->queue, self->map.data, 0xff, slots * sizeof *self->map.data);
    slots = drawn = 0;
    for (size_t s = 0; s < self->count; s++) {
        cv_gpu_numbering *numbering = &shares[s].numbering;
        numbering->map = self->map.data + slots;
        numbering->firsts = self->firsts.data + drawn;
        numbering->marks = shares[s].tally;
        slots += numbering->map_mask + 1;
        drawn += numbering->drawn_count;
    }
    return COVEY_OK;
}

static void count_edges(const cv_gpu_neighbor_sampler *self, cv_gpu_edges *edges, size_t more)
{
    edges->neighbors.count += more;
    edges->centers.count += more;
    edges->ids.count += self->host->options.draw.edge_ids ? more : 0;
}

static covey_status add_nodes(cv_gpu_neighbor_sampler *self, int type)
{
    int node_type = cv_sampled_lists(self->host, type)->neighbor_type;
    bool is_disjoint = self->host->options.draw.disjoint;
    for (size_t s = 0; s < self->count; s++) {
        cv_gpu_nodes *nodes = &self->samples.data[s].nodes[node_type];
        cv_gpu_edges *edges = &self->samples.data[s].edges[type];
        const cv_gpu_numbering *numbering = &self->own.list.data[s].numbering;
        size_t count = nodes->handles.count + (size_t)self->own.totals.data[s];
        if (count > CV_SAMPLE_MAX)
            return cv_fail(COVEY_ERR_RANGE, "a sample would pass %d nodes", CV_SAMPLE_MAX);
        CV_TRY(CV_RESERVE_ON_GPU(self, nodes->handles, count));
        CV_TRY(CV_RESERVE_ON_GPU(self, nodes->subgraphs, is_disjoint ? count : 0));
        point_at_nodes(self, s, type);
        CV_GPU_LAUNCH_BESIDE(self->queue, number_nodes, numbering->drawn_count,
                             .numbering = *numbering,
                             .neighbors = edges->neighbors.data + edges->neighbors.count);
        nodes->handles.count = count;
        nodes->subgraphs.count = is_disjoint ? count : 0;
        edges->hop_counts[self->host->hop] = numbering->drawn_count;
        count_edges(self, edges, numbering->drawn_count);
    }
    return COVEY_OK;
}

static void keep_induced(cv_gpu_neighbor_sampler *self, int type)
{
    const cv_gpu_share *shares = self->own.list.data;
    for (size_t s = 0; s < self->count; s++) {
        cv_gpu_edges *edges = &self->samples.data[s].edges[type];
        CV_GPU_LAUNCH_BESIDE(self->queue, keep_marked, shares[s].numbering.drawn_count,
                             .numbering = shares[s].numbering, .drawn_ids = shares[s].into.ids,
                             .neighbors = edges->neighbors.data, .centers = edges->centers.data,
                             .ids = self->host->options.draw.edge_ids ? edges->ids.data : NULL);
        count_edges(self, edges, (size_t)self->own.totals.data[s]);
    }
    for (size_t s = 0; s < self->count; s++) {
        const cv_int64s *offsets = &self->samples.data[s].edges[type].offsets;
        CV_GPU_LAUNCH_BESIDE(self->queue, shrink_offsets, offsets->count,
                             .marks = shares[s].numbering.marks, .offsets = offsets->data);
    }
}

covey_status cv_gpu_relabel(cv_gpu_neighbor_sampler *self, int type)
{
    const cv_gpu_share *shares = self->own.list.data;
    CV_TRY(lay_out(self, type));
    for (size_t s = 0; s < self->count; s++)
        CV_GPU_LAUNCH_BESIDE(self->queue, enter_nodes, entered_count(self, &shares[s].numbering),
                             .numbering = shares[s].numbering);
    for (size_t s = 0; s < self->count; s++)
        CV_GPU_LAUNCH_BESIDE(self->queue, mark_edges, shares[s].items + 1,
                             .numbering = shares[s].numbering,
                             .is_inducing = cv_is_inducing(self->host));
    CV_TRY(cv_gpu_tallies_add_up(&self->own));
    if (!cv_is_inducing(self->host))
        return add_nodes(self, type);
    keep_induced(self, type);
    return COVEY_OK;
}
