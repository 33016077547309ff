/* CUDA's status codes as text. */
#ifndef CV_GPU_CUDA_ERROR_CUH
#define CV_GPU_CUDA_ERROR_CUH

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

#endif
