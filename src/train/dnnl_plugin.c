#include "train/dnnl_plugin.h"

#include <dlfcn.h>
#include <dnnl.h>
#include <string.h>

#if DNNL_CPU_THREADING_RUNTIME != DNNL_RUNTIME_OMP && DNNL_CPU_THREADING_RUNTIME != DNNL_RUNTIME_SEQ
#error "Covey needs a oneDNN built for OpenMP or for one thread"
#endif

/* OpenMP's thread count is a setting of each thread. It is looked up at run time, so that it is
 * that of whichever OpenMP library oneDNN brought. */
static void keep_to_this_thread(void)
{
    static _Thread_local bool done;
    if (done)
        return;
    done = true;
    void *symbol = dlsym(RTLD_DEFAULT, "omp_set_num_threads");
    void (*set_threads)(int);
    memcpy(&set_threads, &symbol, sizeof set_threads);
    if (symbol)
        set_threads(1);
}

covey_status covey_dnnl_matmul(size_t rows, size_t inner, size_t columns, cv_matrix a, cv_matrix b,
                               bool add, float *c, size_t c_stride)
{
    keep_to_this_thread();
    dnnl_status_t status =
        dnnl_sgemm(a.transposed ? 'T' : 'N', b.transposed ? 'T' : 'N', (dnnl_dim_t)rows,
                   (dnnl_dim_t)columns, (dnnl_dim_t)inner, 1, a.values, (dnnl_dim_t)a.stride,
                   b.values, (dnnl_dim_t)b.stride, add ? 1 : 0, c, (dnnl_dim_t)c_stride);
    if (status == dnnl_success)
        return COVEY_OK;
    return status == dnnl_out_of_memory ? COVEY_ERR_MEMORY : COVEY_ERR_UNSUPPORTED;
}
