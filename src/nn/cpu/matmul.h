/* Matrix products, by oneDNN, each on the calling thread alone. */
#ifndef CV_NN_CPU_MATMUL_H
#define CV_NN_CPU_MATMUL_H

#include "nn/cpu/dnnl_plugin.h"

/* c = a * b, or with `add` c += a * b, where a is rows by inner and b is inner by columns. If a is
 * of bf16, b is too or has a version and is rounded to that; the sums are of floats.
 *
 * With bf16 or a version, each shape gets code of its own, so keep to a few shapes. */
covey_status cv_matmul(size_t rows, size_t inner, size_t columns, cv_matrix a, cv_matrix b,
                       bool add, float *c, size_t c_stride);

/* oneDNN writes its general code during its first product, which takes 50 ms. This has it do so
 * now, for workers that are to take over with no pause. */
covey_status cv_matmul_warm_up(void);

/* Whether products of bf16 have instructions of their own here, and are not done in floats. */
bool cv_matmul_has_bf16(void);

#endif
