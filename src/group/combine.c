/* Element-wise arithmetic on the types that travel in a group. */
#include "group/collectives.h"

#include <math.h>

size_t cv_dtype_bytes(covey_dtype dtype)
{
    if (dtype == COVEY_FLOAT32 || dtype == COVEY_INT32)
        return 4;
    return dtype == COVEY_FLOAT64 || dtype == COVEY_INT64 ? 8 : 0;
}

#define COMBINE(type, sum)                                                                         \
    do {                                                                                           \
        type *restrict a = left;                                                                   \
        const type *restrict b = right;                                                            \
        for (size_t i = 0; op == COVEY_SUM && i < count; i++)                                      \
            a[i] = (sum);                                                                          \
        for (size_t i = 0; op == COVEY_MIN && i < count; i++)                                      \
            a[i] = b[i] < a[i] ? b[i] : a[i];                                                      \
        for (size_t i = 0; op == COVEY_MAX && i < count; i++)                                      \
            a[i] = b[i] > a[i] ? b[i] : a[i];                                                      \
    } while (0)

void cv_combine(covey_op op, covey_dtype dtype, void *left, const void *right, size_t count)
{
    if (dtype == COVEY_FLOAT32)
        COMBINE(float, a[i] + b[i]);
    else if (dtype == COVEY_FLOAT64)
        COMBINE(double, a[i] + b[i]);
    else if (dtype == COVEY_INT32)
        COMBINE(int32_t, (int32_t)((uint32_t)a[i] + (uint32_t)b[i]));
    else
        COMBINE(int64_t, (int64_t)((uint64_t)a[i] + (uint64_t)b[i]));
}

bool cv_all_finite(covey_dtype dtype, const void *values, size_t count)
{
    int bad = 0;
    for (size_t i = 0; dtype == COVEY_FLOAT32 && i < count; i++)
        bad |= !isfinite(((const float *)values)[i]);
    for (size_t i = 0; dtype == COVEY_FLOAT64 && i < count; i++)
        bad |= !isfinite(((const double *)values)[i]);
    return !bad;
}
