/* What a file of kernels includes. Such a file is valid as CUDA and as C, so the tests run the same
 * bodies on the host.
 *
 *     CV_KERNEL(scale)
 *     {
 *         a->values[thread] *= a->factor;
 *     }
 *
 * defines a body that gets `const cv_scale_args *a` and `size_t thread`. Threads run in any order,
 * share no memory but the GPU's own, and never wait for each other. Atomics are for integers alone,
 * and only where their order cannot reach the result. */
#ifndef CV_GPU_DEVICE_H
#define CV_GPU_DEVICE_H

#include "gpu/runtime.h"

#include <math.h>
#include <string.h>

#ifdef __CUDACC__
#include "gpu/cuda/launch.cuh"
#else

#define CV_DEVICE static inline
#define CV_ALIGNED(bytes) __attribute__((aligned(bytes), may_alias))

/* These return the value from before. */
CV_DEVICE uint32_t cv_atomic_swap_if(uint32_t *at, uint32_t expected, uint32_t value)
{
    uint32_t found = *at;
    *at = found == expected ? value : found;
    return found;
}

CV_DEVICE uint32_t cv_atomic_min(uint32_t *at, uint32_t value)
{
    uint32_t found = *at;
    *at = value < found ? value : found;
    return found;
}

CV_DEVICE uint32_t cv_atomic_add(uint32_t *at, uint32_t value)
{
    *at += value;
    return *at - value;
}

/* Runs `body` over the grid, in a scrambled order. */
cv_gpu_error cv_host_launch(void *stream, const cv_gpu_grid *grid, size_t argument_bytes,
                            void (*body)(const void *arguments, size_t thread));

#define CV_KERNEL(name)                                                                            \
    CV_DEVICE void name##_body(const cv_##name##_args *a, size_t thread);                          \
    static void name##_thread(const void *arguments, size_t thread)                                \
    {                                                                                              \
        name##_body(arguments, thread);                                                            \
    }                                                                                              \
    COVEY_API cv_gpu_launcher covey_kernel_##name;                                                 \
    cv_gpu_error covey_kernel_##name(void *stream, const cv_gpu_grid *grid)                        \
    {                                                                                              \
        return cv_host_launch(stream, grid, sizeof(cv_##name##_args), name##_thread);              \
    }                                                                                              \
    CV_DEVICE void name##_body(const cv_##name##_args *a, size_t thread)

#endif

#endif
