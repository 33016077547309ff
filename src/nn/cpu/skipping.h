/* Matrix products that skip the zeros of their left operand. ReLU makes about half of a hidden
 * layer's gradient zero, and dropout more: too few for a library's sparse formats to pay. */
#ifndef CV_NN_CPU_SKIPPING_H
#define CV_NN_CPU_SKIPPING_H

#include "base/base.h"
#include "nn/cpu/kernels.h"
#include "nn/cpu/matmul.h"

/* One thread's workspace. It starts with `masks` zeroed, and ends with free(masks.data). */
typedef struct cv_skipper {
    const cv_kernels *kernels;
    cv_uint32s masks;
} cv_skipper;

/* As cv_matmul, to which it leaves bf16 and operands with few zeros. b is not transposed. Its rows
 * and those of c must reach to a multiple of CV_LINE_FLOATS, and c's may be written up to there. */
covey_status cv_matmul_skipping(cv_skipper *skipper, size_t rows, size_t inner, size_t columns,
                                cv_matrix a, cv_matrix b, bool add, float *c, size_t c_stride);

#endif
