/* GraphSAGE with mean aggregation: its shape, its parameters and its file.
 *
 * A layer computes [own row, mean of the neighbours' rows] * weights + bias. ReLU and dropout
 * follow every layer but the last. */
#ifndef CV_TRAIN_SAGE_MODEL_H
#define CV_TRAIN_SAGE_MODEL_H

#include "base/memory.h"

#include <covey/sampling.h>

#define CV_SAGE_MODEL_FILE "model.safetensors"
#define CV_SAGE_MAX_PARAMETERS ((size_t)1 << 30)

/* `weights` and `bias` are offsets into a vector of all parameters. */
typedef struct cv_sage_layer {
    size_t in;
    size_t out;
    size_t weights; /* 2 * in rows of `out`: those for the node itself, then for its neighbours */
    size_t bias;
} cv_sage_layer;

typedef struct cv_sage_shape {
    int depth;
    cv_sage_layer layers[COVEY_MAX_HOPS];
    size_t parameters; /* with the padding that puts each block on a cache line */
} cv_sage_shape;

covey_status cv_sage_shape_make(int depth, size_t features, size_t hidden, size_t classes,
                                cv_sage_shape *shape);

/* Uniform within 1 / sqrt(in), as in PyTorch. `parameters` comes zeroed. */
void cv_sage_initialise(const cv_sage_shape *shape, uint64_t seed, float *parameters);

/* Tensors are named and laid out as in PyG's GraphSAGE. */
covey_status cv_sage_save(const char *path, const cv_sage_shape *shape, const float *parameters,
                          const char *const *class_names);

/* Starts zeroed, and ends with cv_arena_free(&model.arena). */
typedef struct cv_sage_model {
    cv_sage_shape shape;
    float *parameters;
    const char **class_names;
    cv_arena arena;
} cv_sage_model;

covey_status cv_sage_load(const char *path, cv_sage_model *model);

#endif
