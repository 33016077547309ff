/* The GPU's neighbor sampler and its loop over the hops. The CPU numbers the seeds and draws their
 * negatives, which is little work. */
#include "graph/sample/cuda/neighbor_sampler.h"
#include "graph/sample/cuda/stages.h"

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
        CV_TRY(cv_gpu_hop(self, type));
        CV_TRY(cv_gpu_relabel(self, type));
    }
    for (size_t s = 0; !is_inducing && s < self->count; s++)
        for (int type = 0; type < info->node_type_count; type++) {
            cv_gpu_nodes *nodes = &self->samples.data[s].nodes[type];
            nodes->hop_counts[self->host->hop + 1] =
                (int64_t)(nodes->handles.count - nodes->frontier_end);
        }
    return COVEY_OK;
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
