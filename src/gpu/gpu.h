/* Work on a GPU, through its plug-in.
 *
 * A queue is a stream of work on one GPU, and owns the memory that was taken through it. Calls that
 * add work return at once and report nothing: the queue keeps its first failure, skips all work
 * after it, and reports it from the next call that returns a status. One thread at a time uses a
 * queue, and each call selects the queue's GPU for that thread. */
#ifndef CV_GPU_GPU_H
#define CV_GPU_GPU_H

#include "base/base.h"
#include "gpu/runtime.h"

/* Loads the plug-in and counts the GPUs. Fails with COVEY_ERR_UNSUPPORTED if the plug-in, the
 * driver or a GPU is missing, and says which. */
covey_status cv_gpu_count(int *gpus);

/* Sets the function pointer at `function` to one that the plug-in exports. */
covey_status cv_gpu_find(const char *name, void *function);

typedef struct cv_gpu_queue cv_gpu_queue;

typedef struct cv_gpu_queue_options {
    int gpu;
    bool is_urgent;     /* its kernels go ahead of other queues' */
    const char *advice; /* optional: what to do when memory runs out; it must last */
} cv_gpu_queue_options;

covey_status cv_gpu_queue_create(cv_gpu_queue_options options, cv_gpu_queue **queue);
/* Waits for the queue's work, and frees its memory. */
void cv_gpu_queue_destroy(cv_gpu_queue *queue);
int cv_gpu_of(const cv_gpu_queue *queue);
covey_status cv_gpu_describe(cv_gpu_queue *queue, cv_gpu_info *info);

/* Between these two, work goes to a caller's CUDA stream, where NULL is the default stream. It
 * comes after the queue's earlier work and before its later work. Neither call waits. */
void cv_gpu_borrow_stream(cv_gpu_queue *queue, void *stream);
covey_status cv_gpu_return_stream(cv_gpu_queue *queue);
/* Changes to `stream` without ordering the two, which costs the GPU time, and returns the one to
 * change back to. It is for work that touches none of the queue's own memory. */
void *cv_gpu_swap_stream(cv_gpu_queue *queue, void *stream);
/* For a library that adds work itself: the CUDA stream, with all the work so far in it. */
void *cv_gpu_stream(cv_gpu_queue *queue);

/* Hands all the work to the GPU. */
covey_status cv_gpu_flush(cv_gpu_queue *queue);
/* The same, and then waits for it or looks whether it is done. */
covey_status cv_gpu_wait(cv_gpu_queue *queue);
covey_status cv_gpu_test(cv_gpu_queue *queue, bool *is_done);
/* Later work on `queue` waits for what `leader` has now, and fails if that has. */
void cv_gpu_follow(cv_gpu_queue *queue, cv_gpu_queue *leader);

/* Sets the pointer at `pointer` to uninitialised room, on a multiple of 256 bytes. Fails with
 * COVEY_ERR_MEMORY, naming the size and the queue's advice; the queue stays usable. */
covey_status cv_gpu_allocate(cv_gpu_queue *queue, cv_gpu_memory kind, size_t count,
                             size_t item_bytes, void *pointer);
/* Waits for the queue's work first. `memory` may be NULL. */
void cv_gpu_release(cv_gpu_queue *queue, void *memory);

#define CV_GPU_NEW(queue, kind, pointer, count)                                                    \
    cv_gpu_allocate(queue, kind, count, sizeof *(pointer), &(pointer))

/* Makes room in a CV_VECTOR, which must always be given the same queue and kind, and is freed with
 * the queue. Growing keeps the first `count` items, and waits for the queue's work. */
#define CV_GPU_RESERVE(queue, kind, vector, wanted)                                                \
    ((size_t)(wanted) < (vector).capacity                                                          \
         ? COVEY_OK                                                                                \
         : cv_gpu_grow(queue, kind, &(vector).data, &(vector).capacity, (vector).count, wanted,    \
                       sizeof *(vector).data))

covey_status cv_gpu_grow(cv_gpu_queue *queue, cv_gpu_memory kind, void *data, size_t *capacity,
                         size_t keep, size_t wanted, size_t item_bytes);

/* Between any kinds of memory. Ordinary memory has been read when the call returns; pinned memory
 * is read later. What is copied to either is there after the next wait. */
void cv_gpu_copy(cv_gpu_queue *queue, void *to, const void *from, size_t bytes);
void cv_gpu_fill(cv_gpu_queue *queue, void *to, int byte, size_t bytes);
/* Replaces each value by the sum of those before it. */
void cv_gpu_scan(cv_gpu_queue *queue, int64_t *values, size_t count);
void cv_gpu_sort(cv_gpu_queue *queue, cv_gpu_sorting sorting);
/* Equal shapes, strides and values give equal bits on one model of GPU. No size may be 0. */
void cv_gpu_multiply(cv_gpu_queue *queue, cv_gpu_product product);

/* The bits that a sort needs for keys below `bound`. */
static inline int cv_gpu_bits_below(uint64_t bound)
{
    return bound > 2 ? 64 - __builtin_clzll(bound - 1) : 1;
}

typedef struct cv_gpu_kernel {
    const char *symbol;
    cv_gpu_launcher *_Atomic launcher; /* found at the first launch */
} cv_gpu_kernel;

void cv_gpu_launch(cv_gpu_queue *queue, cv_gpu_kernel *kernel, bool may_join, size_t threads,
                   const void *arguments, size_t argument_bytes);

#define CV_GPU_LAUNCH_(queue, name, may_join, threads, ...)                                        \
    do {                                                                                           \
        static cv_gpu_kernel kernel_ = {.symbol = "covey_kernel_" #name};                          \
        _Static_assert(sizeof(cv_##name##_args) <= CV_GPU_MOST_ARGUMENT_BYTES, "too large");       \
        cv_gpu_launch(queue, &kernel_, may_join, threads, &(cv_##name##_args){__VA_ARGS__},        \
                      sizeof(cv_##name##_args));                                                   \
    } while (0)

/* Runs a kernel on `threads` threads, which may be none. The rest fills its arguments by name. */
#define CV_GPU_LAUNCH(queue, name, threads, ...)                                                   \
    CV_GPU_LAUNCH_(queue, name, false, threads, __VA_ARGS__)
/* The same, but it may run at the same time as the launches of this kernel that directly precede
 * it. That is how a batch's slices share one launch. */
#define CV_GPU_LAUNCH_BESIDE(queue, name, threads, ...)                                            \
    CV_GPU_LAUNCH_(queue, name, true, threads, __VA_ARGS__)

#endif
