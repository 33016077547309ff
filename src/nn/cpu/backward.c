#include "nn/cpu/pass.h"

/* How many of layer `l`'s input columns are trained: the last ones. Features get no gradient. */
static size_t trained_inputs(const cv_cpu_state *self, int l)
{
    return l ? self->shape->layers[l].in : self->shape->embedding;
}

static void transpose(const float *restrict from, size_t from_stride, size_t rows, size_t columns,
                      float *restrict to, size_t to_stride)
{
    for (size_t first = 0; first < rows; first += CV_LINE_FLOATS)
        for (size_t j = 0; j < columns; j++)
            for (size_t i = first; i < CV_MIN(first + CV_LINE_FLOATS, rows); i++)
                to[j * to_stride + i] = from[i * from_stride + j];
}

/* Sums the gradients of the readers of some nodes of the layer before `l`, which ascend. */
static covey_status gather_gradient(cv_cpu_state *self, int l, const uint32_t *nodes, size_t count,
                                    float *out, size_t stride)
{
    size_t width = trained_inputs(self, l);
    size_t matrices = self->shape->kind->matrices;
    const uint32_t *starts = self->layers[l].reader_starts.data;
    const uint32_t *readers = self->layers[l].readers.data;
    size_t most = count ? starts[nodes[count - 1] + 1] - starts[nodes[0]] : 0;
    CV_TRY(CV_RESERVE(self->rows, most + CV_GATHER_AHEAD));
    CV_TRY(CV_RESERVE(self->shares, most));
    const float **rows = self->rows.data;
    for (size_t i = 0; i < count; i++)
        for (size_t r = starts[nodes[i]]; r < starts[nodes[i] + 1]; r++)
            *rows++ = self->sums[l % 2].data + reader_offset(matrices, width, readers[r]);
    memset(rows, 0, CV_GATHER_AHEAD * sizeof *rows);
    rows = self->rows.data;
    const uint32_t *masks = l ? self->layers[l - 1].masks.data : NULL;
    float *shares = self->is_scaled ? self->shares.data : NULL;
    float kept = cv_dropout_of(self->network->dropout).scale;
    for (size_t i = 0; i < count; i++, out += stride) {
        size_t node = nodes[i];
        size_t reads = starts[node + 1] - starts[node];
        for (size_t r = 0; shares && r < reads; r++)
            shares[r] = share_of(self, readers[starts[node] + r], node);
        self->kernels->gather_floats(rows, shares, reads, width, 1, out);
        rows += reads;
        if (masks)
            self->kernels->activate_back(masks + node * cv_mask_count(width), width, kept, out);
    }
    return COVEY_OK;
}

static void add_to_bias(const cv_cpu_state *self, const float *tile, size_t stride, size_t count,
                        size_t width, float *bias)
{
    const float *rows[TILE_ROWS];
    for (size_t i = 0; i < count; i++)
        rows[i] = tile + i * stride;
    self->kernels->sum_rows(rows, count, width, 1, bias, bias);
}

static cv_matrix make_operand(cv_cpu_state *self, float *tile, size_t stride, size_t count,
                              size_t width)
{
    size_t narrow_stride = cv_stride_for(width, sizeof(cv_bf16));
    memset(tile + count * stride, 0, (padded(count) - count) * stride * sizeof *tile);
    if (!self->network->is_bf16)
        return (cv_matrix){.values = tile, .stride = stride};
    for (size_t i = 0; i < padded(count); i++)
        self->kernels->narrow(tile + i * stride, width, self->narrow_tile.data + i * narrow_stride);
    return (cv_matrix){.values = self->narrow_tile.data, .stride = narrow_stride, .is_bf16 = true};
}

/* The weights and their gradient are transposed, so that both products have the tile on the left,
 * where its zeros can be skipped. */
static covey_status begin_products(cv_cpu_state *self, int l)
{
    const cv_layer *layer = &self->shape->layers[l];
    size_t matrices = self->shape->kind->matrices;
    size_t trained = trained_inputs(self, l);
    size_t stride = cv_float_stride(matrices * trained);
    size_t values = layer->out * cv_float_stride(layer->matrix_rows);
    cv_floats *transposed = &self->layers[l].transposed_weights;
    CV_TRY(CV_RESERVE(self->narrow_tile, TILE_ROWS * cv_stride_for(layer->out, sizeof(cv_bf16))));
    CV_TRY(CV_RESERVE(self->transposed_gradient, values));
    memset(self->transposed_gradient.data, 0, values * sizeof(float));
    if (!trained)
        return COVEY_OK;
    CV_TRY(CV_RESERVE(self->sums[l % 2], padded(rows_of(self, l)) * stride));
    CV_TRY(CV_RESERVE(*transposed, layer->out * stride));
    if (self->layers[l].transposed_version == self->network->version)
        return COVEY_OK;
    self->layers[l].transposed_version = self->network->version;
    memset(transposed->data, 0, layer->out * stride * sizeof(float));
    const float *weights = self->network->parameters + layer->weights;
    for (size_t m = 0; m < matrices; m++)
        transpose(weights + ((m + 1) * layer->in - trained) * layer->out, layer->out, trained,
                  layer->out, transposed->data + m * trained, stride);
    return COVEY_OK;
}

