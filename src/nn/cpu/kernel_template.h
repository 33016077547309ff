/* One variant of the kernels. It is included once per variant, with KERNEL(name), KERNEL_TARGET and
 * KERNEL_LANES defined, and so has no guard. KERNEL_FUSE and KERNEL_MARK are optional. */

#ifndef KERNEL_HELPERS
#define KERNEL_HELPERS

#define KERNEL_INLINE KERNEL_TARGET static inline __attribute__((always_inline))

#endif

typedef float KERNEL(vector) __attribute__((vector_size(4 * KERNEL_LANES), aligned(4), may_alias));
typedef uint32_t KERNEL(words) __attribute__((vector_size(4 * KERNEL_LANES)));
typedef cv_bf16 KERNEL(halves)
    __attribute__((vector_size(2 * KERNEL_LANES), aligned(2), may_alias));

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

static const cv_kernels KERNEL(kernels) = {.name = KERNEL_NAME,
                                           .sum_rows = KERNEL(sum_rows),
                                           .activate = KERNEL(activate),
                                           .activate_back = KERNEL(activate_back),
                                           .adam = KERNEL(adam),
                                           .mark_row = KERNEL(mark_row),
                                           .multiply_block = KERNEL(multiply_block),
                                           .mark_columns = KERNEL(mark_columns),
                                           .gather_nonzeros = KERNEL(gather_nonzeros),
                                           .scatter_nonzeros = KERNEL(scatter_nonzeros),
                                           .gather_floats = KERNEL(gather_floats),
                                           .gather_bf16 = KERNEL(gather_bf16),
                                           .narrow = KERNEL(narrow)};

#undef KERNEL
#undef KERNEL_NAME
#undef KERNEL_TARGET
#undef KERNEL_LANES
#undef KERNEL_FUSE
#undef KERNEL_MARK
