#include "nn/cpu/matmul.h"

#include "base/base.h"

#include <pthread.h>

static cv_dnnl library;
static cv_failure loading;

static void open_library(void)
{
    cv_dnnl (*open)(void) = NULL;
    cv_failure_keep(
        &loading, cv_plugin_load(CV_DNNL_PLUGIN, "covey_dnnl_open", "install Covey again", &open));
    if (open)
        library = open();
}

static covey_status load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_library);
    return cv_failure_raise(&loading);
}

bool cv_matmul_has_bf16(void)
{
    return load() == COVEY_OK && library.has_bf16;
}

/* Copies the matrix as floats that are rounded to bf16. */
static cv_matrix as_floats(cv_matrix matrix, size_t rows, size_t columns, float *copy)
{
    size_t length = matrix.transposed ? rows : columns;
    for (size_t line = 0; line < (matrix.transposed ? columns : rows); line++) {
        float *out = copy + line * length;
        if (matrix.is_bf16)
            cv_bf16_widen((const cv_bf16 *)matrix.values + line * matrix.stride, length, out);
        for (size_t i = 0; !matrix.is_bf16 && i < length; i++) {
            cv_bf16 value;
            cv_bf16_narrow((const float *)matrix.values + line * matrix.stride + i, 1, &value);
            cv_bf16_widen(&value, 1, &out[i]);
        }
    }
    return (cv_matrix){.values = copy, .stride = length, .transposed = matrix.transposed};
}

static covey_status emulate(cv_product product)
{
    float *copies = cv_allocate(product.inner, (product.rows + product.columns) * sizeof *copies);
    if (!copies)
        return COVEY_ERR_MEMORY;
    product.a = as_floats(product.a, product.rows, product.inner, copies);
    product.b =
        as_floats(product.b, product.inner, product.columns, copies + product.rows * product.inner);
    covey_status status = library.multiply(&product);
    free(copies);
    return status;
}

covey_status cv_matmul(size_t rows, size_t inner, size_t columns, cv_matrix a, cv_matrix b,
                       bool add, float *c, size_t c_stride)
{
    CV_TRY(load());
    cv_product product = {.rows = rows,
                          .inner = inner,
                          .columns = columns,
                          .a = a,
                          .b = b,
                          .add = add,
                          .c = c,
                          .c_stride = c_stride};
    covey_status status =
        a.is_bf16 && !library.has_bf16 ? emulate(product) : library.multiply(&product);
    if (status == COVEY_OK)
        return COVEY_OK;
    return cv_fail(status, "oneDNN %s a product of %zu by %zu by %zu",
                   status == COVEY_ERR_MEMORY ? "ran out of memory in" : "refused", rows, inner,
                   columns);
}

covey_status cv_matmul_warm_up(void)
{
    enum {
        SIDE = 64
    };
    static const float zeros[SIDE * SIDE];
    float product[SIDE * SIDE];
    cv_matrix square = {.values = zeros, .stride = SIDE};
    return cv_matmul(SIDE, SIDE, SIDE, square, square, false, product, SIDE);
}
