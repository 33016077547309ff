/* The arguments of the kernels that a GPU's stepper needs beside its backend. */
#ifndef CV_TRAIN_GNN_CUDA_KERNELS_H
#define CV_TRAIN_GNN_CUDA_KERNELS_H

#include "graph/device.h"

/* Adds `count` vectors into the first, along the tree of group/reduce.c. */
typedef struct cv_sum_slices_args {
    float *vectors;
    size_t stride;
    size_t count;
} cv_sum_slices_args;

typedef struct cv_gpu_outcome {
    float loss;
    bool is_not_finite; /* the loss or a gradient; the host clears it */
} cv_gpu_outcome;

/* A thread for each of `count` parameters, and one for the loss that follows the gradient. */
typedef struct cv_check_gradient_args {
    const float *gradient;
    size_t count;
    cv_gpu_outcome *outcome;
} cv_check_gradient_args;

typedef struct cv_list_ids_args {
    const uint64_t *handles;
    int64_t first_row;
    int64_t *ids;
} cv_list_ids_args;

#endif
