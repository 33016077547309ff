#include "nn/cpu/pass.h"

#include <assert.h>

#define PREFETCH_READERS 4
#define PREFETCH_BYTES 1024

covey_status cv_cpu_list_readers(cv_cpu_state *self, int l)
{
    const int64_t *offsets = self->pass->edges->offsets;
    const int32_t *neighbors = self->pass->edges->neighbors;
    size_t rows = rows_of(self, l - 1);
    size_t nodes = rows_of(self, l);
    CV_TRY(CV_RESERVE(self->layers[l].reader_starts, rows + 2));
    CV_TRY(CV_RESERVE(self->layers[l].readers, nodes + (size_t)offsets[nodes]));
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

/* Some columns of the first layer's input: the rows of `values`, or without those the features. */
typedef struct source {
    const float *values;
    size_t width;
    size_t column;
} source;

/* Lists each node's row and then its neighbours', so that the kernels can fetch ahead. */
static covey_status list_rows(cv_cpu_state *self, source from, size_t first, size_t count)
{
    const int64_t *offsets = self->pass->edges->offsets;
    const int32_t *neighbors = self->pass->edges->neighbors;
    const float *const *features = self->pass->nodes->feature_rows;
    size_t total = count + (size_t)(offsets[first + count] - offsets[first]);
    CV_TRY(CV_RESERVE(self->rows, total + CV_GATHER_AHEAD));
    CV_TRY(CV_RESERVE(self->shares, total));
    const float **rows = self->rows.data;
    for (size_t i = first; i < first + count; i++) {
        *rows++ = from.values ? from.values + i * from.width : features[i];
        for (int64_t e = offsets[i]; e < offsets[i + 1]; e++) {
            size_t neighbor = (size_t)neighbors[e];
            *rows++ = from.values ? from.values + neighbor * from.width : features[neighbor];
        }
    }
    memset(rows, 0, CV_GATHER_AHEAD * sizeof *rows);
    float *shares = self->shares.data;
    for (size_t i = first; self->is_scaled && i < first + count; i++) {
        *shares++ = share_of(self, 2 * i, i);
        for (int64_t e = offsets[i]; e < offsets[i + 1]; e++)
            *shares++ = share_of(self, 2 * i + 1, (size_t)neighbors[e]);
    }
    return COVEY_OK;
}

static covey_status gather_columns(cv_cpu_state *self, source from, size_t first, size_t count)
{
    CV_TRY(list_rows(self, from, first, count));
    cv_gather_fn *gather =
        self->network->is_bf16 ? self->kernels->gather_bf16 : self->kernels->gather_floats;
    size_t mean_at = self->shape->layers[0].in * item_bytes(self);
    for (size_t i = first, at = 0; i < first + count; at += 1 + degree_of(self, i++)) {
        const float *const *rows = self->rows.data + at;
        const float *shares = self->is_scaled ? self->shares.data + at : NULL;
        size_t degree = degree_of(self, i);
        char *own = (char *)input_of(self, 0, i).values + from.column * item_bytes(self);
        if (self->shape->kind->matrices == 1) {
            gather(rows, shares, 1 + degree, from.width, 1, own);
            continue;
        }
        gather(rows, shares, 1, from.width, 1, own);
        if (shares)
            gather(rows + 1, shares + 1, degree, from.width, 1, own + mean_at);
        else
            gather(rows + 1, NULL, degree, from.width, degree ? 1 / (float)degree : 0,
                   own + mean_at);
    }
    return COVEY_OK;
}

/* Where the layer before adds up a later layer's input. */
static float *sums_of(const cv_cpu_state *self, int l)
{
    return self->network->is_bf16 ? self->sums[l % 2].data : (float *)self->layers[l].inputs.data;
}

static covey_status fill_input(cv_cpu_state *self, int l, size_t first, size_t count)
{
    const cv_shape *shape = self->shape;
    size_t width = shape->layers[l].matrix_rows;
    bool is_bf16 = self->network->is_bf16;
    source sources[] = {{.width = shape->features},
                        {.values = self->pass->nodes->embeddings,
                         .width = shape->embedding,
                         .column = shape->features}};
    for (size_t i = 0; l == 0 && i < CV_COUNT(sources); i++)
        if (sources[i].width)
            CV_TRY(gather_columns(self, sources[i], first, count));
    for (size_t i = first; l > 0 && is_bf16 && i < first + count; i++)
        self->kernels->narrow(sums_of(self, l) + i * cv_float_stride(width), width,
                              (cv_bf16 *)input_of(self, l, i).values);
    /* What lies past a row's end takes part in cv_matmul_skipping, and must not be subnormal. */
    for (size_t i = first; l == 0 && !is_bf16 && i < first + count; i++)
        memset((float *)input_of(self, l, i).values + width, 0,
               -width % CV_LINE_FLOATS * sizeof(float));
    cv_matrix rest = input_of(self, l, first + count);
    memset((void *)rest.values, 0, (padded(count) - count) * rest.stride * item_bytes(self));
    return COVEY_OK;
}

static covey_status multiply_tile(cv_cpu_state *self, int l, size_t first, size_t count,
                                  float *tile)
{
    const cv_layer *layer = &self->shape->layers[l];
    if (l == 0 && self->network->has_sparse_features) {
        cv_cpu_sparse_forward(self, first, count, tile);
        return COVEY_OK;
    }
    CV_TRY(fill_input(self, l, first, count));
    cv_matrix weights = {.values = self->network->parameters + layer->weights,
                         .stride = layer->out,
                         .version = self->network->version};
    return cv_matmul(padded(count), layer->matrix_rows, layer->out, input_of(self, l, first),
                     weights, false, tile, layer->out);
}

static void prefetch_row(const void *row, size_t row_bytes)
{
    size_t bytes = CV_MIN(row_bytes, PREFETCH_BYTES);
    for (size_t at = 0; at < bytes + 63; at += 64)
        __builtin_prefetch((const char *)row + CV_MIN(at, bytes - 1), 0, 2);
}

/* Activates a hidden layer's tile, and adds each row to the next layer's rows that read it. */
static void pass_up(cv_cpu_state *self, int l, size_t first, size_t count)
{
    const cv_kernels *kernels = self->kernels;
    const cv_layer *layer = &self->shape->layers[l];
    const uint32_t *starts = self->layers[l + 1].reader_starts.data;
    const uint32_t *readers = self->layers[l + 1].readers.data;
    float *sums = sums_of(self, l + 1);
    float *row = self->tile.data;
    size_t width = layer->out;
    size_t matrices = self->shape->kind->matrices;
    cv_dropout dropout = cv_dropout_of(self->network->dropout);
    uint64_t key = cv_draw(self->pass->dropout_key, (uint64_t)l);
    for (size_t i = first; i < first + count; i++, row += width) {
        kernels->activate(self->network->parameters + layer->bias, width, dropout, cv_draw(key, i),
                          row);
        kernels->mark_row(row, width, self->layers[l].masks.data + i * cv_mask_count(width));
        for (size_t r = starts[i]; r < starts[i + 1]; r++) {
            float *sum = sums + reader_offset(matrices, width, readers[r]);
            float share = share_of(self, readers[r], i);
            if (r + PREFETCH_READERS < starts[first + count])
                prefetch_row(sums + reader_offset(matrices, width, readers[r + PREFETCH_READERS]),
                             width * sizeof *sum);
            kernels->sum_rows((const float *[]){row}, 1, width, share, sum, sum);
        }
    }
}

static covey_status reserve_input(cv_cpu_state *self, int l)
{
    size_t stride = cv_stride_for(self->shape->layers[l].matrix_rows, item_bytes(self));
    return CV_RESERVE(self->layers[l].inputs, padded(rows_of(self, l)) * stride * item_bytes(self));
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
    CV_TRY(CV_RESERVE(self->tile, TILE_ROWS * cv_float_stride(width)));
    memset(sums_of(self, l + 1), 0, sums * sizeof(float));
    for (size_t first = 0; first < rows; first += TILE_ROWS) {
        size_t count = CV_MIN(rows - first, TILE_ROWS);
        CV_TRY(multiply_tile(self, l, first, count, self->tile.data));
        pass_up(self, l, first, count);
    }
    return COVEY_OK;
}

static covey_status run_last_layer(cv_cpu_state *self, int l)
{
    const cv_layer *layer = &self->shape->layers[l];
    const float *bias = self->network->parameters + layer->bias;
    size_t rows = rows_of(self, l);
    CV_TRY(CV_RESERVE(self->outputs, padded(rows) * layer->out));
    float *row = self->outputs.data;
    for (size_t first = 0; first < rows; first += TILE_ROWS)
        CV_TRY(multiply_tile(self, l, first, CV_MIN(rows - first, TILE_ROWS),
                             row + first * layer->out));
    for (size_t i = 0; i < rows; i++, row += layer->out)
        self->kernels->sum_rows(&bias, 1, layer->out, 1, row, row);
    return COVEY_OK;
}

static covey_status begin(cv_cpu_state *self, const cv_network *network, const cv_pass *pass)
{
    assert(network->version != 0);
    self->kernels = self->skipper.kernels = cv_kernels_for(cv_cpu_detect());
    self->network = network;
    self->shape = network->shape;
    self->pass = pass;
    self->is_scaled = pass->nodes->factors || self->shape->kind->matrices == 1;
    return network->has_sparse_features ? cv_cpu_sparse_begin(self) : reserve_input(self, 0);
}

covey_status cv_cpu_forward(cv_nn_space *space, int l)
{
    cv_cpu_state *self = space->state;
    if (l == 0)
        CV_TRY(begin(self, space->network, space->passes));
    return l + 1 < self->shape->depth ? run_hidden_layer(self, l) : run_last_layer(self, l);
}
