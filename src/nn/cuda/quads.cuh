/* How the kernels read and write four columns at a time. */
#ifndef CV_NN_CUDA_QUADS_CUH
#define CV_NN_CUDA_QUADS_CUH

#include "base/device.h"
#include "gpu/device.h"
#include "nn/cuda/kernels.h"

typedef struct CV_ALIGNED(16) quad {
    float at[CV_QUAD];
} quad;

typedef struct CV_ALIGNED(8) narrow_quad {
    cv_bf16 at[CV_QUAD];
} narrow_quad;

CV_DEVICE quad zero_quad(void)
{
    quad zero = {{0, 0, 0, 0}};
    return zero;
}

CV_DEVICE void add_scaled(quad *sum, float scale, quad values)
{
    for (int i = 0; i < CV_QUAD; i++)
        sum->at[i] += scale * values.at[i];
}

CV_DEVICE cv_bf16 narrowed(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    /* A GPU's NaN has every bit set, and would round to zero. */
    return (cv_bf16)((isnan(value) ? bits : CV_BF16_ROUND(bits)) >> 16);
}

/* Only floats may have a stride that is no multiple of a quad. */
CV_DEVICE void store_quad(const cv_gpu_operand *to, size_t row, size_t column, quad values)
{
    size_t at = row * to->stride + column;
    if (to->is_bf16) {
        narrow_quad narrow;
        for (int i = 0; i < CV_QUAD; i++)
            narrow.at[i] = narrowed(values.at[i]);
        *(narrow_quad *)((cv_bf16 *)to->values + at) = narrow;
    } else if (to->stride % CV_QUAD == 0) {
        *(quad *)((float *)to->values + at) = values;
    } else {
        for (size_t i = 0; i < CV_QUAD; i++)
            if (column + i < to->stride)
                ((float *)to->values)[at + i] = values.at[i];
    }
}

typedef struct position {
    size_t row;
    size_t column;
} position;

CV_DEVICE position position_of(size_t thread, size_t width)
{
    size_t quads = (width + CV_QUAD - 1) / CV_QUAD;
    position found = {thread / quads, thread % quads * CV_QUAD};
    return found;
}

#endif
