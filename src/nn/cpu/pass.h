/* What the parts of the CPU's pass over a sample share.
 *
 * Both ways go a tile of rows at a time, so that what one stage writes is still in cache for the
 * next. A hidden layer's outputs and their gradient are never stored whole: a tile is added into
 * the next layer's input, which has far fewer rows, and its gradient is gathered from there.
 *
 * A reader is one term of a row of a layer's input: twice the row, plus 1 for the mean. */
#ifndef CV_NN_CPU_PASS_H
#define CV_NN_CPU_PASS_H

#include "nn/cpu/skipping.h"
#include "nn/shared_rows.h"
#include "rows/rows.h"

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

enum {
    CV_FROM_FEATURES,
    CV_FROM_EMBEDDINGS,
    CV_SOURCES
};

/* The nodes of a tile of the first layer. A node's terms are its own row and then its neighbours'.
 */
typedef struct cv_dense_tile {
    size_t count;
    size_t starts[TILE_ROWS + 1]; /* of each node's terms */
    CV_VECTOR(const float *) terms[CV_SOURCES];
} cv_dense_tile;

typedef struct cv_dense_layer {
    cv_dense_tile tile;
    cv_pointers inputs; /* by node: among the shared rows, or in the layer's own `inputs` */
    size_t own_rows;    /* how many of the latter there are so far */
    cv_floats shared_product;
    cv_bytes copies; /* of a tile's inputs, on the way back */
} cv_dense_layer;

/* What cv_families points to. */
typedef struct cv_family_room {
    cv_floats bias;
    cv_uint32s entries;
    cv_floats factors;
    cv_floats tables;
} cv_family_room;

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
    cv_dense_layer dense;
    cv_family_room families;
    cv_uint32s nodes; /* whose gradients go through tiles */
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

/* The distance between rows of layer `l`'s input. */
static inline size_t input_bytes(const cv_cpu_state *self, int l)
{
    return cv_stride_for(self->shape->layers[l].matrix_rows, item_bytes(self)) * item_bytes(self);
}

static inline char *input_row(const cv_cpu_state *self, int l, size_t row)
{
    return self->layers[l].inputs.data + row * input_bytes(self, l);
}

/* Rows that are laid out as those of layer `l`'s input. */
static inline cv_matrix input_matrix(const cv_cpu_state *self, int l, const char *rows)
{
    return (cv_matrix){.values = rows,
                       .stride =
                           cv_stride_for(self->shape->layers[l].matrix_rows, item_bytes(self)),
                       .is_bf16 = self->network->is_bf16};
}

/* Multiplies such rows by the layer's weights. */
static inline covey_status times_weights(const cv_cpu_state *self, int l, const char *inputs,
                                         size_t rows, float *products)
{
    const cv_layer *layer = &self->shape->layers[l];
    cv_matrix weights = {.values = self->network->parameters + layer->weights,
                         .stride = layer->out,
                         .version = self->network->version};
    return cv_matmul(rows, layer->matrix_rows, layer->out, input_matrix(self, l, inputs), weights,
                     false, products, layer->out);
}

/* A reader's place in an array of floats, whose terms have `width` each. */
static inline size_t reader_offset(size_t matrices, size_t width, uint32_t reader)
{
    return reader / 2 * cv_float_stride(matrices * width) + reader % 2 * (matrices - 1) * width;
}

/* Lists who in layer `l` reads each row of the layer before. */
covey_status cv_cpu_list_readers(cv_cpu_state *self, int l);

/* These are the operations of cv_nn_backend. */
covey_status cv_cpu_share(cv_nn_space *space, const cv_network *network, cv_shared_rows *shared,
                          size_t tile);
covey_status cv_cpu_forward(cv_nn_space *space, int l);
covey_status cv_cpu_backward(cv_nn_space *space, int l);

/* The first layer's products on dense features. After the first call, the second gives each node's
 * in order, and stores its input. The caller may change a product, which lasts until the next. */
covey_status cv_cpu_dense_begin(cv_cpu_state *self);
covey_status cv_cpu_dense_product(cv_cpu_state *self, size_t node, float **product);
/* Gives the inputs of up to a tile of nodes, which ascend, row after row and padded with zeros. */
covey_status cv_cpu_dense_inputs(cv_cpu_state *self, const uint32_t *nodes, size_t count,
                                 const char **inputs);
covey_status cv_cpu_dense_share(cv_cpu_state *self, cv_shared_rows *shared, size_t tile);
void cv_dense_layer_free(cv_dense_layer *self);

/* Where the first call allows it, the second begins the first layer's way back. It adds the
 * gradients of the nodes in families to those of the weights and the bias, and lists the others. */
bool cv_cpu_has_families(const cv_cpu_state *self);
covey_status cv_cpu_add_families(cv_cpu_state *self, cv_uint32s *others);
void cv_family_room_free(cv_family_room *self);

/* The first layer's products on sparse features. Each way has a call for every tile, and one
 * before or after those. */
covey_status cv_cpu_sparse_begin(cv_cpu_state *self);
void cv_cpu_sparse_forward(const cv_cpu_state *self, size_t first, size_t count, float *tile);
void cv_cpu_sparse_backward(cv_cpu_state *self, size_t first, size_t count, const float *tile,
                            size_t stride);
void cv_cpu_sparse_end(const cv_cpu_state *self);

#endif
