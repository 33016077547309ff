/* The GPU's neighbor sampler. The CPU numbers the seeds and draws their negatives, which is little
 * work. Each hop then draws and relabels, for all slices at once. */
#include "graph/sample/cuda/neighbor_sampler.h"

#include "graph/sample/cuda/exchange.h"
#include "graph/sample/seeds.h"

struct cv_gpu_neighbor_sampler {
    cv_gpu_queue *queue;
    covey_neighbor_sampler *host; /* has the options and the hop, and seeds the samples */
    cv_arena arena;
    cv_gpu_lists *lists; /* by edge type */
    CV_VECTOR(cv_gpu_sample) samples;
    size_t count;                 /* of slices in the present call */
    cv_gpu_shares own;            /* one for each slice */
    cv_gpu_hop_exchange exchange; /* if the graph's group has several workers */
    cv_bytes staging;             /* pinned */

    /* On the GPU, with the slices end to end. */
    cv_int32s drawn_centers; /* these two only while inducing */
    cv_int64s drawn_ids;
    cv_uint32s map;
    cv_uint32s firsts;
    cv_int64s marks;
};

static covey_status use_lists(cv_gpu_neighbor_sampler *self, cv_gpu_graph *graph, int type)
{
    const covey_draw_mode *mode = &self->host->options.draw;
    cv_lists *lists = cv_sampled_lists(self->host, type);
    cv_gpu_column columns[CV_LIST_ARRAYS] = {0};
    for (cv_list_array a = 0; a < CV_LIST_ARRAYS; a++)
        if (cv_draw_mode_reads(mode, a))
            CV_TRY(cv_gpu_graph_use(graph, &lists->arrays[a], &columns[a]));
    self->lists[type] =
        (cv_gpu_lists){.offsets = (const int64_t *const *)columns[CV_OFFSETS].bases,
                       .neighbors = (const uint64_t *const *)columns[CV_NEIGHBORS].bases,
                       .ids = (const int64_t *const *)columns[CV_EDGE_IDS].bases,
                       .times = (const int64_t *const *)columns[CV_EDGE_TIMES].bases,
                       .weights = (const float *const *)columns[CV_WEIGHTS].bases,
                       .sums = (const double *const *)columns[CV_WEIGHT_SUMS].bases};
    return COVEY_OK;
}

covey_status cv_gpu_neighbor_sampler_create(cv_gpu_graph *graph, cv_gpu_queue *queue,
                                            const covey_sampling_options *options,
                                            cv_gpu_neighbor_sampler **result)
{
    int types = graph->host->info.edge_type_count;
    cv_gpu_neighbor_sampler *self;
    CV_TRY(CV_NEW(self, 1));
    self->queue = self->own.queue = queue;
    covey_status status = covey_neighbor_sampler_create(graph->host, options, &self->host);
    CV_THEN(status, CV_ARENA_NEW(&self->arena, self->lists, (size_t)types));
    for (int type = 0; type < types; type++)
        CV_THEN(status, use_lists(self, graph, type));
    if (covey_group_workers(graph->host->group) > 1)
        CV_THEN(status, cv_gpu_hop_exchange_open(graph->host, queue, &self->exchange));
    if (status == COVEY_OK)
        *result = self;
    else
        cv_gpu_neighbor_sampler_destroy(self);
    return status;
}

void cv_gpu_neighbor_sampler_destroy(cv_gpu_neighbor_sampler *self)
{
    if (!self)
        return;
    covey_neighbor_sampler_destroy(self->host);
    cv_arena_free(&self->arena);
    free(self->samples.data);
    free(self->own.list.data);
    cv_gpu_hop_exchange_close(&self->exchange);
    free(self);
}

static covey_status add_sample(cv_gpu_neighbor_sampler *self)
{
    const covey_graph_info *info = &self->host->graph->info;
    cv_gpu_sample sample = {0};
    CV_TRY(CV_ARENA_NEW(&self->arena, sample.nodes, (size_t)info->node_type_count));
    CV_TRY(CV_ARENA_NEW(&self->arena, sample.edges, (size_t)info->edge_type_count));
    return CV_PUSH(self->samples, sample);
}

/* The seeds are many short arrays, so one kernel fetches them from pinned memory, in place of a
 * copy for each. */
static covey_status send(cv_gpu_neighbor_sampler *self, void *to, const void *from, size_t bytes)
{
    cv_bytes *staging = &self->staging;
    if (bytes == 0)
        return COVEY_OK;
    CV_TRY(CV_GPU_RESERVE(self->queue, CV_GPU_PINNED, *staging, staging->count + bytes));
    void *staged = memcpy(staging->data + staging->count, from, bytes);
    staging->count += bytes;
    CV_GPU_LAUNCH_BESIDE(self->queue, copy_words, bytes / sizeof(uint32_t), .from = staged,
                         .to = to);
    return COVEY_OK;
}

