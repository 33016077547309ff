/* The layers over all edges of a graph that is spread over the workers. The mean is linear, so each
 * node's row is multiplied first, by its owner, and only the products travel. */
#include "nn/cpu/infer.h"

#include "control/control.h"
#include "nn/cpu/kernels.h"
#include "nn/cpu/matmul.h"
#include "nn/factors.h"

/* Every product has exactly this many rows, so that oneDNN takes the same path for a node wherever
 * it lies in its part. It is a multiple of all of oneDNN's register blocks. */
#define TILE_ROWS 96
/* The embeddings that are pulled at a time. */
#define ROUND_BYTES ((size_t)8 << 20)

typedef struct tile {
    const uint32_t *ids;
    const float *features;
    size_t first;
    size_t count;
    const cv_nonzero *nonzeros; /* of the first row, if the features are sparse */
} tile;

typedef struct inference {
    const cv_kernels *kernels;
    const cv_shape *shape;
    const cv_layer *layer;
    const float *parameters;
    size_t first_tile; /* of the round */
    cv_uint32s ids;
    cv_floats embeddings;
    bool is_first;
    bool is_last;
    CV_VECTOR(tile) tiles;
    size_t stride;
    float *values;   /* each own node's input, then its own term, then its output */
    float *messages; /* its term in its neighbours' means */
    float *scratch;
    size_t scratch_stride; /* by thread */
    bool *wanted;
    cv_own_factors factors;
} inference;

static void copy_rows(const float *from, size_t from_stride, size_t rows, size_t width, float *to,
                      size_t to_stride)
{
    for (size_t i = 0; i < rows; i++)
        memcpy(to + i * to_stride, from + i * from_stride, width * sizeof *to);
}

/* Gives a tile's products their factors. With one matrix, the own term is made from the message. */
static void finish_tile(const inference *self, const tile *rows)
{
    const cv_factors *factors = self->factors.rows;
    size_t out = self->layer->out;
    for (size_t node = rows->first; node < rows->first + rows->count; node++) {
        float *own = self->values + node * self->stride;
        float *message = self->messages + node * out;
        if (self->shape->kind->matrices == 1)
            memcpy(own, message, out * sizeof *own);
        for (size_t i = 0; factors && i < out; i++) {
            own[i] *= factors[node].own;
            message[i] *= factors[node].sent;
        }
    }
    cv_control_report_progress();
}

static covey_status multiply_sparse_tile(void *context, size_t task, int thread)
{
    (void)thread;
    const inference *self = context;
    const tile *rows = &self->tiles.data[task];
    const cv_nonzero *nonzeros = rows->nonzeros;
    size_t starts[] = {cv_mean_weights(self->layer), self->layer->weights};
    size_t out = self->layer->out;
    for (size_t node = rows->first; node < rows->first + rows->count; node++) {
        float *products[] = {self->messages + node * out, self->values + node * self->stride};
        for (size_t m = 0; m < self->shape->kind->matrices && m < CV_COUNT(starts); m++) {
            memset(products[m], 0, out * sizeof(float));
            self->kernels->gather_nonzeros(nonzeros, self->parameters + starts[m], out,
                                           products[m]);
        }
        while (nonzeros++->value != 0)
            continue;
    }
    finish_tile(self, rows);
    return COVEY_OK;
}

static covey_status multiply_tile(void *context, size_t task, int thread)
{
    const inference *self = context;
    const tile *rows = &self->tiles.data[self->first_tile + task];
    size_t in = self->layer->in;
    size_t out = self->layer->out;
    float *input = self->scratch + (size_t)thread * self->scratch_stride;
    float *product = input + TILE_ROWS * in;
    float *values = self->values + rows->first * self->stride;
    size_t features = self->shape->features;
    size_t embedding = self->shape->embedding;
    if (!self->is_first)
        copy_rows(values, self->stride, rows->count, in, input, in);
    if (self->is_first && features)
        copy_rows(rows->features, features, rows->count, features, input, in);
    if (self->is_first && embedding)
        copy_rows(self->embeddings.data +
                      (rows->first - self->tiles.data[self->first_tile].first) * embedding,
                  embedding, rows->count, embedding, input + features, in);
    memset(input + rows->count * in, 0, (TILE_ROWS - rows->count) * in * sizeof *input);
    for (size_t m = 0; m < self->shape->kind->matrices; m++) {
        bool is_mean = m + 1 == self->shape->kind->matrices;
        cv_matrix weights = {.values = self->parameters + self->layer->weights + m * in * out,
                             .stride = out};
        CV_TRY(cv_matmul(TILE_ROWS, in, out, (cv_matrix){.values = input, .stride = in}, weights,
                         false, product, out));
        copy_rows(product, out, rows->count, out,
                  is_mean ? self->messages + rows->first * out : values,
                  is_mean ? out : self->stride);
    }
    finish_tile(self, rows);
    return COVEY_OK;
}

static void add_neighbors(void *context, size_t node, const void *const *rows, size_t degree)
{
    const inference *self = context;
    const float *bias = self->parameters + self->layer->bias;
    float *row = self->values + node * self->stride;
    size_t width = self->layer->out;
    float factor = self->factors.rows ? self->factors.rows[node].mean : 1;
    if (degree)
        self->kernels->sum_rows((const float *const *)rows, degree, width, factor / (float)degree,
                                row, row);
    if (self->is_last)
        self->kernels->sum_rows(&bias, 1, width, 1, row, row);
    else
        self->kernels->activate(bias, width, cv_dropout_of(0), 0, row);
}

