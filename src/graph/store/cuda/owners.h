/* Finds the workers that hold a type's nodes, where each has only its own parts on its GPU.
 *
 * A node's position is its number among all workers' own nodes, end to end. Positions are what push
 * and pull take as ids. */
#ifndef CV_GRAPH_STORE_CUDA_OWNERS_H
#define CV_GRAPH_STORE_CUDA_OWNERS_H

#include "graph/store/open.h"
#include "rows/rows.h"

/* It starts zeroed, and serves until the group recovers. */
typedef struct cv_gpu_owners {
    cv_gpu_queue *queue;
    int part_bits;
    int64_t *bounds; /* of the partition; the caller frees them */
    covey_row_partition partition;
    int64_t *starts; /* on the GPU: the first position of each part */
} cv_gpu_owners;

covey_status cv_gpu_owners_open(const covey_graph *graph, int type, cv_gpu_queue *queue,
                                cv_gpu_owners *self);

/* Calls that follow each other may run side by side. */
void cv_gpu_owners_locate(const cv_gpu_owners *self, const uint64_t *handles, size_t count,
                          int64_t *positions);

#endif
