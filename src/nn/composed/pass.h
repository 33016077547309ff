/* A pass of a composed network, which is written once for every device.
 *
 * A layer takes its means first and multiplies afterwards, since it has far fewer outputs than
 * inputs. Attention needs no products of the inputs either: a score is a row's product with one
 * vector, into which the matrix is folded. */
#ifndef CV_NN_COMPOSED_PASS_H
#define CV_NN_COMPOSED_PASS_H

#include "nn/backend.h"
#include "nn/composed/ops.h"
#include "nn/cpu/dnnl_plugin.h"
#include "nn/cpu/kernels.h"
#include "nn/factors.h"

/* What a device offers. */
typedef struct cv_ops {
    size_t tile_rows; /* so many rows go through a layer's stages at a time */
    size_t row_step;  /* a product's rows are padded to a multiple of this, for few shapes */
    /* Room that is zeroed whenever it is new, and lasts as long as the space. */
    covey_status (*reserve)(cv_nn_space *space, cv_bytes *buffer, size_t bytes);
    void (*clear)(cv_nn_space *space, void *values, size_t bytes);
    /* The operands are floats, and are rounded here if the network is of bf16. If `a` is a
     * gradient it may have many zeros, and is as for cv_matmul_skipping. */
    covey_status (*multiply)(cv_nn_space *space, cv_product product, bool is_gradient);
    /* Fills `starts` for `rows` rows, and `readers`, in rising order for each. */
    covey_status (*list_readers)(cv_nn_space *space, const cv_op_edges *edges, size_t rows,
                                 uint32_t *starts, uint32_t *readers);
#define CV_DECLARE(name)                                                                           \
    covey_status (*name)(cv_nn_space * space, const cv_##name##_args *arguments, size_t threads);
    CV_OPS(CV_DECLARE)
#undef CV_DECLARE
} cv_ops;

#define CV_OP(self, name, threads, ...)                                                            \
    ((size_t)(threads) == 0 ? COVEY_OK : (self)->ops->name((self)->space, __VA_ARGS__, threads))

typedef struct cv_term_room {
    cv_op_edges edges;
    cv_op_attention attention;
    cv_bytes offsets, neighbors, centers, shares, softmax, starts, readers, slopes;
    cv_bytes vectors[2], scores[2], score_gradients[2]; /* by end */
} cv_term_room;

typedef struct cv_map_room {
    cv_bytes inputs;
    cv_bytes gradients; /* of those */
} cv_map_room;

typedef struct cv_block_room {
    cv_term_room *terms;
    cv_map_room *maps;
    cv_bytes outputs;
    cv_bytes marks;
    cv_bytes gradients; /* of all outputs in the last layer, and of a tile in the others */
} cv_block_room;

/* A backend's state begins with this. */
typedef struct cv_composer {
    cv_nn_space *space;
    const cv_ops *ops;
    const cv_network *network;
    const cv_shape *shape;
    const cv_pass *pass;
    cv_block_room *blocks; /* as in the shape */
    cv_bytes *joined;      /* by type: features and embeddings side by side, if it has both */
    cv_bytes vector_gradients;
} cv_composer;

static inline cv_block_room *room_of(const cv_composer *self, int l, int type)
{
    return &self->blocks[l * self->shape->node_types + type];
}

static inline size_t count_of(const cv_composer *self, int l, int type)
{
    return cv_pass_rows(self->pass, self->shape, type, l);
}

static inline size_t padded_count(const cv_composer *self, size_t rows)
{
    return (rows + self->ops->row_step - 1) / self->ops->row_step * self->ops->row_step;
}

static inline float *floats_in(const cv_bytes *buffer)
{
    return (float *)buffer->data;
}

static inline covey_status reserve_words(const cv_composer *self, cv_bytes *buffer, size_t count)
{
    return self->ops->reserve(self->space, buffer, count * sizeof(float));
}

/* The rows that a layer gave the nodes of a type. */
static inline cv_op_rows rows_from(const cv_composer *self, int l, int type)
{
    const cv_pass_nodes *nodes = &self->pass->nodes[type];
    cv_node_inputs inputs = self->shape->inputs[type];
    size_t width = cv_shape_width(self->shape, l, type);
    if (l >= 0)
        return (cv_op_rows){NULL, floats_in(&room_of(self, l, type)->outputs),
                            cv_float_stride(width), width};
    if (l == CV_EMBEDDINGS || !inputs.features)
        return (cv_op_rows){NULL, nodes->embeddings, width, width};
    if (inputs.embedding)
        return (cv_op_rows){NULL, floats_in(&self->joined[type]), width, width};
    return (cv_op_rows){nodes->feature_rows, nodes->features, width, width};
}

static inline cv_op_tile tile_of(const cv_bytes *buffer, size_t width, size_t first, size_t count)
{
    size_t stride = cv_float_stride(width);
    return (cv_op_tile){.values = floats_in(buffer) + first * stride,
                        .stride = stride,
                        .width = width,
                        .first = first,
                        .count = count};
}

static inline uint32_t *marks_of(const cv_block_room *room, cv_op_tile tile)
{
    return (uint32_t *)room->marks.data + tile.first * cv_mask_count(tile.width);
}

static inline size_t map_stride(const cv_map *map)
{
    return cv_float_stride(map->heads * cv_float_stride(map->width));
}

/* A term's columns in its map's inputs, or in their gradients. */
static inline cv_op_tile term_tile(const cv_bytes *buffer, const cv_map *map, const cv_term *term,
                                   size_t first, size_t count)
{
    return (cv_op_tile){.values = floats_in(buffer) + first * map_stride(map) + term->column,
                        .stride = map_stride(map),
                        .head_stride = cv_float_stride(map->width),
                        .width = term->width,
                        .first = first,
                        .count = count};
}

static inline float term_scale(const cv_layer_block *block, const cv_map *map)
{
    return block->averages_heads ? 1 / (float)map->heads : 1;
}

/* The outputs of one of a map's heads: how many, and the first. */
static inline size_t head_width(const cv_layer_block *block, const cv_map *map)
{
    return map->terms->attends ? block->head_width : block->out;
}

static inline size_t head_column(const cv_layer_block *block, size_t head)
{
    return block->averages_heads ? 0 : head * block->head_width;
}

/* One head's rows of an end's matrix, in `values`, with its part of that end's vector as numbers.
 */
static inline cv_op_triple scoring_of(const cv_layer_block *block, const cv_term *term, int end,
                                      size_t head, size_t width, const float *values)
{
    cv_weights weights = term->scoring[end];
    size_t first = head * block->head_width;
    return (cv_op_triple){
        .rows = {NULL, values + weights.at + first * weights.out_step, weights.out_step, width},
        .count = block->head_width,
        .heads = 1,
        .numbers = (float *)values + term->vectors[end] + first};
}

/* These are the operations of cv_nn_backend. */
covey_status cv_composed_forward(cv_nn_space *space, int l);
covey_status cv_composed_loss(cv_nn_space *space, const cv_nn_loss *loss);
covey_status cv_composed_backward(cv_nn_space *space, int l);

#endif
