/* The backend through which a group moves bytes between its workers' GPUs.
 *
 * It is NCCL if every worker has a GPU of its own. Otherwise, or if NCCL is absent or fails, the
 * bytes pass through pinned memory and the group's own backend. The choice is made again after each
 * recovery. */
#ifndef CV_GROUP_CUDA_LINK_H
#define CV_GROUP_CUDA_LINK_H

#include "gpu/gpu.h"
#include "group/cuda/nccl_calls.h"
#include "group/internal.h"

/* "pinned" never uses NCCL. "nccl" always does, and makes its failures errors. */
#define CV_ENV_GPU_TRANSPORT "COVEY_GPU_TRANSPORT"
/* In one batch, in each direction. */
#define CV_GPU_MESSAGES_PER_PEER 2

/* Collective, before one or more transfers from this queue's GPU. A failure in `status` is shared
 * with all workers in place of that. */
covey_status cv_group_connect_gpus(covey_group *group, covey_status status, cv_gpu_queue *queue);

/* Collective: cv_group_transfer for a batch of messages in the GPU's memory. It comes after the
 * queue's work so far, and is through when the call returns. It fails on all workers if on any. */
covey_status cv_group_transfer_on_gpu(covey_group *group, cv_gpu_queue *queue);

/* The rest is for the group and the two transports. */

/* What a worker awaits from one peer while NCCL is at work. */
typedef struct cv_nccl_watch {
    cv_transfer verdict;
    cv_transfer release;
    char has_failed;
    char released;
} cv_nccl_watch;

typedef struct cv_gpu_link {
    cv_gpu_queue *queue;
    bool is_chosen; /* the transport, for this generation of the group */
    uint64_t generation;
    size_t *notices;   /* one for each worker, and one from each */
    cv_messages sends; /* the batch under way */
    cv_messages receives;

    char *pinned; /* CV_GPU_PINNED_BYTES for each direction */

    const cv_nccl *nccl;
    void *communicator; /* NULL while pinned memory is used */
    bool needs_nccl;
    cv_nccl_watch *watches; /* by peer */
} cv_gpu_link;

#define CV_GPU_PINNED_BYTES ((size_t)8 << 20)

/* Local. */
void cv_gpu_link_destroy(cv_gpu_link *link);
void cv_nccl_abort(cv_gpu_link *link);

/* Collective. If they fail, they do so on all workers, and leave no communicator. */
covey_status cv_nccl_form(covey_group *group);
covey_status cv_nccl_transfer(covey_group *group);
covey_status cv_pinned_transfer(covey_group *group);

#endif