/* Makes a vector on the GPU a copy of one in main memory. */
#define SEND(self, to, from)                                                                       \
    do {                                                                                           \
        (to).count = 0;                                                                            \
        CV_TRY(CV_RESERVE_ON_GPU(self, to, (from).count));                                         \
        (to).count = (from).count;                                                                 \
        CV_TRY(send(self, (to).data, (from).data, (from).count * sizeof *(from).data));            \
    } while (0)

static covey_status send_seeds(cv_gpu_neighbor_sampler *self, const covey_sample *from,
                               cv_gpu_sample *to)
{
    const covey_graph_info *info = &self->host->graph->info;
    for (int type = 0; type < info->node_type_count; type++) {
        cv_gpu_nodes *nodes = &to->nodes[type];
        SEND(self, nodes->handles, from->nodes[type].list.values);
        SEND(self, nodes->subgraphs, from->nodes[type].list.subgraphs);
        nodes->hop_counts[0] = (int64_t)nodes->handles.count;
        nodes->frontier_end = 0;
    }
    for (int type = 0; type < info->edge_type_count; type++) {
        cv_gpu_edges *edges = &to->edges[type];
        SEND(self, edges->hidden, from->edges[type].hidden);
        edges->offsets.count = edges->neighbors.count = edges->centers.count = edges->ids.count = 0;
    }
    SEND(self, to->times, from->times);
    size_t pairs = from->pair_ends[0].count;
    to->pair_ends.count = 0;
    CV_TRY(CV_RESERVE_ON_GPU(self, to->pair_ends, 2 * pairs));
    to->pair_ends.count = 2 * pairs;
    for (size_t end = 0; end < 2; end++)
        CV_TRY(send(self, to->pair_ends.data + end * pairs, from->pair_ends[end].data,
                    pairs * sizeof(int32_t)));
    return COVEY_OK;
}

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

/* Draws along an edge type, sets the edges' offsets, and fills in the shares' drawn edges. */
static covey_status draw(cv_gpu_neighbor_sampler *self, int type)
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
static covey_status lay_out_maps(cv_gpu_neighbor_sampler *self, int type)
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

/* Adds the drawn edges to the samples, with the nodes that they lead to; see cv_gpu_numbering.
 * While inducing, it puts those that end at a sampled node in place of all earlier edges. */
static covey_status relabel(cv_gpu_neighbor_sampler *self, int type)
{
    const cv_gpu_share *shares = self->own.list.data;
    CV_TRY(lay_out_maps(self, type));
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

static covey_status take_hop(cv_gpu_neighbor_sampler *self)
{
    const covey_graph_info *info = &self->host->graph->info;
    bool is_inducing = cv_is_inducing(self->host);
    for (size_t s = 0; s < self->count; s++)
        for (int type = 0; type < info->node_type_count; type++) {
            cv_gpu_nodes *nodes = &self->samples.data[s].nodes[type];
            nodes->frontier_begin = is_inducing ? 0 : nodes->frontier_end;
            nodes->frontier_end = nodes->handles.count;
        }
    for (int type = 0; type < info->edge_type_count; type++) {
        CV_TRY(draw(self, type));
        CV_TRY(relabel(self, type));
    }
    for (size_t s = 0; !is_inducing && s < self->count; s++)
        for (int type = 0; type < info->node_type_count; type++) {
            cv_gpu_nodes *nodes = &self->samples.data[s].nodes[type];
            nodes->hop_counts[self->host->hop + 1] =
                (int64_t)(nodes->handles.count - nodes->frontier_end);
        }
    return COVEY_OK;
}

void cv_gpu_sampler_draw_by_node(cv_gpu_neighbor_sampler *self, bool by_node)
{
    cv_sampler_draw_by_node(self->host, by_node);
}

void cv_gpu_sampler_prepare(cv_gpu_neighbor_sampler *self, uint64_t seed, const covey_seeds *roots)
{
    cv_sampler_prepare(self->host, seed, roots);
}

covey_status cv_gpu_neighbor_sample(cv_gpu_neighbor_sampler *self, const covey_seeds *seeds,
                                    size_t count, const cv_gpu_sample **samples)
{
    const covey_sampling_options *options = &self->host->options;
    CV_TRY(cv_samples_seed(self->host, COVEY_OK, seeds, count));
    if (options->draw.time)
        CV_TRY(cv_samples_fetch_times(self->host, COVEY_OK));
    while (self->samples.count < count)
        CV_TRY(add_sample(self));
    CV_TRY(CV_RESIZE(self->own.list, count));
    self->count = count;
    /* A call that failed may have left work that still reads the staged seeds. */
    if (self->staging.count)
        CV_TRY(cv_gpu_wait(self->queue));
    self->staging.count = 0;
    for (size_t s = 0; s < count; s++)
        CV_TRY(send_seeds(self, self->host->samples.data[s], &self->samples.data[s]));
    for (self->host->hop = 0; self->host->hop < options->hops + options->induced; self->host->hop++)
        CV_TRY(take_hop(self));
    self->staging.count = 0;
    *samples = self->samples.data;
    return cv_gpu_flush(self->queue);
}