/* Adds to the weights' gradient, and passes a tile's on to the layer's input. The nodes have gaps
 * only where no input is trained. */
static covey_status multiply_tile(cv_cpu_state *self, int l, const uint32_t *nodes, size_t count,
                                  cv_matrix tile)
{
    size_t first = nodes[0];
    const char *inputs = input_row(self, l, first);
    if (l == 0)
        CV_TRY(cv_cpu_dense_inputs(self, nodes, count, &inputs));
    const cv_layer *layer = &self->shape->layers[l];
    size_t trained = trained_inputs(self, l);
    size_t columns = self->shape->kind->matrices * trained;
    size_t stride = cv_float_stride(columns);
    cv_matrix transposed = tile;
    transposed.transposed = true;
    CV_TRY(cv_matmul_skipping(&self->skipper, layer->out, padded(count), layer->matrix_rows,
                              transposed, input_matrix(self, l, inputs), true,
                              self->transposed_gradient.data, cv_float_stride(layer->matrix_rows)));
    if (!trained)
        return COVEY_OK;
    float *below = self->sums[l % 2].data + first * stride;
    cv_matrix weights = {.values = self->layers[l].transposed_weights.data,
                         .stride = stride,
                         .version = self->network->version};
    CV_TRY(cv_matmul_skipping(&self->skipper, padded(count), layer->out, columns, tile, weights,
                              false, below, stride));
    /* Where all neighbours have the same share, it is applied once and not for each. */
    for (size_t i = 0; !self->is_scaled && i < count; i++) {
        float *mean = below + i * stride + trained;
        size_t degree = degree_of(self, first + i);
        if (degree)
            self->kernels->sum_rows((const float *[]){mean}, 1, trained, 1 / (float)degree, NULL,
                                    mean);
    }
    return COVEY_OK;
}

static covey_status list_all(cv_cpu_state *self, size_t count)
{
    CV_TRY(CV_RESIZE(self->nodes, count));
    for (size_t i = 0; i < count; i++)
        self->nodes.data[i] = (uint32_t)i;
    return COVEY_OK;
}

covey_status cv_cpu_backward(cv_nn_space *space, int l)
{
    cv_cpu_state *self = space->state;
    const cv_layer *layer = &self->shape->layers[l];
    float *gradient = self->pass->gradient;
    bool is_last = l + 1 == self->shape->depth;
    bool is_sparse = l == 0 && self->network->has_sparse_features;
    size_t stride = is_last ? layer->out : cv_float_stride(layer->out);
    if (is_sparse)
        memset(self->messages.data, 0, rows_of(self, -1) * layer->out * sizeof(float));
    else
        CV_TRY(begin_products(self, l));
    if (l == 0 && cv_cpu_has_families(self))
        CV_TRY(cv_cpu_add_families(self, &self->nodes));
    else
        CV_TRY(list_all(self, rows_of(self, l)));
    const uint32_t *nodes = self->nodes.data;
    size_t rows = self->nodes.count;
    for (size_t first = 0; first < rows; first += TILE_ROWS) {
        size_t count = CV_MIN(rows - first, TILE_ROWS);
        float *tile = is_last ? self->output_gradients.data + first * stride : self->tile.data;
        if (!is_last)
            CV_TRY(gather_gradient(self, l + 1, nodes + first, count, tile, stride));
        add_to_bias(self, tile, stride, count, layer->out, gradient + layer->bias);
        if (is_sparse)
            cv_cpu_sparse_backward(self, first, count, tile, stride);
        else
            CV_TRY(multiply_tile(self, l, nodes + first, count,
                                 make_operand(self, tile, stride, count, layer->out)));
    }
    if (is_sparse)
        cv_cpu_sparse_end(self);
    else
        transpose(self->transposed_gradient.data, cv_float_stride(layer->matrix_rows), layer->out,
                  layer->matrix_rows, gradient + layer->weights, layer->out);
    if (l > 0 || !self->shape->embedding)
        return COVEY_OK;
    CV_TRY(cv_cpu_list_readers(self, 0));
    CV_TRY(list_all(self, rows_of(self, -1)));
    return gather_gradient(self, 0, self->nodes.data, self->nodes.count,
                           self->pass->nodes->embedding_gradients, self->shape->embedding);
}
