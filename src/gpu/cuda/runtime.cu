/* cv_gpu_runtime, over the CUDA runtime. */
#include "gpu/cuda/common.cuh"

#include <stdio.h>
#include <string.h>

static cv_gpu_error count(bool *has_driver, int *gpus)
{
    int version = 0;
    *gpus = 0;
    *has_driver = cudaDriverGetVersion(&version) == cudaSuccess && version > 0;
    return cv_error_of(cudaGetDeviceCount(gpus));
}

static cv_gpu_error select_gpu(int gpu)
{
    return cv_error_of(cudaSetDevice(gpu));
}

static cv_gpu_error describe(cv_gpu_info *info)
{
    int gpu;
    size_t total;
    cudaDeviceProp properties;
    CV_CUDA_TRY(cudaGetDevice(&gpu));
    CV_CUDA_TRY(cudaGetDeviceProperties(&properties, gpu));
    snprintf(info->name, sizeof info->name, "%s", properties.name);
    memcpy(info->uuid, properties.uuid.bytes, sizeof info->uuid);
    return cv_error_of(cudaMemGetInfo(&info->free_bytes, &total));
}

static cv_gpu_error allocate(cv_gpu_memory kind, size_t bytes, void **memory)
{
    cudaError_t status = kind == CV_GPU_DEVICE
                             ? cudaMalloc(memory, bytes)
                             : cudaHostAlloc(memory, bytes, cudaHostAllocPortable);
    cv_gpu_error error = cv_error_of(status);
    if (error)
        *memory = nullptr;
    return status == cudaErrorMemoryAllocation ? nullptr : error;
}

static void release(cv_gpu_memory kind, void *memory)
{
    cv_error_of(kind == CV_GPU_DEVICE ? cudaFree(memory) : cudaFreeHost(memory));
}

static cv_gpu_error stream_create(bool is_urgent, void **stream)
{
    int least;
    int greatest;
    CV_CUDA_TRY(cudaDeviceGetStreamPriorityRange(&least, &greatest));
    return cv_error_of(cudaStreamCreateWithPriority((cudaStream_t *)stream, cudaStreamNonBlocking,
                                                    is_urgent ? greatest : least));
}

static void stream_destroy(void *stream)
{
    cv_error_of(cudaStreamDestroy((cudaStream_t)stream));
}

static cv_gpu_error stream_wait(void *stream)
{
    return cv_error_of(cudaStreamSynchronize((cudaStream_t)stream));
}

static cv_gpu_error stream_test(void *stream, bool *is_done)
{
    cudaError_t status = cudaStreamQuery((cudaStream_t)stream);
    *is_done = status == cudaSuccess;
    return status == cudaErrorNotReady ? nullptr : cv_error_of(status);
}

/* An event that is destroyed lasts until it has happened. */
static cv_gpu_error stream_follow(void *stream, void *leader)
{
    cudaEvent_t event;
    CV_CUDA_TRY(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    cudaError_t status = cudaEventRecord(event, (cudaStream_t)leader);
    if (status == cudaSuccess)
        status = cudaStreamWaitEvent((cudaStream_t)stream, event);
    cudaEventDestroy(event);
    return cv_error_of(status);
}

static cv_gpu_error copy(void *stream, void *to, const void *from, size_t bytes)
{
    return cv_error_of(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, (cudaStream_t)stream));
}

static cv_gpu_error fill(void *stream, void *to, int byte, size_t bytes)
{
    return cv_error_of(cudaMemsetAsync(to, byte, bytes, (cudaStream_t)stream));
}

const cv_gpu_runtime *covey_gpu_runtime(void)
{
    static const cv_gpu_runtime runtime = {.interface = CV_GPU_INTERFACE,
                                           .count = count,
                                           .select = select_gpu,
                                           .describe = describe,
                                           .allocate = allocate,
                                           .release = release,
                                           .stream_create = stream_create,
                                           .stream_destroy = stream_destroy,
                                           .stream_wait = stream_wait,
                                           .stream_test = stream_test,
                                           .stream_follow = stream_follow,
                                           .copy = copy,
                                           .fill = fill,
                                           .scan = cv_cub_scan,
                                           .sort = cv_cub_sort,
                                           .multiply = cv_cublas_multiply,
                                           .multiplier_destroy = cv_cublas_destroy};
    return &runtime;
}
