/* A graph network's sizes, and where its parameters lie in one vector of floats. */
#ifndef CV_NN_SHAPE_H
#define CV_NN_SHAPE_H

#include "base/base.h"
#include "nn/layer.h"

#include <covey/sampling.h>

#define CV_NO_WEIGHTS SIZE_MAX
#define CV_OWN_TERM (-1)
/* Two sets of rows count as layers: a node's features followed by its embedding, and the embedding
 * alone. */
#define CV_INPUTS (-1)
#define CV_EMBEDDINGS (-2)

/* The two ends of an edge, or of a pair of nodes. */
enum {
    CV_SOURCE,
    CV_TARGET
};

/* A matrix among the parameters: the weight from input k to output c is at
 * `at + c * out_step + k * in_step`. */
typedef struct cv_weights {
    size_t at;
    size_t out_step;
    size_t in_step;
} cv_weights;

/* A node's own row, or the mean over its edges of one type. */
typedef struct cv_term {
    int edge_type; /* or CV_OWN_TERM */
    int type;      /* of the nodes whose rows it reads */
    int layer;     /* that made those rows */
    size_t width;
    size_t factors; /* which of the node's cv_factors are for this term */
    size_t column;  /* in its map's input */
    cv_weights weights;

    /* With attention, each end of an edge has a score for each head: the product of that end's
     * vector, its matrix and its row. The source's matrix is `weights`. */
    bool attends;
    bool adds_loop; /* the node's own row takes part, in place of any loops that the graph has */
    cv_weights scoring[2];
    size_t vectors[2];
} cv_term;

/* Terms that stand side by side in the input of one product. */
typedef struct cv_map {
    cv_term *terms;
    size_t term_count;
    size_t width;
    size_t trained;     /* its first columns, which get a gradient */
    size_t heads;       /* each has an input of its own */
    cv_weights weights; /* at CV_NO_WEIGHTS if the terms are added to the outputs as they are */
} cv_map;

/* What one layer does for the nodes of one type. It has no terms if nothing reads its outputs. */
typedef struct cv_layer_block {
    cv_term *terms;
    size_t term_count;
    cv_map *maps;
    size_t map_count;
    size_t out;
    size_t head_width;   /* the outputs of each head */
    bool averages_heads; /* and does not put them side by side */
    bool is_activated;
    size_t bias; /* or CV_NO_WEIGHTS */
} cv_layer_block;

/* A layer of a fused network. */
typedef struct cv_layer {
    size_t in;
    size_t out;
    size_t matrix_rows; /* `in` rows of `out` for each of the kind's matrices, end to end */
    size_t weights;     /* these two are offsets into the vector */
    size_t bias;
} cv_layer;

typedef struct cv_node_inputs {
    size_t features;
    size_t embedding;  /* all types that have one have the same width */
    int64_t first_row; /* of its embeddings, in the table that the types share */
} cv_node_inputs;

/* The caller sets the members above the gap, and zeroes the rest. */
typedef struct cv_shape {
    const cv_layer_kind *kind;
    int depth;
    size_t hidden;
    size_t heads; /* if the kind attends; they divide `hidden` */
    size_t outputs;
    bool adds_embedding; /* to the outputs, which have its width */
    int node_types;
    int edge_types;
    cv_node_inputs inputs[COVEY_MAX_TYPES];
    int ends[COVEY_MAX_TYPES][2]; /* by edge type */
    int output_types[2];          /* of a pair's ends, or twice that of the seed nodes */

    size_t parameters;      /* with the padding that puts each matrix on a cache line */
    size_t embedding;       /* the width, if any type has one */
    cv_layer_block *blocks; /* by layer, then by node type */
    cv_arena arena;
    /* One type of node and of edge, with weights and without attention. The backends have a faster
     * way for those networks, and it reads what follows. */
    bool is_fused;
    size_t features;
    cv_layer layers[COVEY_MAX_HOPS];
} cv_shape;

/* Fills in the rest. Fails with COVEY_ERR_ARGUMENT past 2^30 parameters. The shape needs freeing
 * even then. */
covey_status cv_shape_lay_out(cv_shape *shape);
void cv_shape_free(cv_shape *shape);

static inline bool cv_shape_is_typed(const cv_shape *shape)
{
    return shape->node_types > 1 || shape->edge_types > 1;
}

static inline const cv_layer_block *cv_shape_block(const cv_shape *shape, int l, int type)
{
    return &shape->blocks[l * shape->node_types + type];
}

/* The width of a layer's rows for a type. */
static inline size_t cv_shape_width(const cv_shape *shape, int l, int type)
{
    const cv_node_inputs *own = &shape->inputs[type];
    if (l >= 0)
        return cv_shape_block(shape, l, type)->out;
    return own->embedding + (l == CV_INPUTS ? own->features : 0);
}

/* Whether a gradient has to reach the rows that a term reads. */
static inline bool cv_term_is_trained(const cv_shape *shape, const cv_term *term)
{
    return term->layer >= 0 || shape->inputs[term->type].embedding;
}

/* An odd number of cache lines. The product for the weights' gradient walks down the columns of
 * both its operands, and at a stride such as 256 those fall into a few sets of the cache. */
static inline size_t cv_stride_for(size_t width, size_t item_bytes)
{
    return ((width * item_bytes + 63) / 64 | 1) * 64 / item_bytes;
}

static inline size_t cv_float_stride(size_t width)
{
    return cv_stride_for(width, sizeof(float));
}

/* The offset of the mean's matrix, which is the last. The own term's is the first. */
static inline size_t cv_mean_weights(const cv_layer *layer)
{
    return layer->weights + (layer->matrix_rows - layer->in) * layer->out;
}

#endif