static covey_status set_up(inference *self, const covey_graph *graph, const cv_shape *shape,
                           const cv_outputs *outputs, bool held_out_only)
{
    const covey_group *group = graph->group;
    const cv_sparse_features *sparse = &graph->nodes[0].sparse;
    size_t nodes = 0;
    for (size_t own = 0; own < outputs->part_count; own++) {
        const covey_part_nodes *part = &outputs->parts[own];
        size_t p = (size_t)covey_group_rank(group) + own * (size_t)covey_group_workers(group);
        for (size_t row = 0; row < part->count; row += TILE_ROWS) {
            tile next = {.ids = part->ids + row,
                         .features = part->features ? part->features + row * shape->features : NULL,
                         .first = nodes + row,
                         .count = CV_MIN(part->count - row, TILE_ROWS)};
            if (sparse->bases)
                next.nonzeros = (const cv_nonzero *)(sparse->bases[p] + sparse->starts[p][row]);
            CV_TRY(CV_PUSH(self->tiles, next));
        }
        nodes += part->count;
    }
    for (int l = 0; l < shape->depth; l++) {
        const cv_layer *layer = &shape->layers[l];
        self->stride = CV_MAX(self->stride, layer->out);
        self->scratch_stride = CV_MAX(self->scratch_stride, TILE_ROWS * (layer->in + layer->out));
    }
    self->values = cv_allocate(nodes, self->stride * sizeof(float));
    self->messages = cv_allocate(nodes, self->stride * sizeof(float));
    self->scratch =
        cv_allocate((size_t)cv_group_threads(group), self->scratch_stride * sizeof(float));
    if (!self->values || !self->messages || !self->scratch)
        return COVEY_ERR_MEMORY;
    if (!held_out_only)
        return COVEY_OK;
    CV_TRY(CV_NEW(self->wanted, nodes));
    bool *wanted = self->wanted;
    for (const covey_part_nodes *part = outputs->parts; part < outputs->parts + outputs->part_count;
         part++)
        for (size_t row = 0; row < part->count; row++)
            *wanted++ = part->splits[row] >= COVEY_SPLIT_VAL;
    return COVEY_OK;
}

/* The first layer's products, with the embeddings of only a few tiles in memory at a time. */
static covey_status multiply_in_rounds(inference *self, covey_group *group,
                                       const cv_inference *given)
{
    size_t width = self->shape->embedding;
    size_t round_tiles = ROUND_BYTES / (TILE_ROWS * (width * sizeof(float) + 64)) + 1;
    int64_t most = (int64_t)self->tiles.count;
    CV_TRY(covey_group_allreduce(group, COVEY_MAX, COVEY_INT64, 1, &most));
    for (size_t first = 0; first < (size_t)most; first += round_tiles) {
        size_t tiles =
            first < self->tiles.count ? CV_MIN(self->tiles.count - first, round_tiles) : 0;
        size_t count = 0;
        CV_TRY(CV_RESERVE(self->ids, tiles * TILE_ROWS));
        CV_TRY(CV_RESERVE(self->embeddings, tiles * TILE_ROWS * width));
        for (size_t t = first; t < first + tiles; count += self->tiles.data[t++].count)
            memcpy(self->ids.data + count, self->tiles.data[t].ids,
                   self->tiles.data[t].count * sizeof(uint32_t));
        covey_ids ids = {.dtype = COVEY_INT32, .count = count, .values = self->ids.data};
        CV_TRY(given->pull(given->context, ids, self->embeddings.data));
        self->first_tile = first;
        CV_TRY(cv_pool_run(cv_group_pool(group), tiles, multiply_tile, self));
    }
    self->first_tile = 0;
    return COVEY_OK;
}

covey_status cv_cpu_infer(cv_nn_space *space, const cv_network *network, const cv_inference *given,
                          cv_outputs *result)
{
    (void)space;
    const cv_shape *shape = network->shape;
    covey_graph *graph = given->graph;
    covey_group *group = graph->group;
    cv_outputs outputs = {0};
    CV_TRY(covey_graph_own_nodes(graph, 0, &outputs.parts, &outputs.part_count));
    bool is_sparse;
    CV_TRY(cv_nn_keep_sparse(graph, shape, &is_sparse));
    inference self = {.kernels = cv_kernels_for(cv_cpu_detect()),
                      .shape = shape,
                      .parameters = network->parameters};
    covey_status status = set_up(&self, graph, shape, &outputs, given->held_out_only);
    CV_THEN(status, cv_own_factors_find(graph, shape->kind, &self.factors));

    for (int l = 0; l < shape->depth; l++) {
        self.layer = &shape->layers[l];
        self.is_first = l == 0;
        self.is_last = l + 1 == shape->depth;
        if (l == 0 && shape->embedding)
            CV_THEN(status, multiply_in_rounds(&self, group, given));
        else
            CV_THEN(status,
                    cv_pool_run(cv_group_pool(group), self.tiles.count,
                                l == 0 && is_sparse ? multiply_sparse_tile : multiply_tile, &self));
        CV_THEN(status, covey_graph_sweep(graph, 0, self.messages, self.layer->out * sizeof(float),
                                          self.is_last ? self.wanted : NULL, add_neighbors, &self));
    }
    free(self.tiles.data);
    free(self.ids.data);
    free(self.embeddings.data);
    free(self.messages);
    free(self.scratch);
    free(self.wanted);
    cv_arena_free(&self.factors.arena);
    if (status != COVEY_OK) {
        free(self.values);
        return status;
    }
    outputs.values = self.values;
    outputs.stride = self.stride;
    *result = outputs;
    return COVEY_OK;
}
