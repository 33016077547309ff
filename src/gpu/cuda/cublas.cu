/* cuBLAS is large, so it is loaded for the first product and not with the plug-in. */
#include "gpu/cuda/common.cuh"

#include <cublas_v2.h>
#include <dlfcn.h>

#define TEXT(value) #value
#define LIBRARY(major) "libcublas.so." TEXT(major)

/* The header overloads this name, so its type is spelled out. */
typedef cublasStatus_t gemm_fn(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int,
                               const void *, const void *, cudaDataType, int, const void *,
                               cudaDataType, int, const void *, void *, cudaDataType, int,
                               cublasComputeType_t, cublasGemmAlgo_t);

struct cublas {
    void *file = dlopen(LIBRARY(CUBLAS_VER_MAJOR), RTLD_NOW | RTLD_LOCAL);
    void *find(const char *name) const
    {
        return file ? dlsym(file, name) : nullptr;
    }
    decltype(&cublasCreate) create = (decltype(create))find("cublasCreate_v2");
    decltype(&cublasDestroy) destroy = (decltype(destroy))find("cublasDestroy_v2");
    decltype(&cublasSetStream) set_stream = (decltype(set_stream))find("cublasSetStream_v2");
    decltype(&cublasGetStatusString) text = (decltype(text))find("cublasGetStatusString");
    gemm_fn *gemm = (gemm_fn *)find("cublasGemmEx");
};

static const cublas &library()
{
    static const cublas loaded;
    return loaded;
}

static cv_gpu_error error_of(cublasStatus_t status)
{
    return status == CUBLAS_STATUS_SUCCESS ? nullptr : library().text(status);
}

/* cuBLAS repeats its bits only if each stream has a handle, and so a workspace, of its own. */
static cv_gpu_error open_handle(void *stream, void **multiplier)
{
    cublasHandle_t handle;
    if (!library().gemm)
        return "cannot load " LIBRARY(CUBLAS_VER_MAJOR) "; add its folder to LD_LIBRARY_PATH";
    if (cv_gpu_error error = error_of(library().create(&handle)))
        return error;
    *multiplier = handle;
    return error_of(library().set_stream(handle, (cudaStream_t)stream));
}

/* cuBLAS is column-major, so it computes the transpose of c from those of b and a. */
cv_gpu_error cv_cublas_multiply(void *stream, void **multiplier, const cv_gpu_product *p)
{
    const float one = 1;
    const float kept = p->add ? 1 : 0;
    cudaDataType type = p->is_bf16 ? CUDA_R_16BF : CUDA_R_32F;
    if (cv_gpu_error error = *multiplier ? nullptr : open_handle(stream, multiplier))
        return error;
    return error_of(library().gemm(
        (cublasHandle_t)*multiplier, p->b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N,
        p->a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N, (int)p->columns, (int)p->rows, (int)p->inner,
        &one, p->b.values, type, (int)p->b.stride, p->a.values, type, (int)p->a.stride, &kept, p->c,
        CUDA_R_32F, (int)p->c_stride, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
}

void cv_cublas_destroy(void *multiplier)
{
    library().destroy((cublasHandle_t)multiplier);
}
