/* One variant of the kernels. It is included once per variant, with KERNEL(name), KERNEL_TARGET and
 * KERNEL_LANES defined, and so has no guard. KERNEL_FUSE and KERNEL_MARK are optional. */

#ifndef KERNEL_HELPERS
#define KERNEL_HELPERS

#define KERNEL_INLINE KERNEL_TARGET static inline __attribute__((always_inline))

typedef float quad_floats __attribute__((vector_size(16), aligned(4), may_alias));

#endif

typedef float KERNEL(vector) __attribute__((vector_size(4 * KERNEL_LANES), aligned(4), may_alias));
/* A vector that no pointer reaches, so that it can stay in a register. */
typedef float KERNEL(held) __attribute__((vector_size(4 * KERNEL_LANES)));
typedef int32_t KERNEL(integers) __attribute__((vector_size(4 * KERNEL_LANES)));
typedef uint32_t KERNEL(words) __attribute__((vector_size(4 * KERNEL_LANES)));
typedef cv_bf16 KERNEL(halves)
    __attribute__((vector_size(2 * KERNEL_LANES), aligned(2), may_alias));

#ifndef KERNEL_FUSE
#define KERNEL_FUSE(factor, values, sums) ((factor) * (values) + (sums))
#endif

#include "nn/cpu/family_template.h"
#include "nn/cpu/sparse_template.h"
#include "nn/cpu/sum_template.h"

KERNEL_TARGET static void KERNEL(activate)(const float *restrict bias, size_t width,
                                           cv_dropout dropout, uint64_t key, float *restrict row)
{
    for (size_t i = 0; i < width; i++) {
        float value = row[i] + bias[i];
        /* Not `value > 0`, which would hide a NaN. */
        row[i] = value <= 0 ? 0 : value;
    }
    for (int i = 0; dropout.threshold && i < (int)width; i++) {
        float kept = row[i] * dropout.scale;
        row[i] = (int32_t)cv_dropout_hash(key, (uint32_t)i) < (int32_t)dropout.threshold ? 0 : kept;
    }
}

KERNEL_TARGET static void KERNEL(adam)(cv_adam adam, const float *restrict gradient, size_t count,
                                       float *restrict first, float *restrict second,
                                       float *restrict weights)
{
    for (size_t i = 0; i < count; i++)
        weights[i] = cv_adam_apply(adam, gradient[i], weights[i], &first[i], &second[i]);
}

/* Every variant keeps a cache line of partial sums, and folds it in halves. */
KERNEL_INLINE float KERNEL(dot)(const float *row, const float *next, const float *vector,
                                size_t width)
{
    KERNEL(vector) sums[CV_LINE_FLOATS / KERNEL_LANES] = {0};
    size_t at = 0;
    for (; at + CV_LINE_FLOATS <= width; at += CV_LINE_FLOATS) {
        __builtin_prefetch((const void *)((uintptr_t)next + at * sizeof *next), 0, 2);
        for (size_t v = 0; v < CV_COUNT(sums); v++)
            sums[v] += ((const KERNEL(vector) *)(row + at))[v] *
                       ((const KERNEL(vector) *)(vector + at))[v];
    }
    __builtin_prefetch((const void *)((uintptr_t)next + (width - 1) * sizeof *next), 0, 2);
    quad_floats quads[CV_LINE_FLOATS / 4];
    memcpy(quads, sums, sizeof quads);
    quad_floats folded = (quads[0] + quads[2]) + (quads[1] + quads[3]);
    for (; at + 4 <= width; at += 4)
        folded += *(const quad_floats *)(row + at) * *(const quad_floats *)(vector + at);
    float sum = (folded[0] + folded[2]) + (folded[1] + folded[3]);
    for (; at < width; at++)
        sum += row[at] * vector[at];
    return sum;
}

KERNEL_TARGET static void KERNEL(dots)(const float *const *rows, size_t count, const float *vector,
                                       size_t width, float *out)
{
    for (size_t i = 0; i < count; i++)
        out[i] = KERNEL(dot)(rows[i], rows[i + CV_GATHER_AHEAD], vector, width);
}

static const cv_kernels KERNEL(kernels) = {.name = KERNEL_NAME,
                                           .sum_rows = KERNEL(sum_rows),
                                           .activate = KERNEL(activate),
                                           .activate_back = KERNEL(activate_back),
                                           .adam = KERNEL(adam),
                                           .mark_row = KERNEL(mark_row),
                                           .multiply_block = KERNEL(multiply_block),
                                           .add_families = KERNEL(add_families),
                                           .mark_columns = KERNEL(mark_columns),
                                           .gather_nonzeros = KERNEL(gather_nonzeros),
                                           .scatter_nonzeros = KERNEL(scatter_nonzeros),
                                           .gather_floats = KERNEL(gather_floats),
                                           .gather_bf16 = KERNEL(gather_bf16),
                                           .dots = KERNEL(dots),
                                           .narrow = KERNEL(narrow)};

#undef KERNEL
#undef KERNEL_NAME
#undef KERNEL_TARGET
#undef KERNEL_LANES
#undef KERNEL_FUSE
#undef KERNEL_MARK
