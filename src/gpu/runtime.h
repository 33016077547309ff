/* What a GPU plug-in offers: a backend of thin calls into CUDA, CUB and cuBLAS, and a launcher for
 * each kernel. The tests have a second plug-in that does all of this on the host. */
#ifndef CV_GPU_RUNTIME_H
#define CV_GPU_RUNTIME_H

#include <covey/status.h>

#define CV_GPU_PLUGIN "libcovey_cuda.so"
#define CV_ENV_GPU_PLUGIN "COVEY_CUDA_PLUGIN"
/* Raise it whenever cv_gpu_runtime or a kernel's arguments change. */
#define CV_GPU_INTERFACE 3

/* NULL for success, or else text that lasts. */
typedef const char *cv_gpu_error;

typedef enum cv_gpu_memory {
    CV_GPU_DEVICE, /* only kernels and copies may touch it */
    CV_GPU_PINNED  /* main memory that kernels can reach too, at the same address */
} cv_gpu_memory;

typedef struct cv_gpu_info {
    char name[256];
    unsigned char uuid[16]; /* equal for workers that share a GPU */
    size_t free_bytes;
} cv_gpu_info;

/* A row-major matrix, or with `transposed` its transpose. */
typedef struct cv_gpu_matrix {
    const void *values;
    size_t stride;
    bool transposed;
} cv_gpu_matrix;

/* c = a * b, or with `add` c += a * b, where a is rows by inner and b is inner by columns. The sums
 * are of floats. */
typedef struct cv_gpu_product {
    size_t rows;
    size_t inner;
    size_t columns;
    bool is_bf16; /* a and b */
    cv_gpu_matrix a;
    cv_gpu_matrix b;
    bool add;
    float *c;
    size_t c_stride;
} cv_gpu_product;

/* A stable sort of pairs by the low `bits` of their unsigned keys. No two arrays overlap. */
typedef struct cv_gpu_sorting {
    size_t count;
    size_t key_bytes; /* 4 or 8 */
    int bits;
    const void *keys;
    const uint32_t *values;
    void *sorted_keys;
    uint32_t *sorted_values;
} cv_gpu_sorting;

/* One launch runs a kernel on up to this many independent sets of arguments. */
#define CV_GPU_MOST_JOBS 8
#define CV_GPU_MOST_ARGUMENT_BYTES 256

typedef struct cv_gpu_grid {
    size_t jobs;
    size_t threads[CV_GPU_MOST_JOBS];
    size_t argument_bytes;
    char arguments[CV_GPU_MOST_JOBS * CV_GPU_MOST_ARGUMENT_BYTES]; /* packed */
} cv_gpu_grid;

/* Each kernel has one, exported as covey_kernel_NAME. */
typedef cv_gpu_error cv_gpu_launcher(void *stream, const cv_gpu_grid *grid);

/* Calls that take a stream only add work to it. All but the first two act on the GPU that the
 * calling thread has selected. */
typedef struct cv_gpu_runtime {
    int interface;
    cv_gpu_error (*count)(bool *has_driver, int *gpus);
    cv_gpu_error (*select)(int gpu);
    cv_gpu_error (*describe)(cv_gpu_info *info);

    /* Gives NULL, and no error, if there is no room. */
    cv_gpu_error (*allocate)(cv_gpu_memory kind, size_t bytes, void **memory);
    void (*release)(cv_gpu_memory kind, void *memory);

    cv_gpu_error (*stream_create)(bool is_urgent, void **stream);
    void (*stream_destroy)(void *stream);
    cv_gpu_error (*stream_wait)(void *stream);
    cv_gpu_error (*stream_test)(void *stream, bool *is_done);
    /* Later work on `stream` waits for what `leader` has now. */
    cv_gpu_error (*stream_follow)(void *stream, void *leader);

    cv_gpu_error (*copy)(void *stream, void *to, const void *from, size_t bytes);
    cv_gpu_error (*fill)(void *stream, void *to, int byte, size_t bytes);
    /* With `scratch` NULL, these two only set `*scratch_bytes`. */
    cv_gpu_error (*scan)(void *stream, void *scratch, size_t *scratch_bytes, int64_t *values,
                         size_t count);
    cv_gpu_error (*sort)(void *stream, void *scratch, size_t *scratch_bytes,
                         const cv_gpu_sorting *sorting);

    /* `*multiplier` starts NULL, and serves one stream. */
    cv_gpu_error (*multiply)(void *stream, void **multiplier, const cv_gpu_product *product);
    void (*multiplier_destroy)(void *multiplier);
} cv_gpu_runtime;

COVEY_API const cv_gpu_runtime *covey_gpu_runtime(void);

#endif
