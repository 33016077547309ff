#include "train/matmul.h"

#include "base/plugin.h"
#include "train/dnnl_plugin.h"

#include <pthread.h>

static cv_dnnl_matmul_fn *multiply;
static cv_failure loading;

static void load(void)
{
    cv_failure_keep(&loading, cv_plugin_load(CV_DNNL_PLUGIN, "covey_dnnl_matmul",
                                             "install Covey again", &multiply));
}

covey_status cv_matmul(size_t rows, size_t inner, size_t columns, cv_matrix a, cv_matrix b,
                       bool add, float *c, size_t c_stride)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    CV_TRY(cv_failure_raise(&loading));
    covey_status status = multiply(rows, inner, columns, a, b, add, c, c_stride);
    if (status == COVEY_OK)
        return COVEY_OK;
    return cv_fail(status, "oneDNN %s a product of %zu by %zu by %zu",
                   status == COVEY_ERR_MEMORY ? "ran out of memory in" : "refused", rows, inner,
                   columns);
}
