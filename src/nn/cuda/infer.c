/* The layers over all edges. Each worker computes every node, in order of id, so the bits depend on
 * neither the workers nor the parts. */
#include "control/control.h"
#include "nn/cuda/pass.h"

/* The most that a tile's input and output take together. */
#define TILE_BYTES ((size_t)256 << 20)

typedef struct job {
    const cv_inference *given;
    const cv_network *network;
    const cv_gpu_layout *layout;
    cv_gpu_queue *queue;
    size_t nodes;
    size_t tile_rows;
    cv_aggregate_graph_args lists;

    float *input;   /* of a tile */
    int64_t *ids;   /* of a tile */
    float *below;   /* by id: the embeddings, or the outputs of the layer before */
    float *above;   /* the present layer's: by id, or of a tile if it is the last */
    float *fetched; /* pinned: a tile of the last layer's */
    size_t *starts; /* by part: its first row in the result, if it is this worker's */
} job;

/* A row for every node may be too much for the GPU, and gives the same bits from pinned memory. */
static covey_status allocate_rows(job *self, size_t rows, size_t width, float **values)
{
    covey_status status = CV_GPU_NEW(self->queue, CV_GPU_DEVICE, *values, rows * width);
    if (status == COVEY_ERR_MEMORY)
        status = CV_GPU_NEW(self->queue, CV_GPU_PINNED, *values, rows * width);
    return status;
}

static covey_status use_lists(job *self)
{
    cv_gpu_graph *whole = self->network->graph;
    cv_array *arrays = whole->host->edges[0].lists[0]->arrays;
    cv_gpu_column places;
    cv_gpu_column offsets;
    cv_gpu_column neighbors;
    CV_TRY(cv_gpu_graph_use(whole, &whole->host->nodes[0].arrays[CV_PLACES], &places));
    CV_TRY(cv_gpu_graph_use(whole, &arrays[CV_OFFSETS], &offsets));
    CV_TRY(cv_gpu_graph_use(whole, &arrays[CV_NEIGHBORS], &neighbors));
    self->lists = (cv_aggregate_graph_args){.places = (const uint32_t *const *)places.bases,
                                            .offsets = (const int64_t *const *)offsets.bases,
                                            .neighbors = (const uint64_t *const *)neighbors.bases};
    return COVEY_OK;
}

static covey_status set_up(job *self, cv_outputs *outputs)
{
    const cv_shape *shape = self->layout->shape;
    const covey_graph *graph = self->given->graph;
    size_t widest = 1;
    for (int l = 0; l < shape->depth; l++)
        widest = CV_MAX(widest, self->layout->layers[l].in + self->layout->layers[l].out);
    self->tile_rows = CV_MIN(TILE_BYTES / sizeof(float) / widest + 1, self->nodes);
    CV_TRY(use_lists(self));
    CV_TRY(allocate_rows(self, self->tile_rows, widest, &self->input));
    CV_TRY(CV_GPU_NEW(self->queue, CV_GPU_PINNED, self->fetched,
                      self->tile_rows * self->layout->layers[shape->depth - 1].out));
    CV_TRY(CV_NEW(self->starts, (size_t)graph->info.parts));
    size_t own = 0;
    for (int part = covey_group_rank(graph->group); part < graph->info.parts;
         part += covey_group_workers(graph->group)) {
        self->starts[part] = own;
        own += graph->nodes[0].arrays[CV_NODE_IDS].sizes[part];
    }
    float *values = cv_allocate(own, shape->outputs * sizeof(float));
    *outputs = (cv_outputs){.width = shape->outputs,
                            .values = {values, values},
                            .strides = {shape->outputs, shape->outputs}};
    return values ? COVEY_OK : COVEY_ERR_MEMORY;
}

static covey_status pull_embeddings(job *self)
{
    size_t width = self->layout->shape->embedding;
    CV_TRY(CV_GPU_NEW(self->queue, CV_GPU_DEVICE, self->ids, self->tile_rows));
    CV_TRY(allocate_rows(self, self->nodes, width, &self->below));
    for (size_t first = 0; first < self->nodes; first += self->tile_rows) {
        size_t count = CV_MIN(self->nodes - first, self->tile_rows);
        CV_GPU_LAUNCH(self->queue, count_ids, count, .first = (int64_t)first, .ids = self->ids);
        CV_TRY(self->given->pull(self->given->context, cv_ids_of(self->ids, count),
                                 self->below + first * width));
        cv_control_report_progress();
    }
    return COVEY_OK;
}

