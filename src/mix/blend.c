#include "mix/blend.h"

#include "base/base.h"

#define BLOCK 1024

#define BLEND(type)                                                                                \
    for (size_t at = 0; at < count; at += BLOCK) {                                                 \
        type sums[BLOCK];                                                                          \
        size_t length = CV_MIN(count - at, BLOCK);                                                 \
        memset(sums, 0, length * sizeof *sums);                                                    \
        for (int t = 0; t < term_count; t++) {                                                     \
            const type *term = (const type *)terms[t] + at;                                        \
            type weight = weights ? (type)weights[t] : 1;                                          \
            for (size_t i = 0; i < length; i++)                                                    \
                sums[i] += weight * term[i];                                                       \
        }                                                                                          \
        for (size_t i = 0; i < length; i++)                                                        \
            ((type *)out)[at + i] = sums[i] / (type)divisor;                                       \
    }

void cv_blend(covey_dtype dtype, const void *const *terms, const double *weights, int term_count,
              double divisor, size_t count, void *out)
{
    if (dtype == COVEY_FLOAT32) {
        BLEND(float)
    } else {
        BLEND(double)
    }
}

#define BLEND_BACK(type)                                                                           \
    do {                                                                                           \
        type *now = values;                                                                        \
        for (size_t i = 0; !before && i < count; i++)                                              \
            now[i] = (type)scale * ((const type *)result)[i];                                      \
        for (size_t i = 0; before && i < count; i++)                                               \
            now[i] =                                                                               \
                (type)scale * ((const type *)result)[i] + (now[i] - ((const type *)before)[i]);    \
    } while (0)

void cv_blend_back(covey_dtype dtype, const void *result, double scale, const void *before,
                   size_t count, void *values)
{
    if (result == values && scale == 1 && !before)
        return;
    if (dtype == COVEY_FLOAT32)
        BLEND_BACK(float);
    else
        BLEND_BACK(double);
}
