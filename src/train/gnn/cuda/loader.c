#include "train/gnn/cuda/loader.h"

#define GRAPH_ADVICE "lower --gpu-cache, or have the workers share the graph with --shard-graph"

struct cv_gpu_loader {
    cv_gnn_run *run;
    cv_gpu_queue *queue;
    cv_gpu_graph graph; /* with a queue of its own, for the advice */
    cv_holdout hidden;  /* for links in a whole graph */
    cv_gpu_column features;
    cv_gpu_column labels;
    cv_gpu_column factors;
    cv_own_factors own_factors;
    cv_gpu_neighbor_sampler *samplers[2]; /* by the step's parity, as are the loads */
    cv_loaded_batch loads[2];

    /* For rows that other workers hold. */
    bool is_shared;
    cv_gpu_owners owners;
    cv_gpu_exchanger exchanger;
    cv_int64s positions;
};

static covey_status open_graph(cv_gpu_loader *self)
{
    const cv_gnn_run *run = self->run;
    const cv_gnn_options *options = run->options;
    cv_gpu_queue **queue = &self->graph.queue;
    size_t budget = (size_t)options->gpu_cache_bytes;
    CV_TRY(cv_gpu_queue_create(
        (cv_gpu_queue_options){.gpu = options->gpu->gpu, .advice = GRAPH_ADVICE}, queue));
    if (options->gpu_cache_bytes < 0)
        CV_TRY(cv_gpu_graph_default_budget(*queue, options->gpu->sharers, &budget));
    if (options->shards_graph) {
        cv_gpu_graph_open_parts(run->graph, *queue, budget, &self->graph);
        return COVEY_OK;
    }
    CV_TRY(cv_gpu_graph_open(run->graph, *queue, budget, &self->graph));
    self->hidden = (cv_holdout){.graph = self->graph.host, .splitting = options->held_out};
    return run->task->learns_edges ? cv_holdout_hide(&self->hidden) : COVEY_OK;
}

/* The lists are first in line for the GPU's memory, since sampling reads them a few bytes at a
 * time. */
static covey_status place_graph(cv_gpu_loader *self)
{
    cv_gpu_graph *graph = &self->graph;
    cv_array *arrays = graph->host->nodes[0].arrays;
    covey_sampling_options sampling = cv_gnn_sampling(self->run);
    cv_array *labels = cv_gnn_labels(self->run, graph->host);
    cv_gpu_column places;
    for (size_t i = 0; i < CV_COUNT(self->loads); i++)
        CV_TRY(cv_gpu_neighbor_sampler_create(graph, self->queue, &sampling, &self->samplers[i]));
    if (!self->run->options->shards_graph)
        CV_TRY(cv_gpu_graph_use(graph, &arrays[CV_PLACES], &places));
    if (labels)
        CV_TRY(cv_gpu_graph_use(graph, labels, &self->labels));
    CV_TRY(cv_own_factors_find(graph->host, self->run->shape->kind, &self->own_factors));
    CV_TRY(cv_gpu_graph_use(graph, &self->own_factors.array, &self->factors));
    self->is_shared = covey_group_workers(graph->host->group) > 1;
    if (!self->is_shared)
        return cv_gpu_graph_features(graph, 0, SIZE_MAX, &self->features);
    CV_TRY(cv_gpu_exchanger_open(self->queue, &self->exchanger));
    CV_TRY(cv_gpu_owners_open(graph->host, 0, self->queue, &self->owners));
    return cv_gpu_graph_use(graph, &arrays[CV_NODE_FEATURES], &self->features);
}

covey_status cv_gpu_loader_create(cv_gnn_run *run, cv_gpu_loader **result)
{
    cv_gpu_loader *self;
    cv_gpu_queue_options options = {
        .gpu = run->options->gpu->gpu, .is_urgent = true, .advice = CV_GPU_STEP_ADVICE};
    CV_TRY(CV_NEW(self, 1));
    self->run = run;
    cv_gpu_loader_forget(self);
    covey_status status = cv_gpu_queue_create(options, &self->queue);
    CV_THEN(status, open_graph(self));
    CV_THEN(status, place_graph(self));
    if (status == COVEY_OK)
        *result = self;
    else
        cv_gpu_loader_destroy(self);
    return status;
}

