/* The CPU's vector loops. Every variant adds in the same order, and only multiply_block and
 * add_families fuse, so the others give the same bits in all. */
#ifndef CV_NN_CPU_KERNELS_H
#define CV_NN_CPU_KERNELS_H

#include "base/base.h"
#include "graph/graph.h"
#include "nn/formulas.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CV_GATHER_AHEAD 16

/* A mask has a bit for each of this many values, set where the value is not zero. */
#define CV_MASK_BITS 32

static inline size_t cv_mask_count(size_t values)
{
    return (values + CV_MASK_BITS - 1) / CV_MASK_BITS;
}

#define CV_LINE_FLOATS 16

/* c += a * b, over up to CV_MASK_BITS rows of b, and only for the values of a that are marked. */
typedef struct cv_block {
    size_t rows;
    size_t columns;        /* a multiple of CV_LINE_FLOATS */
    const uint32_t *masks; /* that of row i is masks[i * mask_step] */
    size_t mask_step;
    const float *a; /* value k of row i is a[i * row_step + k * inner_step] */
    size_t row_step;
    size_t inner_step;
    const float *b;
    size_t b_stride;
    float *c;
    size_t c_stride;
} cv_block;

#define CV_FAMILY_SIZE 5
#define CV_MOST_FAMILIES 16
/* A table's entry has up to this many vectors at a time. The tables of one call have up to this
 * many entries, so that most of what is read stays in the first-level cache. */
#define CV_TABLE_VECTORS 8
#define CV_TABLE_ENTRIES 160
#define CV_TABLE_FLOATS ((size_t)CV_TABLE_ENTRIES * CV_TABLE_VECTORS * CV_LINE_FLOATS)

/* Nodes whose outputs have one gradient, but for the values that each one's masks leave out. */
typedef struct cv_family {
    size_t size;
    const float *inputs[CV_FAMILY_SIZE];
    const uint32_t *masks[CV_FAMILY_SIZE];
    const float *gradient;
} cv_family;

/* For each node, and each row i of c that its masks mark: c[i] += scale * gradient[i] * input, and
 * bias[i] += scale * gradient[i]. */
typedef struct cv_families {
    size_t count;
    size_t entry_count; /* 2 to the power of its size for each family */
    cv_family families[CV_MOST_FAMILIES];
    size_t rows;
    size_t columns; /* a multiple of CV_LINE_FLOATS */
    float scale;
    float *c;
    size_t c_stride;

    /* In these the rows are padded to whole masks. */
    float *bias;
    uint32_t *entries; /* scratch, by family and row */
    float *factors;    /* the same; it starts zeroed */
    float *tables;     /* scratch of CV_TABLE_FLOATS */
} cv_families;

typedef void cv_gather_fn(const float *const *rows, const float *shares, size_t count, size_t width,
                          float scale, void *out);

typedef struct cv_kernels {
    const char *name;
    /* out = start + scale * (rows[0] + ... + rows[count - 1]), where NULL starts from zero and
     * `start` may be `out`. */
    void (*sum_rows)(const float *const *rows, size_t count, size_t width, float scale,
                     const float *start, float *out);
    /* Adds the bias, then applies ReLU and the dropout mask that `key` selects. */
    void (*activate)(const float *bias, size_t width, cv_dropout dropout, uint64_t key, float *row);
    /* The gradient of that, given the masks of its output. */
    void (*activate_back)(const uint32_t *masks, size_t width, float scale, float *gradient);
    void (*adam)(cv_adam adam, const float *gradient, size_t count, float *first, float *second,
                 float *weights);
    /* Writes a row's masks, and returns how many of its values are not zero. */
    size_t (*mark_row)(const float *row, size_t width, uint32_t *masks);
    void (*multiply_block)(const cv_block *block);
    void (*add_families)(const cv_families *batch);
    /* As mark_row, with a mask for each column of up to CV_MASK_BITS rows. */
    size_t (*mark_columns)(const float *rows, size_t count, size_t stride, size_t width,
                           uint32_t *masks);
    /* out += row * matrix, and matrix += transpose(row) * values, for a sparse row and a matrix of
     * `width` columns. */
    void (*gather_nonzeros)(const cv_nonzero *row, const float *matrix, size_t width, float *out);
    void (*scatter_nonzeros)(const cv_nonzero *row, const float *values, size_t width,
                             float *matrix);
    /* sum_rows from zero, for rows that are not in cache. The list goes on for CV_GATHER_AHEAD more
     * addresses, which are fetched and not read. `shares`, unless NULL, has a factor for each row.
     */
    cv_gather_fn *gather_floats;
    /* The same, with each value and each result rounded to bf16. */
    cv_gather_fn *gather_bf16;
    /* out[i] = rows[i] . vector, for a list that goes on as gather_floats's does. */
    void (*dots)(const float *const *rows, size_t count, const float *vector, size_t width,
                 float *out);
    void (*narrow)(const float *row, size_t width, cv_bf16 *out);
} cv_kernels;

/* The widest variant that this build has for a level. */
const cv_kernels *cv_kernels_for(cv_cpu_level level);

/* Turns logits into probabilities, and returns the logarithm of their exponentials' sum. */
double cv_softmax(float *row, size_t width);

#endif
