/* One variant of the kernels. It is included once per variant, with KERNEL(name), KERNEL_TARGET and
 * KERNEL_LANES defined, and so has no guard. KERNEL_FUSE and KERNEL_MARK are optional. */
#include "train/kernels.h"

#include <math.h>
#include <string.h>

#ifndef KERNEL_HELPERS
#define KERNEL_HELPERS

/* Vector `v` of a row, from its value `at` on. */
#define LOAD_FLOATS(row, v) (((const vector *)((const float *)(row) + at))[v])
#define LOAD_ROUNDED(row, v) ((vector)CV_BF16_ROUND((words)LOAD_FLOATS(row, v)))

/* Sums `vectors` vectors of every row in registers, and moves `at` past them. */
#define SUM_BLOCK(load, lanes, vectors)                                                            \
    do {                                                                                           \
        typedef float vector __attribute__((vector_size(4 * (lanes)), aligned(4), may_alias));     \
        typedef uint32_t words __attribute__((vector_size(4 * (lanes)), unused));                  \
        vector sums[vectors] = {0};                                                                \
        for (size_t r = 0; r < count; r++)                                                         \
            for (size_t v = 0; v < (vectors); v++)                                                 \
                sums[v] += load(rows[r], v);                                                       \
        for (size_t v = 0; v < (vectors); v++) {                                                   \
            vector scaled = sums[v] * scale;                                                       \
            if (start)                                                                             \
                scaled += ((const vector *)(start + at))[v];                                       \
            ((vector *)(out + at))[v] = scaled;                                                    \
        }                                                                                          \
        at += (size_t)(lanes) * (vectors);                                                         \
    } while (0)

#define DEFINE_SUM(name, load)                                                                     \
    KERNEL_TARGET static void KERNEL(name)(const void *const *rows, size_t count, size_t width,    \
                                           float scale, const float *start, float *out)            \
    {                                                                                              \
        size_t at = 0;                                                                             \
        while (width - at >= (size_t)8 * KERNEL_LANES)                                             \
            SUM_BLOCK(load, KERNEL_LANES, 8);                                                      \
        if (width - at >= (size_t)4 * KERNEL_LANES)                                                \
            SUM_BLOCK(load, KERNEL_LANES, 4);                                                      \
        if (width - at >= (size_t)2 * KERNEL_LANES)                                                \
            SUM_BLOCK(load, KERNEL_LANES, 2);                                                      \
        if (width - at >= KERNEL_LANES)                                                            \
            SUM_BLOCK(load, KERNEL_LANES, 1);                                                      \
        while (width - at >= 4)                                                                    \
            SUM_BLOCK(load, 4, 1);                                                                 \
        while (width > at)                                                                         \
            SUM_BLOCK(load, 1, 1);                                                                 \
    }

static inline float cv_flush_tiny(float value)
{
    return fabsf(value) < CV_ADAM_TINY ? 0 : value;
}

#endif

DEFINE_SUM(sum_floats, LOAD_FLOATS)
DEFINE_SUM(sum_rounded, LOAD_ROUNDED)

KERNEL_TARGET static void KERNEL(sum_rows)(const float *const *rows, size_t count, size_t width,
                                           float scale, const float *start, float *out)
{
    KERNEL(sum_floats)((const void *const *)rows, count, width, scale, start, out);
}

KERNEL_TARGET static void KERNEL(narrow)(const float *row, size_t width, cv_bf16 *out)
{
    cv_bf16_narrow(row, width, out);
}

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
    for (size_t i = 0; i < count; i++) {
        float g = gradient[i] + adam.weight_decay * weights[i];
        float m = cv_flush_tiny((float)CV_ADAM_BETA1 * first[i] + (float)(1 - CV_ADAM_BETA1) * g);
        float v =
            cv_flush_tiny((float)CV_ADAM_BETA2 * second[i] + (float)(1 - CV_ADAM_BETA2) * g * g);
        first[i] = m;
        second[i] = v;
        weights[i] =
            cv_flush_tiny(weights[i] - adam.step_size * m /
                                           (sqrtf(v) * adam.inverse_root_bias + CV_ADAM_EPSILON));
    }
}

#include "train/sparse_template.h"

static const cv_kernels KERNEL(kernels) = {KERNEL_NAME,
                                           KERNEL(sum_rows),
                                           KERNEL(activate),
                                           KERNEL(activate_back),
                                           KERNEL(adam),
                                           KERNEL(mark_row),
                                           KERNEL(multiply_block),
                                           KERNEL(mark_columns),
                                           KERNEL(gather_entries),
                                           KERNEL(scatter_entries),
                                           {KERNEL(sum_floats), KERNEL(sum_rounded)},
                                           KERNEL(narrow)};

#undef KERNEL
#undef KERNEL_NAME
#undef KERNEL_TARGET
#undef KERNEL_LANES
#undef KERNEL_FUSE
#undef KERNEL_MARK
