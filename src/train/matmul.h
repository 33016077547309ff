/* Matrix products, by oneDNN, each on the calling thread alone. */
#ifndef CV_TRAIN_MATMUL_H
#define CV_TRAIN_MATMUL_H

#include "base/error.h"

/* A row-major matrix, or with `transposed` its transpose. */
typedef struct cv_matrix {
    const float *values;
    size_t stride;
    bool transposed;
} cv_matrix;

/* c = a * b, or with `add` c += a * b, where a is rows by inner and b is inner by columns. */
covey_status cv_matmul(size_t rows, size_t inner, size_t columns, cv_matrix a, cv_matrix b,
                       bool add, float *c, size_t c_stride);

#endif
