/* What the parts of GraphSAGE's pass over a sample share.
 *
 * Nodes are in order of hop, so each layer works on a prefix of them: the last layer on the seeds,
 * the one before on the seeds and the first hop, and so on. Both ways go a tile of rows at a time,
 * so that what one stage writes is still in cache for the next. A hidden layer's outputs and their
 * gradient are never stored whole: a tile is added into the next layer's input, which has far fewer
 * rows, and its gradient is gathered from there. */
#ifndef CV_TRAIN_SAGE_PASS_H
#define CV_TRAIN_SAGE_PASS_H

#include "train/sage/gradient.h"

#define TILE_ROWS 192
/* A last tile is padded with zeros to a multiple of this, so that the products have few shapes. */
#define ROW_STEP 32

/* How many nodes layer `l` gives an output. The features and embeddings count as layer -1. */
static inline size_t rows_of(const cv_sage_pass *pass, int l)
{
    size_t rows = 0;
    for (int hop = 0; hop < pass->shape->depth - l; hop++)
        rows += (size_t)pass->nodes->hop_counts[hop];
    return rows;
}

static inline size_t degree_of(const cv_sage_pass *pass, size_t node)
{
    return (size_t)(pass->edges->offsets[node + 1] - pass->edges->offsets[node]);
}

static inline size_t padded(size_t rows)
{
    return (rows + ROW_STEP - 1) / ROW_STEP * ROW_STEP;
}

/* An odd number of cache lines. The product for the weights' gradient walks down the columns of
 * both its operands, and at a stride such as 256 those fall into a few sets of the cache. */
static inline size_t stride_for(size_t width, size_t item_bytes)
{
    return ((width * item_bytes + 63) / 64 | 1) * 64 / item_bytes;
}

static inline size_t float_stride(size_t width)
{
    return stride_for(width, sizeof(float));
}

static inline size_t item_bytes(const cv_sage_pass *pass)
{
    return pass->is_bf16 ? sizeof(cv_bf16) : sizeof(float);
}

static inline size_t input_stride(const cv_sage_pass *pass, int l)
{
    return stride_for(2 * pass->shape->layers[l].in, item_bytes(pass));
}

static inline char *input_row(const cv_sage_pass *pass, const cv_sage_space *space, int l,
                              size_t row)
{
    return space->layers[l].inputs.data + row * input_stride(pass, l) * item_bytes(pass);
}

/* A reader is one half of a row of the next layer's input: twice the row, plus 1 for the mean. This
 * is its place in an array of floats whose halves have `width`. */
static inline size_t reader_offset(uint32_t reader, size_t width)
{
    return reader / 2 * float_stride(2 * width) + reader % 2 * width;
}

/* Lists who in layer `l` reads each row of the layer before. */
covey_status cv_sage_list_readers(const cv_sage_pass *pass, cv_sage_space *space, int l);

/* Leaves the last layer's outputs in space->outputs. */
covey_status cv_sage_forward(const cv_sage_pass *pass, cv_sage_space *space);
/* Sets `loss`, and puts its gradient in place of the outputs. */
covey_status cv_sage_loss(const cv_sage_pass *pass, cv_sage_space *space, double *loss);
covey_status cv_sage_backward(const cv_sage_pass *pass, cv_sage_space *space, float *gradient);

/* The first layer's products on sparse features. Each way has a call for every tile, and one
 * before or after those. */
covey_status cv_sage_sparse_begin(const cv_sage_pass *pass, cv_sage_space *space);
void cv_sage_sparse_forward(const cv_sage_pass *pass, const cv_sage_space *space, size_t first,
                            size_t count, float *tile, size_t stride);
void cv_sage_sparse_backward(const cv_sage_pass *pass, cv_sage_space *space, size_t first,
                             size_t count, const float *tile, size_t stride, float *gradient);
void cv_sage_sparse_end(const cv_sage_pass *pass, const cv_sage_space *space, float *gradient);

#endif
