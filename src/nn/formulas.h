/* A layer's factors, attention, dropout and Adam, as both the CPU and the GPU compute them. */
#ifndef CV_NN_FORMULAS_H
#define CV_NN_FORMULAS_H

#include "base/device.h"

#include <math.h>
#include <stdint.h>

/* One node's; see layer.h. */
typedef struct cv_factors {
    float own;
    float mean;
    float sent;
} cv_factors;

/* The slope of attention's logits below zero. */
#define CV_LEAK 0.2f

CV_PORTABLE float cv_leak(float value)
{
    return value > 0 ? value : CV_LEAK * value;
}

/* A softmax's weight for a logit so far below the highest. Tiny ones are zero, since products with
 * them would be slow subnormals. */
CV_PORTABLE float cv_weight_of(float gap)
{
    return gap < -30 ? 0 : expf(gap);
}

typedef struct cv_dropout {
    uint32_t threshold; /* a value is dropped when its 24-bit hash is below this */
    float scale;        /* of the values that are kept */
} cv_dropout;

CV_PORTABLE cv_dropout cv_dropout_of(double share)
{
    cv_dropout dropout;
    dropout.threshold = (uint32_t)(share * 0x1p24);
    dropout.scale = (float)(0x1p24 / (0x1p24 - dropout.threshold));
    return dropout;
}

/* The 24 bits that decide whether a column is dropped. */
CV_PORTABLE uint32_t cv_dropout_hash(uint64_t key, uint32_t column)
{
    uint32_t x = (uint32_t)key + column * 0x9e3779b9u;
    x = (x ^ x >> 16) * 0x85ebca6bu;
    x ^= (uint32_t)(key >> 32);
    x = (x ^ x >> 13) * 0xc2b2ae35u;
    return x >> 8;
}

typedef struct cv_adam {
    float step_size;         /* the learning rate over the first moment's bias correction */
    float inverse_root_bias; /* of the second moment */
    float weight_decay;
} cv_adam;

/* A step of Adam for `count` parameters. */
typedef struct cv_update {
    cv_adam adam;
    size_t count;
    const float *gradient;
    float *first; /* the two moments */
    float *second;
    float *parameters;
} cv_update;

#define CV_ADAM_BETA1 0.9
#define CV_ADAM_BETA2 0.999
#define CV_ADAM_EPSILON 1e-8f
/* Adam flushes smaller values to zero, before they become slow subnormals. */
#define CV_ADAM_TINY 1e-30f

CV_PORTABLE float cv_flush_tiny(float value)
{
    return fabsf(value) < CV_ADAM_TINY ? 0 : value;
}

/* Updates the two moments, and returns the new weight. */
CV_PORTABLE float cv_adam_apply(cv_adam adam, float gradient, float weight, float *first,
                                float *second)
{
    float g = gradient + adam.weight_decay * weight;
    float m = cv_flush_tiny((float)CV_ADAM_BETA1 * *first + (float)(1 - CV_ADAM_BETA1) * g);
    float v = cv_flush_tiny((float)CV_ADAM_BETA2 * *second + (float)(1 - CV_ADAM_BETA2) * g * g);
    *first = m;
    *second = v;
    return cv_flush_tiny(weight - adam.step_size * m /
                                      (sqrtf(v) * adam.inverse_root_bias + CV_ADAM_EPSILON));
}

#endif
