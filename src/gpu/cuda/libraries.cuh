/* The calls of cv_gpu_runtime that CUB and cuBLAS serve. */
#ifndef CV_GPU_CUDA_LIBRARIES_CUH
#define CV_GPU_CUDA_LIBRARIES_CUH

#include "gpu/cuda/error.cuh"

cv_gpu_error cv_cub_scan(void *stream, void *scratch, size_t *scratch_bytes, int64_t *values,
                         size_t count);
cv_gpu_error cv_cub_sort(void *stream, void *scratch, size_t *scratch_bytes,
                         const cv_gpu_sorting *sorting);
cv_gpu_error cv_cublas_multiply(void *stream, void **multiplier, const cv_gpu_product *product);
void cv_cublas_destroy(void *multiplier);

#endif
