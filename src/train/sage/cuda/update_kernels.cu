/* From the slices' gradients to the next step's weights. */
#include "train/sage/cuda/quads.cuh"

CV_KERNEL(sum_slices)
{
    float *column = a->vectors + thread;
    for (size_t width = 1; width < a->count; width *= 2)
        for (size_t left = 0; left + width < a->count; left += 2 * width)
            column[left * a->stride] += column[(left + width) * a->stride];
}

CV_KERNEL(adam_step)
{
    float gradient = a->gradient[thread];
    if (!isfinite(gradient))
        a->outcome->is_not_finite = true;
    if (thread == a->count)
        a->outcome->loss = gradient;
    else
        a->parameters[thread] = cv_adam_apply(a->adam, gradient, a->parameters[thread],
                                              &a->first[thread], &a->second[thread]);
}

CV_KERNEL(narrow)
{
    a->to[thread] = narrowed(a->from[thread]);
}
