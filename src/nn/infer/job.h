/* What the stages of inference share.
 *
 * A mean is linear, so a layer first multiplies each node's row at its owner, into a message for
 * each type of edge that leaves it. Only the messages travel. A layer that is left unfinished sends
 * the rows as they are. */
#ifndef CV_NN_INFER_JOB_H
#define CV_NN_INFER_JOB_H

#include "nn/cpu/kernels.h"
#include "nn/factors.h"
#include "nn/outputs.h"

typedef struct cv_infer_tile {
    const uint32_t *ids;
    const float *features;
    const cv_nonzero *nonzeros; /* of the first row, if the features are sparse */
    size_t first;
    size_t count;
} cv_infer_tile;

/* This worker's nodes of one type. */
typedef struct cv_infer_nodes {
    CV_VECTOR(cv_infer_tile) tiles;
    size_t count;
    size_t stride;
    float *values; /* each one's input, then its own term, then its output */
    float *embeddings;
    cv_own_rows factors;
    size_t factor_count;
} cv_infer_nodes;

/* The present layer's mean over one type of edge. */
typedef struct cv_infer_edges {
    const cv_term *term; /* NULL if it has none */
    const cv_layer_block *block;
    size_t column;     /* in the values, if the layer is left unfinished */
    size_t head_width; /* in a message */
    size_t width;      /* of a message, which the source's scores follow */
    size_t stride;
    cv_floats messages;
    cv_floats target_scores;
    cv_floats vectors[2]; /* by end and head: its product with a row is a score */
} cv_infer_edges;

typedef struct cv_infer_job {
    const cv_kernels *kernels;
    const cv_shape *shape;
    const float *parameters;
    covey_graph *graph;
    cv_infer_nodes *nodes; /* by type */
    cv_infer_edges *edges;
    cv_floats *scratch; /* by thread, and one more for a list that comes in pieces */
    int threads;

    int layer;
    bool is_unfinished;
    int type; /* of the nodes or edges at hand */
} cv_infer_job;

static inline const cv_factors *cv_infer_factors(const cv_infer_nodes *nodes, size_t node)
{
    const cv_factors *all = nodes->factors.values;
    return all ? all + node * nodes->factor_count : NULL;
}

/* A cv_task_fn for a tile of nodes: makes their messages, their scores and their own terms. */
covey_status cv_infer_send(void *job, size_t tile, int thread);
/* Collective: adds the means over the edges at hand to their targets' values. */
covey_status cv_infer_receive(cv_infer_job *job, const bool *wanted);

#endif
