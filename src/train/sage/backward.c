#include "train/sage/pass.h"

/* How many of layer `l`'s input columns are trained: the last ones. Features get no gradient. */
static size_t trained_inputs(const cv_sage_pass *pass, int l)
{
    return l ? pass->shape->layers[l].in : pass->shape->embedding;
}

static void transpose(const float *restrict from, size_t from_stride, size_t rows, size_t columns,
                      float *restrict to, size_t to_stride)
{
    for (size_t first = 0; first < rows; first += CV_LINE_FLOATS)
        for (size_t j = 0; j < columns; j++)
            for (size_t i = first; i < CV_MIN(first + CV_LINE_FLOATS, rows); i++)
                to[j * to_stride + i] = from[i * from_stride + j];
}

/* Sums the gradients of the readers of `count` rows of the layer before `l`, from `first` on. */
static covey_status gather_gradient(const cv_sage_pass *pass, cv_sage_space *space, int l,
                                    size_t first, size_t count, float *out, size_t stride)
{
    size_t width = trained_inputs(pass, l);
    const uint32_t *starts = space->layers[l].reader_starts.data + first;
    const uint32_t *readers = space->layers[l].readers.data + starts[0];
    size_t total = starts[count] - starts[0];
    CV_TRY(CV_RESERVE(space->rows, total + CV_GATHER_AHEAD));
    const float **rows = space->rows.data;
    memset(rows + total, 0, CV_GATHER_AHEAD * sizeof *rows);
    for (size_t r = 0; r < total; r++)
        rows[r] = space->sums[l % 2].data + reader_offset(readers[r], width);
    const uint32_t *masks = l ? space->layers[l - 1].masks.data : NULL;
    float scale = cv_dropout_of(pass->dropout).scale;
    for (size_t i = 0; i < count; i++, out += stride) {

        pass->kernels->gather_floats(rows + starts[i] - starts[0], starts[i + 1] - starts[i], width,
                                     1, out);
        if (masks)
            pass->kernels->activate_back(masks + (first + i) * cv_mask_count(width), width, scale,
                                         out);
    }
    return COVEY_OK;
}

static void add_to_bias(const cv_sage_pass *pass, const float *tile, size_t stride, size_t count,
                        size_t width, float *bias)
{
    const float *rows[TILE_ROWS];
    for (size_t i = 0; i < count; i++)
        rows[i] = tile + i * stride;
    pass->kernels->sum_rows(rows, count, width, 1, bias, bias);
}

static cv_matrix make_operand(const cv_sage_pass *pass, cv_sage_space *space, float *tile,
                              size_t stride, size_t count, size_t width)
{
    size_t narrow_stride = stride_for(width, sizeof(cv_bf16));
    memset(tile + count * stride, 0, (padded(count) - count) * stride * sizeof *tile);
    if (!pass->is_bf16)
        return (cv_matrix){tile, stride};
    for (size_t i = 0; i < padded(count); i++)
        pass->kernels->narrow(tile + i * stride, width,
                              space->narrow_tile.data + i * narrow_stride);
    return (cv_matrix){space->narrow_tile.data, narrow_stride, .is_bf16 = true};
}

/* The weights and their gradient are transposed, so that both products have the tile on the left,
 * where its zeros can be skipped. */
static covey_status begin_products(const cv_sage_pass *pass, cv_sage_space *space, int l)
{
    const cv_sage_layer *layer = &pass->shape->layers[l];
    size_t trained = trained_inputs(pass, l);
    size_t stride = float_stride(2 * trained);
    cv_floats *turned = &space->layers[l].turned_weights;
    CV_TRY(CV_RESERVE(space->narrow_tile, TILE_ROWS * stride_for(layer->out, sizeof(cv_bf16))));
    CV_TRY(CV_RESERVE(space->turned_gradient, layer->out * float_stride(2 * layer->in)));
    memset(space->turned_gradient.data, 0,
           layer->out * float_stride(2 * layer->in) * sizeof(float));
    if (!trained)
        return COVEY_OK;
    CV_TRY(CV_RESERVE(space->sums[l % 2], padded(rows_of(pass, l)) * stride));
    CV_TRY(CV_RESERVE(*turned, layer->out * stride));
    if (pass->version && space->layers[l].turned_version == pass->version)
        return COVEY_OK;
    space->layers[l].turned_version = pass->version;
    memset(turned->data, 0, layer->out * stride * sizeof(float));
    for (size_t half = 0; half < 2; half++)
        transpose(pass->parameters + layer->weights +
                      ((half + 1) * layer->in - trained) * layer->out,
                  layer->out, trained, layer->out, turned->data + half * trained, stride);
    return COVEY_OK;
}

