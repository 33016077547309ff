/* A group of workers, and its collectives.
 *
 * Every worker makes the same collective calls in the same order, from one thread at a time. Any of
 * them can fail with COVEY_ERR_WORKER_LOST, after which all fail that way until the group has
 * recovered, or with COVEY_ERR_RESTART. Output buffers hold nothing useful after a failure.
 * COVEY_ERR_MEMORY can strike one worker alone, here and in all that is built on a group; exit
 * then, since the others are waiting. */
#ifndef COVEY_GROUP_H
#define COVEY_GROUP_H

#include <covey/backend.h>

typedef struct covey_group covey_group;

typedef enum covey_dtype {
    COVEY_FLOAT32,
    COVEY_FLOAT64,
    COVEY_INT64,
    COVEY_INT32
} covey_dtype;

typedef enum covey_op {
    COVEY_SUM,
    COVEY_MIN,
    COVEY_MAX
} covey_op;

#define COVEY_MAX_THREADS 1024

typedef struct covey_group_options {
    size_t size;
    /* NULL chooses MPI in a worker that `covey run`, `mpirun` or `srun` started, and a group of one
     * otherwise. The table is copied, and the group owns its context, even if creation fails. */
    const covey_backend *backend;
    /* Threads for this worker's share of the work; 0 shares a host's cores among its workers. */
    int threads;
    /* The longest any wait may take, in seconds; 0 follows the launcher, or is 600 without one. */
    double timeout;
} covey_group_options;

#define COVEY_GROUP_OPTIONS_INIT                                                                   \
    {                                                                                              \
        sizeof(covey_group_options), NULL, 0, 0                                                    \
    }

/* Collective. `options` may be NULL. Fails with COVEY_ERR_UNSUPPORTED if MPI is wanted and this
 * build has none, or if `srun` started several tasks that MPI cannot join. */
COVEY_API covey_status covey_group_create(const covey_group_options *options, covey_group **group);
/* Collective: shuts the transport down, and MPI too if the group started it. Write results first,
 * and skip this after a failure, when peers may never call it. */
COVEY_API covey_status covey_group_finish(covey_group *group);
/* Local. Destroy what was made from the group first. */
COVEY_API void covey_group_destroy(covey_group *group);

/* These two change when the group recovers. */
COVEY_API int covey_group_rank(const covey_group *group);
COVEY_API int covey_group_workers(const covey_group *group);

/* Collective among the survivors, after COVEY_ERR_WORKER_LOST: goes on without the lost workers.
 * Fails with COVEY_ERR_RESTART if the backend cannot. covey_state_run calls this for you. */
COVEY_API covey_status covey_group_recover(covey_group *group);

/* Collective: ORs the low 31 bits of `flags` over all workers, and so is also a barrier. */
COVEY_API covey_status covey_group_agree(covey_group *group, uint32_t *flags);

/* Collective: copies `root`'s bytes to every worker. */
COVEY_API covey_status covey_group_broadcast(covey_group *group, int root, size_t bytes,
                                             void *data);

/* Collective: every worker gives `bytes` bytes, and `all` gets them in rank order. */
COVEY_API covey_status covey_group_allgather(covey_group *group, const void *mine, size_t bytes,
                                             void *all);

/* Collective: combines `values` in place. Every worker gets the same bits, but the rounding of a
 * float sum depends on the worker count; covey_group_sum_slices's does not. */
COVEY_API covey_status covey_group_allreduce(covey_group *group, covey_op op, covey_dtype dtype,
                                             size_t count, void *values);

/* Collective: sends send_bytes[w] bytes to each worker w, and receives receive_bytes[w] from it.
 * Both buffers are packed in rank order. Any count may be zero or above 2^31. */
COVEY_API covey_status covey_group_alltoall(covey_group *group, const void *send,
                                            const size_t *send_bytes, const size_t *receive_bytes,
                                            void *receive);

#define COVEY_MAX_SLICES 65536

/* The slices that are this worker's when `slices` are dealt: `count` of them from `first` on. */
COVEY_API void covey_group_slices(const covey_group *group, int slices, int *first, int *count);

/* Collective: adds up one vector of `count` values per slice, along a tree that depends on `slices`
 * alone, so that `sum` has the same bits on any number of workers. `mine` holds the vectors of this
 * worker's slices, which are used as scratch space and must not overlap `sum`.
 * Fails on all workers with COVEY_ERR_NUMERIC if the sum is not finite. */
COVEY_API covey_status covey_group_sum_slices(covey_group *group, int slices, covey_dtype dtype,
                                              size_t count, void *const *mine, void *sum);

#endif
