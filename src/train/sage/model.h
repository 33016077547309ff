/* GraphSAGE with mean aggregation: its shape and its parameters.
 *
 * A layer computes [own row, mean of the neighbours' rows] * weights + bias. ReLU and dropout
 * follow every layer but the last. A node's first row is its features and then its embedding. */
#ifndef CV_TRAIN_SAGE_MODEL_H
#define CV_TRAIN_SAGE_MODEL_H

#include "base/base.h"

#include <covey/sampling.h>
#include <covey/sparse.h>

#define CV_SAGE_MAX_PARAMETERS ((size_t)1 << 30)

/* `weights` and `bias` are offsets into a vector of all parameters. */
typedef struct cv_sage_layer {
    size_t in;
    size_t out;
    size_t weights; /* 2 * in rows of `out`: those for the node itself, then for its neighbours */
    size_t bias;
} cv_sage_layer;

typedef enum cv_sage_task {
    CV_SAGE_NODE, /* the outputs are logits of classes */
    CV_SAGE_LINK  /* the dot product of two nodes' outputs is the logit of an edge */
} cv_sage_task;

extern const char *const cv_sage_task_names[2];

typedef struct cv_sage_shape {
    cv_sage_task task;
    int depth;
    size_t features;
    size_t embedding;
    cv_sage_layer layers[COVEY_MAX_HOPS];
    size_t parameters; /* with the padding that puts each block on a cache line */
} cv_sage_shape;

/* Fills in the layers and the parameters from the members before them. */
covey_status cv_sage_shape_lay_out(cv_sage_shape *shape, size_t hidden, size_t outputs);

static inline size_t cv_sage_width(const cv_sage_shape *shape)
{
    return shape->layers[shape->depth - 1].out;
}

/* Collective: as cv_graph_keep_sparse. Beside an embedding, features stay dense. */
covey_status cv_sage_keep_sparse(covey_graph *graph, const cv_sage_shape *shape, bool *is_sparse);

double cv_link_logit(const float *source, const float *target, size_t width);

/* Uniform within 1 / sqrt(in), as in PyTorch. `parameters` comes zeroed. */
void cv_sage_initialise(const cv_sage_shape *shape, uint64_t seed, float *parameters);

typedef struct cv_sage_weights {
    const cv_sage_shape *shape;
    const float *parameters;
    /* Collective: fetches embeddings by node id, if the shape has them. */
    covey_status (*pull)(void *context, covey_ids ids, float *rows);
    void *context;
} cv_sage_weights;

#endif
