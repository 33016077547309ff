/* The trainers' vector loops. Every variant adds in the same order and fuses nothing, so all give
 * the same bits. */
#ifndef CV_TRAIN_KERNELS_H
#define CV_TRAIN_KERNELS_H

#include "base/bf16.h"
#include "base/cpu.h"

#include <stddef.h>
#include <stdint.h>

typedef struct cv_dropout {
    uint32_t threshold; /* a value is dropped when its 24-bit hash is below this */
    float scale;        /* of the values that are kept */
} cv_dropout;

/* The 24 bits that decide whether a column is dropped. */
static inline uint32_t cv_dropout_hash(uint64_t key, uint32_t column)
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

#define CV_ADAM_BETA1 0.9
#define CV_ADAM_BETA2 0.999
#define CV_ADAM_EPSILON 1e-8f
/* Adam flushes smaller values to zero, before they become slow subnormals. */
#define CV_ADAM_TINY 1e-30f

typedef enum cv_row_kind {
    CV_ROW_FLOATS,
    CV_ROW_ROUNDED, /* floats, each of which is rounded to bf16 as it is read */
    CV_ROW_BF16,
    CV_ROW_KINDS
} cv_row_kind;

typedef struct cv_kernels {
    const char *name;
    /* out = start + scale * (rows[0] + ... + rows[count - 1]), where NULL starts from zero and
     * `start` may be `out`. */
    void (*sum_rows)(const float *const *rows, size_t count, size_t width, float scale,
                     const float *start, float *out);
    /* Adds the bias, then applies ReLU and the dropout mask that `key` selects. */
    void (*activate)(const float *bias, size_t width, cv_dropout dropout, uint64_t key, float *row);
    /* The gradient of that, given its output. */
    void (*activate_back)(const float *output, size_t width, float scale, float *gradient);
    void (*adam)(cv_adam adam, const float *gradient, size_t count, float *first, float *second,
                 float *weights);
    /* sum_rows for each kind of row. The plain twin has neither these nor the next. */
    void (*sum_kind[CV_ROW_KINDS])(const void *const *rows, size_t count, size_t width, float scale,
                                   const float *start, float *out);
    void (*narrow)(const float *row, size_t width, cv_bf16 *out);
} cv_kernels;

/* The widest variant that this build has for a level. */
const cv_kernels *cv_kernels_for(cv_cpu_level level);

/* Turns logits into probabilities, and returns the logarithm of their exponentials' sum. */
double cv_softmax(float *row, size_t width);

/* The plain twin of the variants, for tests. */
extern const cv_kernels cv_kernels_plain;

#endif