static void aggregate(const job *self, int l, bool of_features, size_t first, size_t count)
{
    const cv_shape *shape = self->layout->shape;
    size_t width = of_features ? shape->features : l ? shape->layers[l].in : shape->embedding;
    cv_gpu_source from = {.values = of_features ? NULL : self->below,
                          .stride = l ? self->layout->layers[l - 1].out : width,
                          .width = width,
                          .features = self->network->features,
                          .factor_parts = (const cv_factors *const *)self->network->factors.bases,
                          .part_bits = self->given->graph->part_bits,
                          .is_hidden = l > 0};
    cv_gpu_terms to = cv_gpu_terms_of(self->layout, l, of_features, self->input, false, count);
    CV_GPU_LAUNCH_BESIDE(self->queue, aggregate_graph, count * to.width / CV_QUAD, .from = from,
                         .to = to, .first = first, .places = self->lists.places,
                         .offsets = self->lists.offsets, .neighbors = self->lists.neighbors);
}

static void keep_own_rows(const job *self, size_t first, size_t count, size_t stride,
                          cv_outputs *outputs)
{
    const covey_graph *whole = self->network->graph->host;
    const covey_group *group = self->given->graph->group;
    const uint32_t *places = (const uint32_t *)whole->nodes[0].arrays[CV_PLACES].bases[0] + first;
    for (size_t i = 0; i < count; i++) {
        uint32_t part = cv_place_part(places[i], whole->part_bits);
        size_t row = self->starts[part] + cv_place_row(places[i], whole->part_bits);
        if ((int)part % covey_group_workers(group) == covey_group_rank(group))
            memcpy(outputs->values[0] + row * outputs->width, self->fetched + i * stride,
                   outputs->width * sizeof(float));
    }
}

static covey_status run_layer(job *self, int l, cv_outputs *outputs)
{
    const cv_gpu_layer *layer = &self->layout->layers[l];
    bool is_last = l + 1 == self->layout->shape->depth;
    CV_TRY(allocate_rows(self, is_last ? self->tile_rows : self->nodes, layer->out, &self->above));
    for (size_t first = 0; first < self->nodes; first += self->tile_rows) {
        size_t count = CV_MIN(self->nodes - first, self->tile_rows);
        aggregate(self, l, true, first, count);
        aggregate(self, l, false, first, count);
        cv_gpu_multiply(self->queue,
                        (cv_gpu_product){.rows = count,
                                         .inner = layer->in,
                                         .columns = layer->out,
                                         .a = {.values = self->input, .stride = layer->in},
                                         .b = {.values = self->network->parameters + layer->start,
                                               .stride = layer->out},
                                         .c = self->above + (is_last ? 0 : first * layer->out),
                                         .c_stride = layer->out});
        if (is_last)
            cv_gpu_copy(self->queue, self->fetched, self->above,
                        count * layer->out * sizeof(float));
        CV_TRY(cv_gpu_wait(self->queue));
        if (is_last)
            keep_own_rows(self, first, count, layer->out, outputs);
        cv_control_report_progress();
    }
    cv_gpu_release(self->queue, self->below);
    self->below = self->above;
    self->above = NULL;
    return COVEY_OK;
}

covey_status cv_gpu_infer(cv_nn_space *space, const cv_network *network, const cv_inference *given,
                          cv_outputs *result)
{
    cv_outputs outputs = {0};
    cv_gpu_layout layout = cv_gpu_layout_of(network->shape);
    job self = {.given = given,
                .network = network,
                .layout = &layout,
                .queue = space->queue,
                .nodes = (size_t)given->graph->nodes[0].info.count};
    /* Whoever reads the outputs finds their nodes in these arrays, which this maps. */
    CV_TRY(covey_graph_own_nodes(given->graph, 0, &(const covey_part_nodes *){0}, &(size_t){0}));
    covey_status status = set_up(&self, &outputs);
    if (network->shape->embedding)
        CV_THEN(status, pull_embeddings(&self));
    for (int l = 0; l < self.layout->shape->depth; l++)
        CV_THEN(status, run_layer(&self, l, &outputs));
    void *taken[] = {self.input, self.ids, self.below, self.above, self.fetched};
    for (size_t i = 0; i < CV_COUNT(taken); i++)
        cv_gpu_release(self.queue, taken[i]);
    free(self.starts);
    if (status == COVEY_OK)
        *result = outputs;
    else
        cv_outputs_free(&outputs);
    return status;
}
