/* How GraphSAGE's parameters lie on a GPU: each layer as one matrix, padded with zeros to the sizes
 * that its vector and matrix units need. The padding gets no gradient, and so stays zero.
 *
 * A layer's input has two halves for the features, in the first layer; then two halves for what is
 * trained, the embedding or the layer before; and then the bias columns. */
#ifndef CV_TRAIN_SAGE_CUDA_LAYOUT_H
#define CV_TRAIN_SAGE_CUDA_LAYOUT_H

#include "train/sage/cuda/kernels.h"
#include "train/sage/model.h"

typedef struct cv_gpu_layer {
    size_t feature_half;
    size_t trained_half;
    size_t in;
    size_t out;
    size_t start; /* among all parameters */
} cv_gpu_layer;

typedef struct cv_gpu_layout {
    const cv_sage_shape *shape;
    cv_gpu_layer layers[COVEY_MAX_HOPS];
    size_t parameters;
} cv_gpu_layout;

static inline size_t cv_round_up(size_t value, size_t step)
{
    return (value + step - 1) / step * step;
}

cv_gpu_layout cv_gpu_layout_of(const cv_sage_shape *shape);

/* Between a vector in the shape's order and one in this. Both are in main memory. */
void cv_gpu_layout_pad(const cv_gpu_layout *layout, const float *plain, float *padded);
void cv_gpu_layout_unpad(const cv_gpu_layout *layout, const float *padded, float *plain);

/* The halves of layer `l`'s input that come from the features, or else the trained ones. */
cv_gpu_halves cv_gpu_halves_of(const cv_gpu_layout *layout, int l, bool of_features, void *input,
                               bool is_bf16, size_t count);

#endif
