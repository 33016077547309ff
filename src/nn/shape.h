/* A graph network's sizes, and where its parameters lie in one vector of floats. */
#ifndef CV_NN_SHAPE_H
#define CV_NN_SHAPE_H

#include "base/base.h"
#include "nn/layer.h"

#include <covey/sampling.h>

typedef struct cv_layer {
    size_t in;
    size_t out;
    size_t matrix_rows; /* `in` rows of `out` for each of the kind's matrices, end to end */
    size_t weights;     /* these two are offsets into the vector */
    size_t bias;
} cv_layer;

/* A node's first row is its features and then its embedding. */
typedef struct cv_shape {
    const cv_layer_kind *kind;
    int depth;
    size_t features;
    size_t embedding;
    cv_layer layers[COVEY_MAX_HOPS];
    size_t parameters; /* with the padding that puts each block on a cache line */
} cv_shape;

/* Fills in the layers and the parameters from the members before them. Fails with
 * COVEY_ERR_ARGUMENT past 2^30 parameters. */
covey_status cv_shape_lay_out(cv_shape *shape, size_t hidden, size_t outputs);

/* Draws the first weights into a zeroed vector. */
void cv_shape_initialise(const cv_shape *shape, uint64_t seed, float *parameters);

static inline size_t cv_shape_outputs(const cv_shape *shape)
{
    return shape->layers[shape->depth - 1].out;
}

/* The offset of the mean's matrix, which is the last. The own term's is the first. */
static inline size_t cv_mean_weights(const cv_layer *layer)
{
    return layer->weights + (layer->matrix_rows - layer->in) * layer->out;
}

#endif
