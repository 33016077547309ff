/* The operations that composed networks are made of. It is valid as C and as CUDA.
 *
 * Each has arguments, and a definition for one thread in definitions.h. A GPU runs those as they
 * are. The CPU loops over the light ones, and has vector forms of the others.
 *
 * Arrays by head and by edge or node have all of one head's values together. */
#ifndef CV_NN_COMPOSED_OPS_H
#define CV_NN_COMPOSED_OPS_H

#include "nn/formulas.h"

#include <stdbool.h>
#include <stddef.h>

/* Rows that are read: by their addresses, or else in one array. */
typedef struct cv_op_rows {
    const float *const *addresses;
    const float *values;
    size_t stride;
    size_t width;
} cv_op_rows;

/* A term's edges. Without offsets, node i has only edge i, which comes from itself. */
typedef struct cv_op_edges {
    int64_t *offsets;
    int32_t *neighbors;
    int32_t *centers; /* the node that has the edge */
    size_t count;
    size_t heads;
    float *shares; /* by head and edge; NULL if all are 1 */
    /* For the way back: the edges that read each row, from starts[row] to starts[row + 1]. */
    const uint32_t *starts;
    const uint32_t *readers;
} cv_op_edges;

/* A row for each of `count` nodes from `first` on; `values` points to the first one's. A row has a
 * run of columns for each head. */
typedef struct cv_op_tile {
    float *values;
    size_t stride;
    size_t head_stride;
    size_t width; /* of one run */
    size_t first;
    size_t count;
} cv_op_tile;

/* Copies a sample's edges. A thread for each node. */
typedef struct cv_list_edges_args {
    const int64_t *offsets;
    const int32_t *neighbors;
    bool adds_loop; /* before each node's other edges */
    cv_op_edges to;
} cv_list_edges_args;

/* Gives the edges of a mean their shares. A thread for each node. */
typedef struct cv_share_edges_args {
    cv_op_edges edges;
    const cv_factors *factors[2]; /* by end, or NULL */
    size_t steps[2];              /* from one node's to the next one's */
} cv_share_edges_args;

/* to = or += scale * the sum over a node's edges of share * row. A thread for each value. */
typedef struct cv_aggregate_args {
    cv_op_rows from;
    cv_op_edges edges;
    float scale;
    bool adds;
    cv_op_tile to;
} cv_aggregate_args;

/* The reverse: to += scale * the sum over a row's readers and their heads of share * gradient.
 * `from` has all nodes. A thread for each value. */
typedef struct cv_aggregate_back_args {
    cv_op_tile from;
    cv_op_edges edges;
    float scale;
    cv_op_tile to;
} cv_aggregate_back_args;

/* Adds the bias, and may apply ReLU and dropout. A thread for each value. */
typedef struct cv_activate_args {
    const float *bias;
    bool is_activated;
    cv_dropout dropout;
    uint64_t key;
    cv_op_tile rows;
    uint32_t *marks; /* room for a bit a value, in whole words a row, that a device may use */
} cv_activate_args;

typedef struct cv_activate_back_args {
    const float *outputs; /* laid out as the gradients are */
    const uint32_t *marks;
    float scale;
    cv_op_tile gradients;
} cv_activate_back_args;

/* The three products of rows, a vector for each head, and a number for each head and row. Each
 * operation makes one of them from the other two, with a thread for each value that it makes. */
typedef struct cv_op_triple {
    cv_op_rows rows;
    size_t count;
    size_t heads;
    float *vectors;
    size_t vector_stride;
    float *numbers;
    size_t number_stride;
} cv_op_triple;

typedef cv_op_triple cv_dot_rows_args;   /* number = row . vector */
typedef cv_op_triple cv_weigh_rows_args; /* vector += the sum of number * row; NULL numbers are 1 */
typedef cv_op_triple cv_spread_rows_args; /* row += the sum over heads of number * vector */

/* What attention works on. The scores and their gradients are by end, head and node. */
typedef struct cv_op_attention {
    cv_op_edges edges;
    bool has_loop;      /* as each node's first edge; its other loops then get no share */
    cv_dropout dropout; /* of edges */
    uint64_t key;
    float *softmax; /* the shares before dropout; without that, the same array */
    size_t counts[2];
    const float *scores[2];
    float *score_gradients[2];
    float *slopes; /* by head and edge: the gradient of a share, and later of its logit */
} cv_op_attention;

/* These have a thread for each head and target node, but the last for each head and source. */
typedef cv_op_attention cv_attend_args;      /* the shares, from the scores */
typedef cv_op_attention cv_attend_back_args; /* the logits' slopes, and the targets' gradients */
typedef cv_op_attention cv_sum_slopes_args;  /* the sources' gradients */

/* slope = scale * the gradient of an edge's center . its neighbour's row. A thread for each head
 * and node of the tile. */
typedef struct cv_dot_edges_args {
    cv_op_rows rows;
    cv_op_edges edges;
    cv_op_tile gradients;
    float scale;
    float *slopes;
} cv_dot_edges_args;

/* clang-format off */
#define CV_LIGHT_OPS(X) X(list_edges) X(share_edges) X(attend) X(attend_back) X(sum_slopes)
#define CV_HEAVY_OPS(X) X(aggregate) X(aggregate_back) X(activate) X(activate_back) \
    X(dot_rows) X(weigh_rows) X(spread_rows) X(dot_edges)
/* clang-format on */
#define CV_OPS(X) CV_LIGHT_OPS(X) CV_HEAVY_OPS(X)

#endif
