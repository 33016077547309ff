/* The thin calls into NCCL that a GPU plug-in offers. None of them waits for a peer. */
#ifndef CV_GROUP_CUDA_NCCL_CALLS_H
#define CV_GROUP_CUDA_NCCL_CALLS_H

#include "gpu/device.h"

#include <covey/backend.h>

typedef struct cv_nccl_id {
    char bytes[128];
} cv_nccl_id;

typedef struct cv_nccl_batch {
    const covey_message *sends;
    size_t send_count;
    const covey_message *receives;
    size_t receive_count;
} cv_nccl_batch;

/* The calls act on the GPU that the thread has selected. */
typedef struct cv_nccl {
    /* Comes first, and fails if NCCL is absent or too old. */
    cv_gpu_error (*load)(void);
    /* For one worker, which hands the id to the others. It serves one communicator. */
    cv_gpu_error (*make_id)(cv_nccl_id *id);
    /* May set `*communicator` even if it fails. */
    cv_gpu_error (*form)(const cv_nccl_id *id, int rank, int workers, void **communicator);
    cv_gpu_error (*start)(void *communicator, void *stream, const cv_nccl_batch *batch);
    /* After `form` and `start`, the communicator takes only `test` and `abort` until it is ready.
     * Only then is a batch in its stream, where it may still wait for a peer without end. */
    cv_gpu_error (*test)(void *communicator, bool *is_ready);
    /* Ends the work under way, and frees the communicator. */
    void (*abort)(void *communicator);
} cv_nccl;

COVEY_API const cv_nccl *covey_gpu_nccl(void);

#endif
