#include "embedding/cuda/table_kernels.h"

#include "gpu/device.h"

#include <float.h>

CV_KERNEL(table_check)
{
    if (!(fabsf(a->gradients[thread]) <= FLT_MAX))
        *a->is_bad = 1;
}

/* Most runs of equal keys are short, so the search widens from the start. */
CV_DEVICE size_t end_of_run(const cv_sorted_ids *sorted, size_t first)
{
    uint64_t key = sorted->keys[first];
    size_t reach = 1;
    while (first + reach < sorted->count && sorted->keys[first + reach] == key)
        reach *= 2;
    size_t high = first + reach < sorted->count ? first + reach : sorted->count;
    return cv_sorted_find(sorted, key + 1, first + reach / 2 + 1, high);
}

/* The sort is stable, so one thread adds up a value's gradients in the order of their arrival. */
CV_KERNEL(table_step)
{
    size_t width = a->records.width;
    size_t first = thread / width;
    size_t column = thread % width;
    if (!cv_sorted_is_first(&a->sorted, first))
        return;
    size_t end = end_of_run(&a->sorted, first);
    float sum = a->gradients[a->sorted.order[first] * width + column];
    for (size_t i = first + 1; i < end; i++)
        sum += a->gradients[a->sorted.order[i] * width + column];

    float *record = a->records.values + cv_sorted_local(&a->sorted, first) * a->records.stride;
    float *value = record + column;
    if (a->records.snapshot_at && *(const uint32_t *)(record + a->records.stamp_at) != a->stamp)
        value[a->records.snapshot_at] = *value;
    if (a->optimizer == COVEY_SGD)
        cv_step_sgd(a->step, sum, value);
    else if (a->optimizer == COVEY_ADAGRAD)
        cv_step_adagrad(a->step, sum, value, value + width);
    else
        cv_step_adam(a->step, sum, value, value + width, value + 2 * width);
}

CV_KERNEL(table_stamp)
{
    if (!cv_sorted_is_first(&a->sorted, thread))
        return;
    int64_t local = cv_sorted_local(&a->sorted, thread);
    *(uint32_t *)(a->records.values + local * a->records.stride + a->records.stamp_at) = a->stamp;
    if (!a->changes.is_listed || a->changes.is_listed[local])
        return;
    a->changes.is_listed[local] = 1;
    a->changes.locals[cv_atomic_add(a->changes.count, 1)] = local;
}

CV_KERNEL(table_unlist)
{
    a->changes.is_listed[a->changes.locals[thread]] = 0;
    if (thread == 0)
        *a->changes.count = 0;
}
