/* What the plug-in's files share. */
#ifndef CV_GPU_CUDA_COMMON_CUH
#define CV_GPU_CUDA_COMMON_CUH

#include "gpu/runtime.h"

#include <cuda_runtime.h>

/* CUDA also remembers a failure, and CUB would report it again, so this forgets it. */
static inline cv_gpu_error cv_error_of(cudaError_t status)
{
    if (status == cudaSuccess)
        return nullptr;
    cudaGetLastError();
    return cudaGetErrorString(status);
}

#define CV_CUDA_TRY(call)                                                                          \
    do {                                                                                           \
        if (cv_gpu_error error_ = cv_error_of(call))                                               \
            return error_;                                                                         \
    } while (0)

/* The calls of cv_gpu_runtime that CUB and cuBLAS serve. */
cv_gpu_error cv_cub_scan(void *stream, void *scratch, size_t *scratch_bytes, int64_t *values,
                         size_t count);
cv_gpu_error cv_cub_sort(void *stream, void *scratch, size_t *scratch_bytes,
                         const cv_gpu_sorting *sorting);
cv_gpu_error cv_cublas_multiply(void *stream, void **multiplier, const cv_gpu_product *product);
void cv_cublas_destroy(void *multiplier);

#endif
