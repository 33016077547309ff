/* From a step's gradient to the next step's weights. */
#include "nn/cuda/quads.cuh"

CV_KERNEL(adam_step)
{
    const cv_update *step = &a->step;
    step->parameters[thread] =
        cv_adam_apply(step->adam, step->gradient[thread], step->parameters[thread],
                      &step->first[thread], &step->second[thread]);
}

CV_KERNEL(narrow)
{
    a->to[thread] = narrowed(a->from[thread]);
}
