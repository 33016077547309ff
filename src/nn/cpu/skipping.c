#include "nn/cpu/skipping.h"

/* Past this share of values that are not zero, oneDNN is as fast. */
#define MOST_DENSITY 0.7

static size_t mark(cv_skipper *self, size_t rows, size_t inner, cv_matrix a)
{
    const float *values = a.values;
    size_t marked = 0;
    for (size_t i = 0; !a.transposed && i < rows; i++)
        marked += self->kernels->mark_row(values + i * a.stride, inner,
                                          self->masks.data + i * cv_mask_count(inner));
    for (size_t k = 0; a.transposed && k < inner; k += CV_MASK_BITS)
        marked +=
            self->kernels->mark_columns(values + k * a.stride, CV_MIN(inner - k, CV_MASK_BITS),
                                        a.stride, rows, self->masks.data + k / CV_MASK_BITS * rows);
    return marked;
}

covey_status cv_matmul_skipping(cv_skipper *self, size_t rows, size_t inner, size_t columns,
                                cv_matrix a, cv_matrix b, bool add, float *c, size_t c_stride)
{
    size_t blocks = cv_mask_count(inner);
    CV_TRY(CV_RESERVE(self->masks, rows * blocks));
    if (a.is_bf16 || (double)mark(self, rows, inner, a) > MOST_DENSITY * (double)(rows * inner))
        return cv_matmul(rows, inner, columns, a, b, add, c, c_stride);
    cv_block block = {.rows = rows,
                      .columns = (columns + CV_LINE_FLOATS - 1) / CV_LINE_FLOATS * CV_LINE_FLOATS,
                      .mask_step = a.transposed ? 1 : blocks,
                      .row_step = a.transposed ? 1 : a.stride,
                      .inner_step = a.transposed ? a.stride : 1,
                      .b_stride = b.stride,
                      .c = c,
                      .c_stride = c_stride};
    for (size_t i = 0; !add && i < rows; i++)
        memset(c + i * c_stride, 0, block.columns * sizeof *c);
    for (size_t k = 0; k < blocks; k++) {
        block.masks = self->masks.data + (a.transposed ? k * rows : k);
        block.a = (const float *)a.values + k * CV_MASK_BITS * block.inner_step;
        block.b = (const float *)b.values + k * CV_MASK_BITS * b.stride;
        self->kernels->multiply_block(&block);
    }
    return COVEY_OK;
}
