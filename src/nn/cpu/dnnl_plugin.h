/* The oneDNN plug-in's one call. Loading oneDNN takes longer than many commands do. */
#ifndef CV_NN_CPU_DNNL_PLUGIN_H
#define CV_NN_CPU_DNNL_PLUGIN_H

#include "base/base.h"

#define CV_DNNL_PLUGIN "libcovey_dnnl.so"

/* A row-major matrix, or with `transposed` its transpose. */
typedef struct cv_matrix {
    const void *values;
    size_t stride;
    bool transposed;
    bool is_bf16;
    /* For a right operand that serves many products: not 0, and another number whenever the values
     * have changed. Each thread then keeps a copy in the form that suits it. */
    uint64_t version;
} cv_matrix;

/* The arguments of cv_matmul. */
typedef struct cv_product {
    size_t rows;
    size_t inner;
    size_t columns;
    cv_matrix a;
    cv_matrix b;
    bool add;
    float *c;
    size_t c_stride;
} cv_product;

typedef struct cv_dnnl {
    bool has_bf16;
    /* Takes bf16 only if it has that, and sets no error text. */
    covey_status (*multiply)(const cv_product *product);
} cv_dnnl;

COVEY_API cv_dnnl covey_dnnl_open(void);

#endif
