/* How a network's parameters lie on a GPU: each layer as one matrix, padded with zeros to the sizes
 * that its vector and matrix units need. The padding gets no gradient, and so stays zero.
 *
 * A layer's input has the terms of the features, in the first layer; then the terms of what is
 * trained, the embedding or the layer before; and then the bias columns. */
#ifndef CV_NN_CUDA_LAYOUT_H
#define CV_NN_CUDA_LAYOUT_H

#include "nn/cuda/kernels.h"
#include "nn/shape.h"

typedef struct cv_gpu_layer {
    size_t feature_width; /* of one term */
    size_t trained_width;
    size_t in;
    size_t out;
    size_t start; /* among all parameters */
} cv_gpu_layer;

typedef struct cv_gpu_layout {
    const cv_shape *shape;
    size_t matrices; /* of the kind of layer */
    cv_gpu_layer layers[COVEY_MAX_HOPS];
    size_t parameters;
} cv_gpu_layout;

static inline size_t cv_round_up(size_t value, size_t step)
{
    return (value + step - 1) / step * step;
}

cv_gpu_layout cv_gpu_layout_of(const cv_shape *shape);

/* Between a vector in the shape's order and one in this. Both are in main memory. */
void cv_gpu_layout_pad(const cv_shape *shape, const float *plain, float *padded);
void cv_gpu_layout_unpad(const cv_shape *shape, const float *padded, float *plain);

/* The terms of layer `l`'s input that come from the features, or else the trained ones. */
cv_gpu_terms cv_gpu_terms_of(const cv_gpu_layout *layout, int l, bool of_features, void *input,
                             bool is_bf16, size_t count);

#endif
