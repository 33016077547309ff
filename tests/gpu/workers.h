/* For tests whose workers each have a queue. */
#ifndef CV_TESTS_GPU_WORKERS_H
#define CV_TESTS_GPU_WORKERS_H

#include "support.h"

#include "group/cuda/transports.h"
#include "group/group.h"

/* Collective, as cmocka's group fixtures: the state is this worker's queue. */
int open_queue(void **state);
int close_queue(void **state);

/* Every worker calls it. NULL leaves the choice to the group. */
void use_transport(const char *name);

/* A copy in the GPU's memory, which lasts until release_copies. Without `data`, it has no values.
 */
void *copy_to_gpu(cv_gpu_queue *queue, const void *data, size_t bytes);
void release_copies(cv_gpu_queue *queue);
void assert_gpu_holds(cv_gpu_queue *queue, const void *memory, const void *expected, size_t bytes);

#endif
