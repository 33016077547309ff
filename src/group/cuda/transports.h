/* What a link shares with its two transports, NCCL and pinned memory. */
#ifndef CV_GROUP_CUDA_TRANSPORTS_H
#define CV_GROUP_CUDA_TRANSPORTS_H

#include "gpu/gpu.h"
#include "group/collectives.h"
#include "group/cuda/nccl_calls.h"
#include "group/internal.h"
#include "group/offers.h"
#include "group/transfer.h"

/* "pinned" never uses NCCL. "nccl" always does, and makes its failures errors. */
#define CV_ENV_GPU_TRANSPORT "COVEY_GPU_TRANSPORT"

/* What a worker awaits from one peer while NCCL is at work. */
typedef struct cv_nccl_watch {
    cv_transfer verdict;
    cv_transfer release;
    char has_failed;
    char released;
} cv_nccl_watch;

typedef struct cv_gpu_link {
    cv_gpu_queue *queue;
    uint64_t generation; /* that the transport was chosen for, or 0 */
    cv_messages sends;   /* the batch under way */
    cv_messages receives;

    char *pinned; /* CV_GPU_PINNED_BYTES for each direction */

    const cv_nccl *nccl;
    void *communicator; /* NULL while pinned memory is used */
    bool needs_nccl;
    CV_VECTOR(cv_nccl_watch) watches; /* by peer */
} cv_gpu_link;

#define CV_GPU_PINNED_BYTES ((size_t)8 << 20)

/* Local. */
void cv_nccl_abort(cv_gpu_link *link);

/* Collective. If they fail, they do so on all workers, and leave no communicator. */
covey_status cv_nccl_form(covey_group *group);
covey_status cv_nccl_transfer(covey_group *group);
covey_status cv_pinned_transfer(covey_group *group);

#endif
