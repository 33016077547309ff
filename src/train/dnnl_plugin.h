/* The oneDNN plug-in's one entry. Loading oneDNN takes longer than many commands do. */
#ifndef CV_TRAIN_DNNL_PLUGIN_H
#define CV_TRAIN_DNNL_PLUGIN_H

#include "train/matmul.h"

#define CV_DNNL_PLUGIN "libcovey_dnnl.so"

/* As cv_matmul, but it sets no error text. */
typedef covey_status cv_dnnl_matmul_fn(size_t rows, size_t inner, size_t columns, cv_matrix a,
                                       cv_matrix b, bool add, float *c, size_t c_stride);
COVEY_API cv_dnnl_matmul_fn covey_dnnl_matmul;

#endif
