/* How a group moves bytes between its workers' GPUs.
 *
 * It uses NCCL if every worker has a GPU of its own. Otherwise, or if NCCL is absent or fails, the
 * bytes pass through pinned memory and the group's own backend. The choice is made again after each
 * recovery. */
#ifndef CV_GROUP_CUDA_LINK_H
#define CV_GROUP_CUDA_LINK_H

#include "gpu/gpu.h"

#include <covey/group.h>

typedef struct cv_gpu_choice {
    int gpu;
    int sharers; /* the workers that got it, this one included */
} cv_gpu_choice;

/* Collective: deals each host's GPUs to its workers in turn. Fails on all workers as cv_gpu_count
 * does on any. */
covey_status cv_group_choose_gpu(covey_group *group, cv_gpu_choice *choice);

/* Collective, before one or more transfers from this queue's GPU. A failure in `status` is shared
 * with all workers in place of that. */
covey_status cv_group_connect_gpus(covey_group *group, covey_status status, cv_gpu_queue *queue);

/* Collective: cv_group_transfer for a batch of messages in the GPU's memory. It comes after the
 * queue's work so far, and has ended when the call returns. If it fails on one worker, it fails on
 * all. A batch has at most two messages for each peer in each direction. */
covey_status cv_group_transfer_on_gpu(covey_group *group, cv_gpu_queue *queue);

#endif
