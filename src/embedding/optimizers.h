/* The sparse optimisers' rules for one value, which the CPU's code and the kernels share. They use
 * only operations that IEEE 754 rounds exactly, so both get the same bits. */
#ifndef CV_EMBEDDING_OPTIMIZERS_H
#define CV_EMBEDDING_OPTIMIZERS_H

#include "base/device.h"

#include <math.h>

/* Adam's moments are flushed to zero below this, before they become slow subnormals. */
#define CV_TINY_MOMENT 1e-30f

typedef struct cv_row_step {
    float size;
    float epsilon;
    float first_rate; /* 1 - beta1 */
    float second_rate;
} cv_row_step;

CV_PORTABLE void cv_step_sgd(cv_row_step step, float gradient, float *value)
{
    *value -= step.size * gradient;
}

CV_PORTABLE void cv_step_adagrad(cv_row_step step, float gradient, float *value, float *squares)
{
    *squares += gradient * gradient;
    *value -= step.size * (gradient / (sqrtf(*squares) + step.epsilon));
}

CV_PORTABLE void cv_step_adam(cv_row_step step, float gradient, float *value, float *first,
                              float *second)
{
    float m = *first + step.first_rate * (gradient - *first);
    float v = *second + step.second_rate * (gradient * gradient - *second);
    *first = fabsf(m) < CV_TINY_MOMENT ? 0 : m;
    *second = v < CV_TINY_MOMENT ? 0 : v;
    *value -= step.size * (m / (sqrtf(v) + step.epsilon));
}

#endif
