#include "gpu/device.h"
#include "train/gnn/cuda/kernels.h"

CV_KERNEL(sum_slices)
{
    float *column = a->vectors + thread;
    for (size_t width = 1; width < a->count; width *= 2)
        for (size_t left = 0; left + width < a->count; left += 2 * width)
            column[left * a->stride] += column[(left + width) * a->stride];
}

CV_KERNEL(check_gradient)
{
    if (!isfinite(a->gradient[thread]))
        a->outcome->is_not_finite = true;
    if (thread == a->count)
        a->outcome->loss = a->gradient[thread];
}

CV_KERNEL(list_ids)
{
    a->ids[thread] = a->first_row + cv_handle_id(a->handles[thread]);
}
