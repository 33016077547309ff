#include "train/gnn/cuda/loader.h"

#define GRAPH_ADVICE "lower --gpu-cache, or have the workers share the graph with --shard-graph"

/* What is within the GPU's reach of one type of node. */
typedef struct node_columns {
    cv_gpu_column features;
    cv_gpu_column factors;
    cv_gpu_owners owners; /* for rows that other workers hold */
} node_columns;

struct cv_gpu_loader {
    cv_gnn_run *run;
    cv_gpu_queue *queue;
    cv_gpu_graph graph; /* with a queue of its own, for the advice */
    cv_holdout hidden;  /* for links in a whole graph */
    cv_node_extras extras;
    cv_gpu_column labels;
    node_columns nodes[COVEY_MAX_TYPES];
    cv_gpu_neighbor_sampler *samplers[2]; /* by the step's parity, as are the loads */
    cv_loaded_batch loads[2];

    /* For rows that other workers hold. */
    bool is_shared;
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

static covey_status place_nodes(cv_gpu_loader *self, int type)
{
    cv_gpu_graph *graph = &self->graph;
    node_columns *nodes = &self->nodes[type];
    CV_TRY(cv_gpu_graph_use(graph, &self->extras.factors[type].array, &nodes->factors));
    if (self->is_shared)
        CV_TRY(cv_gpu_owners_open(graph->host, type, self->queue, &nodes->owners));
    if (!self->run->shape->inputs[type].features)
        return COVEY_OK;
    if (!self->is_shared)
        return cv_gpu_graph_features(graph, type, SIZE_MAX, &nodes->features);
    return cv_gpu_graph_use(graph, &graph->host->nodes[type].arrays[CV_NODE_FEATURES],
                            &nodes->features);
}

/* The lists are first in line for the GPU's memory, since sampling reads them a few bytes at a
 * time. */
static covey_status place_graph(cv_gpu_loader *self)
{
    cv_gpu_graph *graph = &self->graph;
    covey_sampling_options sampling = cv_gnn_sampling(self->run);
    cv_gpu_column places;
    for (size_t i = 0; i < CV_COUNT(self->loads); i++) {
        CV_TRY(cv_gpu_neighbor_sampler_create(graph, self->queue, &sampling, &self->samplers[i]));
        cv_gpu_sampler_draw_by_node(self->samplers[i], cv_gnn_draws_by_node(self->run));
    }
    if (!self->run->options->shards_graph && self->run->shape->is_fused)
        CV_TRY(cv_gpu_graph_use(graph, &graph->host->nodes[0].arrays[CV_PLACES], &places));
    CV_TRY(cv_node_extras_find(&self->extras, self->run, graph->host));
    if (self->extras.labels)
        CV_TRY(cv_gpu_graph_use(graph, self->extras.labels, &self->labels));
    self->is_shared = covey_group_workers(graph->host->group) > 1;
    if (self->is_shared)
        CV_TRY(cv_gpu_exchanger_open(self->queue, &self->exchanger));
    for (int type = 0; type < self->run->shape->node_types; type++)
        CV_TRY(place_nodes(self, type));
    return COVEY_OK;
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
    for (int type = 0; type < self->run->shape->node_types; type++)
        free(self->nodes[type].owners.bounds);
    cv_gpu_queue_destroy(self->queue);
    cv_gpu_queue_destroy(self->graph.queue);
    cv_holdout_free(&self->hidden);
    cv_gpu_graph_close(&self->graph);
    cv_node_extras_free(&self->extras);
    free(self);
}

void cv_gpu_loader_lend(cv_gpu_loader *self, cv_network *network)
{
    network->graph = &self->graph;
    network->features = self->nodes->features;
    network->factors = self->nodes->factors;
}

void cv_gpu_loader_forget(cv_gpu_loader *self)
{
    for (size_t i = 0; i < CV_COUNT(self->loads); i++)
        self->loads[i].step = -1;
}

/* Packs a column's rows for all slices' nodes of a type, or for their seeds, into `rows`. */
static covey_status fetch(cv_gpu_loader *self, const cv_loaded_batch *loaded, int type,
                          cv_gpu_column column, bool of_seeds, cv_bytes *rows)
{
    const cv_shape *shape = self->run->shape;
    const cv_pass *passes = loaded->passes.data;
    const cv_gpu_owners *owners = &self->nodes[type].owners;
    int layer = of_seeds ? shape->depth - 1 : CV_INPUTS;
    size_t total = 0;
    for (size_t s = 0; s < loaded->passes.count; s++)
        total += cv_pass_rows(&passes[s], shape, type, layer);
    CV_TRY(CV_GPU_RESERVE(self->queue, CV_GPU_DEVICE, *rows, total * column.row_bytes));
    CV_TRY(
        CV_GPU_RESERVE(self->queue, CV_GPU_DEVICE, self->positions, self->is_shared ? total : 0));
    for (size_t s = 0, at = 0, count; s < loaded->passes.count; s++, at += count) {
        count = cv_pass_rows(&passes[s], shape, type, layer);
        if (self->is_shared)
            cv_gpu_owners_locate(owners, passes[s].nodes[type].handles, count,
                                 self->positions.data + at);
        else
            cv_gpu_gather_nodes(self->queue, column, passes[s].nodes[type].handles, count,
                                rows->data + at * column.row_bytes);
    }
    if (!self->is_shared)
        return cv_gpu_flush(self->queue);
    covey_group *group = self->run->group;
    size_t own = (size_t)covey_row_partition_size(&owners->partition, covey_group_rank(group));
    return cv_gpu_pull(&self->exchanger, group, COVEY_OK, &owners->partition,
                       cv_gpu_packed_rows(column.packed, own, column.row_bytes),
                       cv_ids_of(self->positions.data, total), rows->data);
}

static void describe_sample(const cv_shape *shape, const cv_gpu_sample *sample, cv_pass *pass)
{
    for (int type = 0; type < shape->node_types; type++)
        pass->nodes[type] = (cv_pass_nodes){.counts = sample->nodes[type].hop_counts,
                                            .handles = sample->nodes[type].handles.data};
    for (int type = 0; type < shape->edge_types; type++)
        pass->edges[type] = (cv_pass_edges){.counts = sample->edges[type].hop_counts,
                                            .offsets = sample->edges[type].offsets.data,
                                            .neighbors = sample->edges[type].neighbors.data,
                                            .centers = sample->edges[type].centers.data};
    pass->pairs = sample->pair_ends.count / 2;
    pass->sources = sample->pair_ends.data;
    pass->targets = pass->pairs ? pass->sources + pass->pairs : NULL;
}

static covey_status load(cv_gpu_loader *self, cv_batch *batch, cv_loaded_batch *into)
{
    const cv_shape *shape = self->run->shape;
    const cv_gpu_sample *samples;
    CV_TRY(cv_loaded_batch_begin(into, self->run, batch));
    CV_TRY(cv_gpu_neighbor_sample(self->samplers[batch->step % 2], into->seeds.data,
                                  into->seeds.count, &samples));
    for (size_t s = 0; s < into->passes.count; s++)
        describe_sample(shape, &samples[s], &into->passes.data[s]);
    if (self->labels.bases)
        CV_TRY(
            fetch(self, into, shape->output_types[CV_TARGET], self->labels, true, &into->labels));
    for (int type = 0; type < shape->node_types; type++) {
        const node_columns *nodes = &self->nodes[type];
        if (nodes->factors.bases)
            CV_TRY(fetch(self, into, type, nodes->factors, false, &into->factors[type]));
        /* A row is read several times, so one that is far away is fetched once. Only a fused
         * network can find the others by their handles. */
        if (nodes->features.bases &&
            (self->is_shared || nodes->features.is_pinned || !shape->is_fused))
            CV_TRY(fetch(self, into, type, nodes->features, false, &into->features[type]));
    }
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