void cv_gpu_loader_destroy(cv_gpu_loader *self)
{
    if (!self)
        return;
    for (size_t i = 0; i < CV_COUNT(self->loads); i++) {
        cv_gpu_neighbor_sampler_destroy(self->samplers[i]);
        cv_loaded_batch_free(&self->loads[i]);
    }
    if (self->is_shared)
        cv_gpu_exchanger_close(&self->exchanger);
    free(self->owners.bounds);
    cv_gpu_queue_destroy(self->queue);
    cv_gpu_queue_destroy(self->graph.queue);
    cv_holdout_free(&self->hidden);
    cv_gpu_graph_close(&self->graph);
    cv_arena_free(&self->own_factors.arena);

    free(self);
}

void cv_gpu_loader_lend(cv_gpu_loader *self, cv_network *network)
{
    network->graph = &self->graph;
    network->features = self->features;
    network->factors = self->factors;
}

void cv_gpu_loader_forget(cv_gpu_loader *self)
{
    for (size_t i = 0; i < CV_COUNT(self->loads); i++)
        self->loads[i].step = -1;
}

/* Packs a column's rows for all slices' nodes, or for their seeds, into `rows`. */
static covey_status fetch(cv_gpu_loader *self, const cv_loaded_batch *loaded, cv_gpu_column column,
                          bool of_seeds, cv_bytes *rows)
{
    const cv_shape *shape = self->run->shape;
    const cv_pass *passes = loaded->passes.data;
    int layer = of_seeds ? shape->depth - 1 : -1;
    size_t total = 0;
    for (size_t s = 0; s < loaded->passes.count; s++)
        total += cv_pass_rows(&passes[s], shape, layer);
    CV_TRY(CV_GPU_RESERVE(self->queue, CV_GPU_DEVICE, *rows, total * column.row_bytes));
    CV_TRY(
        CV_GPU_RESERVE(self->queue, CV_GPU_DEVICE, self->positions, self->is_shared ? total : 0));
    for (size_t s = 0, at = 0, count; s < loaded->passes.count; s++, at += count) {
        count = cv_pass_rows(&passes[s], shape, layer);
        if (self->is_shared)
            cv_gpu_owners_locate(&self->owners, passes[s].handles, count,
                                 self->positions.data + at);
        else
            cv_gpu_gather_nodes(self->queue, column, passes[s].handles, count,
                                rows->data + at * column.row_bytes);
    }
    if (!self->is_shared)
        return cv_gpu_flush(self->queue);
    covey_group *group = self->run->group;
    size_t own = (size_t)covey_row_partition_size(&self->owners.partition, covey_group_rank(group));
    return cv_gpu_pull(&self->exchanger, group, COVEY_OK, &self->owners.partition,
                       cv_gpu_packed_rows(column.packed, own, column.row_bytes),
                       cv_ids_of(self->positions.data, total), rows->data);
}

static covey_status load(cv_gpu_loader *self, cv_batch *batch, cv_loaded_batch *into)
{
    const cv_gpu_sample *samples;
    CV_TRY(cv_loaded_batch_begin(into, self->run, batch));
    CV_TRY(cv_gpu_neighbor_sample(self->samplers[batch->step % 2], into->seeds.data,
                                  into->seeds.count, &samples));
    for (size_t s = 0; s < into->passes.count; s++) {
        cv_pass *pass = &into->passes.data[s];
        pass->node_counts = samples[s].nodes->hop_counts;
        pass->edge_counts = samples[s].edges->hop_counts;
        pass->offsets = samples[s].edges->offsets.data;
        pass->neighbors = samples[s].edges->neighbors.data;
        pass->centers = samples[s].edges->centers.data;
        pass->handles = samples[s].nodes->handles.data;
        pass->pairs = samples[s].pair_ends.count / 2;
        pass->sources = samples[s].pair_ends.data;
        pass->targets = pass->pairs ? pass->sources + pass->pairs : NULL;
    }
    if (self->labels.bases)
        CV_TRY(fetch(self, into, self->labels, true, &into->labels));
    if (self->factors.bases)
        CV_TRY(fetch(self, into, self->factors, false, &into->factors));
    /* A row is read several times, so one that is far away is fetched once. */
    if (self->features.bases && (self->is_shared || self->features.is_pinned))
        CV_TRY(fetch(self, into, self->features, false, &into->features));
    into->step = batch->step;
    return COVEY_OK;
}

covey_status cv_gpu_load(cv_gpu_loader *self, cv_batch *batch, cv_gpu_queue *user,
                         cv_loaded_batch **loaded)
{
    *loaded = &self->loads[batch->step % 2];
    if ((*loaded)->step != batch->step)
        CV_TRY(load(self, batch, *loaded));
    if (user)
        cv_gpu_follow(user, self->queue);
    return COVEY_OK;
}
