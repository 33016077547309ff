#include "nn/cpu/pass.h"

#include <assert.h>

#define PREFETCH_READERS 4

covey_status cv_cpu_list_readers(cv_cpu_state *self, int l)
{
    const int64_t *offsets = self->pass->edges->offsets;
    const int32_t *neighbors = self->pass->edges->neighbors;
    size_t rows = rows_of(self, l - 1);
    size_t nodes = rows_of(self, l);
    CV_TRY(CV_RESERVE(self->layers[l].reader_starts, rows + 2));
    CV_TRY(CV_RESIZE(self->layers[l].readers, nodes + (size_t)offsets[nodes]));
    uint32_t *starts = self->layers[l].reader_starts.data;
    uint32_t *readers = self->layers[l].readers.data;
    starts[0] = 0;
    starts[1] = 0;
    for (size_t i = 0; i < rows; i++)
        starts[i + 2] = i < nodes;
    for (int64_t e = 0; e < offsets[nodes]; e++)
        starts[(size_t)neighbors[e] + 2]++;
    for (size_t i = 0; i < rows; i++)
        starts[i + 2] += starts[i + 1];
    for (uint32_t i = 0; i < nodes; i++) {
        readers[starts[i + 1]++] = 2 * i;
        for (int64_t e = offsets[i]; e < offsets[i + 1]; e++)
            readers[starts[neighbors[e] + 1]++] = 2 * i + 1;
    }
    return COVEY_OK;
}

/* Where the layer before adds up a later layer's input. */
static float *sums_of(const cv_cpu_state *self, int l)
{
    return self->network->is_bf16 ? self->sums[l % 2].data : (float *)self->layers[l].inputs.data;
}

static covey_status multiply_tile(cv_cpu_state *self, int l, size_t first, size_t count)
{
    size_t width = self->shape->layers[l].matrix_rows;
    if (l == 0) {
        cv_cpu_sparse_forward(self, first, count, self->tile.data);
        return COVEY_OK;
    }
    for (size_t i = first; self->network->is_bf16 && i < first + count; i++)
        self->kernels->narrow(sums_of(self, l) + i * cv_float_stride(width), width,
                              (cv_bf16 *)input_row(self, l, i));
    return times_weights(self, l, input_row(self, l, first), padded(count), self->tile.data);
}

/* Gives a node's input times the weights. A layer's `rows` nodes must be asked for in order. */
static covey_status find_product(cv_cpu_state *self, int l, size_t node, size_t rows,
                                 float **product)
{
    if (l == 0 && !self->network->has_sparse_features)
        return cv_cpu_dense_product(self, node, product);
    *product = self->tile.data + node % TILE_ROWS * self->shape->layers[l].out;
    return node % TILE_ROWS ? COVEY_OK
                            : multiply_tile(self, l, node, CV_MIN(rows - node, TILE_ROWS));
}

/* Adds a hidden node's output to the next layer's rows that read it. */
static void pass_up(const cv_cpu_state *self, int l, size_t node, const float *row)
{
    const uint32_t *starts = self->layers[l + 1].reader_starts.data;
    const cv_uint32s *readers = &self->layers[l + 1].readers;
    float *sums = sums_of(self, l + 1);
    size_t width = self->shape->layers[l].out;
    size_t matrices = self->shape->kind->matrices;
    for (size_t r = starts[node]; r < starts[node + 1]; r++) {
        float *sum = sums + reader_offset(matrices, width, readers->data[r]);
        float share = share_of(self, readers->data[r], node);
        if (r + PREFETCH_READERS < readers->count)
            cv_row_prefetch_as(
                sums + reader_offset(matrices, width, readers->data[r + PREFETCH_READERS]),
                width * sizeof *sum, true);
        self->kernels->sum_rows(&row, 1, width, share, sum, sum);
    }
}

static covey_status reserve_input(cv_cpu_state *self, int l)
{
    size_t rows = rows_of(self, l);
    CV_TRY(CV_RESERVE(self->layers[l].inputs, padded(rows) * input_bytes(self, l)));
    memset(input_row(self, l, rows), 0, (padded(rows) - rows) * input_bytes(self, l));
    return COVEY_OK;
}

static covey_status run_hidden_layer(cv_cpu_state *self, int l)
{
    size_t width = self->shape->layers[l].out;
    size_t rows = rows_of(self, l);
    size_t sums = rows_of(self, l + 1) * cv_float_stride(self->shape->layers[l + 1].matrix_rows);
    CV_TRY(cv_cpu_list_readers(self, l + 1));
    CV_TRY(reserve_input(self, l + 1));
    CV_TRY(CV_RESERVE(self->sums[(l + 1) % 2], sums));
    CV_TRY(CV_RESERVE(self->layers[l].masks, rows * cv_mask_count(width)));
    memset(sums_of(self, l + 1), 0, sums * sizeof(float));
    const float *bias = self->network->parameters + self->shape->layers[l].bias;
    cv_dropout dropout = cv_dropout_of(self->network->dropout);
    uint64_t key = cv_draw(self->pass->dropout_key, (uint64_t)l);
    for (size_t i = 0; i < rows; i++) {
        float *row;
        CV_TRY(find_product(self, l, i, rows, &row));
        self->kernels->activate(bias, width, dropout, cv_draw(key, i), row);
        self->kernels->mark_row(row, width, self->layers[l].masks.data + i * cv_mask_count(width));
        pass_up(self, l, i, row);
    }
    return COVEY_OK;
}

static covey_status run_last_layer(cv_cpu_state *self, int l)
{
    const cv_layer *layer = &self->shape->layers[l];
    const float *bias = self->network->parameters + layer->bias;
    size_t rows = rows_of(self, l);
    CV_TRY(CV_RESERVE(self->outputs, rows * layer->out));
    for (size_t i = 0; i < rows; i++) {
        float *row;
        CV_TRY(find_product(self, l, i, rows, &row));
        self->kernels->sum_rows(&bias, 1, layer->out, 1, row, self->outputs.data + i * layer->out);
    }
    return COVEY_OK;
}

static void begin(cv_cpu_state *self, const cv_network *network, const cv_pass *pass)
{
    assert(network->version != 0);
    self->kernels = self->skipper.kernels = cv_kernels_for(cv_cpu_detect());
    self->network = network;
    self->shape = network->shape;
    self->pass = pass;
    self->is_scaled = pass->nodes->factors || self->shape->kind->matrices == 1;
}

covey_status cv_cpu_share(cv_nn_space *space, const cv_network *network, cv_shared_rows *shared,
                          size_t tile)
{
    begin(space->state, network, shared->passes);
    return cv_cpu_dense_share(space->state, shared, tile);
}

covey_status cv_cpu_forward(cv_nn_space *space, int l)
{
    cv_cpu_state *self = space->state;
    if (l == 0) {
        begin(self, space->network, space->passes);
        CV_TRY(self->network->has_sparse_features ? cv_cpu_sparse_begin(self)
                                                  : cv_cpu_dense_begin(self));
    }
    CV_TRY(CV_RESERVE(self->tile, TILE_ROWS * cv_float_stride(self->shape->layers[l].out)));
    return l + 1 < self->shape->depth ? run_hidden_layer(self, l) : run_last_layer(self, l);
}
