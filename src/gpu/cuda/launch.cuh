/* The CUDA half of gpu/device.h. */
#ifndef CV_GPU_CUDA_LAUNCH_CUH
#define CV_GPU_CUDA_LAUNCH_CUH

#include "gpu/cuda/common.cuh"

#define CV_DEVICE static __device__ __forceinline__
#define CV_ALIGNED(bytes) __align__(bytes)
#define CV_BLOCK_THREADS 256

CV_DEVICE uint32_t cv_atomic_swap_if(uint32_t *at, uint32_t expected, uint32_t value)
{
    return atomicCAS(at, expected, value);
}

CV_DEVICE uint32_t cv_atomic_min(uint32_t *at, uint32_t value)
{
    return atomicMin(at, value);
}

CV_DEVICE uint32_t cv_atomic_add(uint32_t *at, uint32_t value)
{
    return atomicAdd(at, value);
}

template <typename Arguments> struct cv_jobs {
    size_t threads[CV_GPU_MOST_JOBS];
    Arguments arguments[CV_GPU_MOST_JOBS];
};

/* A row of blocks for each job, as long as the largest job needs. */
template <typename Arguments>
cv_gpu_error cv_launch(void (*kernel)(cv_jobs<Arguments>), void *stream, const cv_gpu_grid *grid)
{
    if (grid->argument_bytes != sizeof(Arguments))
        return "the plug-in belongs to another build of Covey";
    cv_jobs<Arguments> jobs = {};
    size_t most = 0;
    memcpy(jobs.arguments, grid->arguments, grid->jobs * sizeof(Arguments));
    for (size_t job = 0; job < grid->jobs; job++) {
        jobs.threads[job] = grid->threads[job];
        most = grid->threads[job] > most ? grid->threads[job] : most;
    }
    size_t blocks = (most + CV_BLOCK_THREADS - 1) / CV_BLOCK_THREADS;
    if (blocks > INT32_MAX)
        return "a kernel has too many threads";
    void *parameters[] = {&jobs};
    return cv_error_of(cudaLaunchKernel(kernel, dim3((unsigned)blocks, (unsigned)grid->jobs),
                                        dim3(CV_BLOCK_THREADS), parameters, 0,
                                        (cudaStream_t)stream));
}

#define CV_KERNEL(name)                                                                            \
    CV_DEVICE void name##_body(const cv_##name##_args *a, size_t thread);                          \
    static __global__ __launch_bounds__(CV_BLOCK_THREADS) void cv_##name(                          \
        const __grid_constant__ cv_jobs<cv_##name##_args> jobs)                                    \
    {                                                                                              \
        size_t thread = (size_t)blockIdx.x * CV_BLOCK_THREADS + threadIdx.x;                       \
        if (thread < jobs.threads[blockIdx.y])                                                     \
            name##_body(&jobs.arguments[blockIdx.y], thread);                                      \
    }                                                                                              \
    COVEY_API cv_gpu_error covey_kernel_##name(void *stream, const cv_gpu_grid *grid)              \
    {                                                                                              \
        return cv_launch(cv_##name, stream, grid);                                                 \
    }                                                                                              \
    CV_DEVICE void name##_body(const cv_##name##_args *a, size_t thread)

#endif
