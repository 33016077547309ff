/* What the parts of the CPU's pass over a sample share.
 *
 * Both ways go a tile of rows at a time, so that what one stage writes is still in cache for the
 * next. A hidden layer's outputs and their gradient are never stored whole: a tile is added into
 * the next layer's input, which has far fewer rows, and its gradient is gathered from there.
 *
 * A reader is one term of a row of a layer's input: twice the row, plus 1 for the mean. */
#ifndef CV_NN_CPU_PASS_H
#define CV_NN_CPU_PASS_H

#include "nn/backend.h"
#include "nn/cpu/skipping.h"

#define TILE_ROWS 192
/* A last tile is padded with zeros to a multiple of this, so that the products have few shapes. */
#define ROW_STEP 32

typedef struct cv_cpu_layer {
    cv_bytes inputs;          /* each node's terms, as floats or bf16 */
    cv_uint32s masks;         /* of the outputs */
    cv_uint32s reader_starts; /* by row of the layer before */
    cv_uint32s readers;
    cv_floats transposed_weights; /* those of the trained inputs */
    uint64_t transposed_version;
} cv_cpu_layer;

typedef struct cv_cpu_state {
    const cv_kernels *kernels;
    const cv_network *network;
    const cv_shape *shape;
    const cv_pass *pass;
    bool is_scaled; /* the terms are not simply a node's row and its neighbours' average */

    cv_cpu_layer layers[COVEY_MAX_HOPS];
    /* By a layer's parity: its input before it is rounded, and later the gradient of that. */
    cv_floats sums[2];
    cv_floats outputs;          /* of the last layer */
    cv_floats output_gradients; /* of those */
    cv_floats messages;         /* of sparse features */
    cv_floats transposed_gradient;
    cv_floats tile;
    CV_VECTOR(cv_bf16) narrow_tile;
    CV_VECTOR(const float *) rows; /* that are being gathered */
    cv_floats shares;              /* of those, if scaled */
    cv_skipper skipper;
} cv_cpu_state;

static inline size_t rows_of(const cv_cpu_state *self, int l)
{
    return cv_pass_rows(self->pass, self->shape, 0, l);
}

static inline size_t degree_of(const cv_cpu_state *self, size_t node)
{
    return (size_t)(self->pass->edges->offsets[node + 1] - self->pass->edges->offsets[node]);
}

/* The factor with which the row of `node` goes into a reader. */
static inline float share_of(const cv_cpu_state *self, size_t reader, size_t node)
{
    const cv_factors *factors = self->pass->nodes->factors;
    if (reader % 2 == 0)
        return factors ? factors[node].own : 1;
    float factor = factors ? factors[reader / 2].mean * factors[node].sent : 1;
    return factor / (float)degree_of(self, reader / 2);
}

static inline size_t padded(size_t rows)
{
    return (rows + ROW_STEP - 1) / ROW_STEP * ROW_STEP;
}

static inline size_t item_bytes(const cv_cpu_state *self)
{
    return self->network->is_bf16 ? sizeof(cv_bf16) : sizeof(float);
}

/* Layer `l`'s input from a row on. */
static inline cv_matrix input_of(const cv_cpu_state *self, int l, size_t row)
{
    size_t stride = cv_stride_for(self->shape->layers[l].matrix_rows, item_bytes(self));
    return (cv_matrix){.values = self->layers[l].inputs.data + row * stride * item_bytes(self),
                       .stride = stride,
                       .is_bf16 = self->network->is_bf16};
}

/* A reader's place in an array of floats, whose terms have `width` each. */
static inline size_t reader_offset(size_t matrices, size_t width, uint32_t reader)
{
    return reader / 2 * cv_float_stride(matrices * width) + reader % 2 * (matrices - 1) * width;
}

/* Lists who in layer `l` reads each row of the layer before. */
covey_status cv_cpu_list_readers(cv_cpu_state *self, int l);

/* These are the operations of cv_nn_backend. */
covey_status cv_cpu_forward(cv_nn_space *space, int l);
covey_status cv_cpu_backward(cv_nn_space *space, int l);

/* The first layer's products on sparse features. Each way has a call for every tile, and one
 * before or after those. */
covey_status cv_cpu_sparse_begin(cv_cpu_state *self);
void cv_cpu_sparse_forward(const cv_cpu_state *self, size_t first, size_t count, float *tile);
void cv_cpu_sparse_backward(cv_cpu_state *self, size_t first, size_t count, const float *tile,
                            size_t stride);
void cv_cpu_sparse_end(const cv_cpu_state *self);

#endif