/* Adds to the weights' gradient, and passes a tile's on to the layer's input. Each neighbour gets
 * its share of the mean's. */
static covey_status multiply_tile(const cv_sage_pass *pass, cv_sage_space *space, int l,
                                  size_t first, size_t count, cv_matrix tile)
{
    const cv_sage_layer *layer = &pass->shape->layers[l];
    size_t trained = trained_inputs(pass, l);
    size_t stride = float_stride(2 * trained);
    cv_matrix turned = {tile.values, tile.stride, true, tile.is_bf16};
    cv_matrix input = {input_row(pass, space, l, first), input_stride(pass, l), false,
                       pass->is_bf16};
    CV_TRY(cv_matmul_skipping(&space->skipper, layer->out, padded(count), 2 * layer->in, turned,
                              input, true, space->turned_gradient.data,
                              float_stride(2 * layer->in)));
    if (!trained)
        return COVEY_OK;
    float *below = space->sums[l % 2].data + first * stride;
    cv_matrix weights = {space->layers[l].turned_weights.data, stride, .version = pass->version};
    CV_TRY(cv_matmul_skipping(&space->skipper, padded(count), layer->out, 2 * trained, tile,
                              weights, false, below, stride));
    for (size_t i = 0; i < count; i++) {
        float *mean = below + i * stride + trained;
        size_t degree = degree_of(pass, first + i);
        if (degree)
            pass->kernels->sum_rows((const float *[]){mean}, 1, trained, 1 / (float)degree, NULL,
                                    mean);
    }
    return COVEY_OK;
}

static covey_status run_layer(const cv_sage_pass *pass, cv_sage_space *space, int l,
                              float *gradient)
{
    const cv_sage_layer *layer = &pass->shape->layers[l];
    bool is_last = l + 1 == pass->shape->depth;
    bool is_sparse = l == 0 && pass->has_sparse_features;
    size_t rows = rows_of(pass, l);
    size_t stride = is_last ? layer->out : float_stride(layer->out);
    if (is_sparse)
        memset(space->messages.data, 0, pass->nodes->count * layer->out * sizeof(float));
    else
        CV_TRY(begin_products(pass, space, l));
    for (size_t first = 0; first < rows; first += TILE_ROWS) {
        size_t count = CV_MIN(rows - first, TILE_ROWS);
        float *tile = is_last ? space->outputs.data + first * stride : space->tile.data;
        if (!is_last)
            CV_TRY(gather_gradient(pass, space, l + 1, first, count, tile, stride));
        add_to_bias(pass, tile, stride, count, layer->out, gradient + layer->bias);
        if (is_sparse)
            cv_sage_sparse_backward(pass, space, first, count, tile, stride, gradient);
        else
            CV_TRY(multiply_tile(pass, space, l, first, count,
                                 make_operand(pass, space, tile, stride, count, layer->out)));
    }
    if (is_sparse)
        cv_sage_sparse_end(pass, space, gradient);
    else
        transpose(space->turned_gradient.data, float_stride(2 * layer->in), layer->out,
                  2 * layer->in, gradient + layer->weights, layer->out);
    return COVEY_OK;
}

covey_status cv_sage_backward(const cv_sage_pass *pass, cv_sage_space *space, float *gradient)
{
    space->skipper.kernels = pass->kernels;
    memset(gradient, 0, pass->shape->parameters * sizeof *gradient);
    for (int l = pass->shape->depth - 1; l >= 0; l--)
        CV_TRY(run_layer(pass, space, l, gradient));
    if (!pass->shape->embedding)
        return COVEY_OK;
    CV_TRY(cv_sage_list_readers(pass, space, 0));
    return gather_gradient(pass, space, 0, 0, pass->nodes->count, pass->embedding_gradients,
                           pass->shape->embedding);
}
