/* A graph within reach of one worker's GPU: all of it, so that sampling needs no other worker, or
 * only the worker's own parts.
 *
 * An array is copied when it is first used: to the GPU while the budget lasts, and to pinned memory
 * after that. Where an array lies changes no result. */
#ifndef CV_GRAPH_STORE_CUDA_GRAPH_H
#define CV_GRAPH_STORE_CUDA_GRAPH_H

#include "gpu/gpu.h"
#include "graph/store/cuda/column.h"
#include "graph/store/open.h"

typedef struct cv_gpu_copy_of {
    const cv_array *array;
    cv_gpu_column column;
} cv_gpu_copy_of;

typedef struct cv_gpu_graph {
    covey_group *alone;
    covey_graph *host; /* a whole graph is opened in `alone`; otherwise it is the caller's */
    cv_gpu_queue *queue;
    size_t budget; /* the bytes of the GPU's memory that are left for arrays */
    CV_VECTOR(cv_gpu_copy_of) copies;
} cv_gpu_graph;

/* The budget that leaves half of a GPU's free memory to the steps of the workers that share it. */
covey_status cv_gpu_graph_default_budget(cv_gpu_queue *queue, int sharers, size_t *budget);

/* Local: opens the files of `graph` once more. The copies belong to `queue`. `self` starts zeroed,
 * and must be closed even after a failure. */
covey_status cv_gpu_graph_open(const covey_graph *graph, cv_gpu_queue *queue, size_t budget,
                               cv_gpu_graph *self);
/* The same for only this worker's parts, without a cache. It serves until the group recovers. */
void cv_gpu_graph_open_parts(covey_graph *graph, cv_gpu_queue *queue, size_t budget,
                             cv_gpu_graph *self);
void cv_gpu_graph_close(cv_gpu_graph *self);

/* `array` is one of `self->host`'s. The column is ready for any queue, and lasts as long as `self`.
 */
covey_status cv_gpu_graph_use(cv_gpu_graph *self, cv_array *array, cv_gpu_column *column);

/* The same for a type's features. If they are pinned, up to `most_cached_bytes` of the budget go to
 * the rows of the nodes with the most edges. So use the lists first. */
covey_status cv_gpu_graph_features(cv_gpu_graph *self, int type, size_t most_cached_bytes,
                                   cv_gpu_column *column);

/* Gives such a cache to the caller's own column of a type's nodes, if it is pinned and has none. */
covey_status cv_gpu_graph_cache(cv_gpu_graph *self, int type, size_t most_cached_bytes,
                                cv_gpu_column *column);
/* Returns that cache to the budget. No queue may still be reading it. */
void cv_gpu_graph_uncache(cv_gpu_graph *self, cv_gpu_column *column);

/* Packs the rows of `count` nodes into `rows`. Successive calls may run side by side. */
void cv_gpu_gather_nodes(cv_gpu_queue *queue, cv_gpu_column column, const uint64_t *handles,
                         size_t count, void *rows);
/* The same for an edge type's features, by edge id. */
void cv_gpu_gather_edges(cv_gpu_queue *queue, const cv_gpu_graph *graph, cv_gpu_column column,
                         const int64_t *ids, size_t count, void *rows);

/* Finds the workers that hold a type's nodes, where each has only its own parts on its GPU. A
 * node's position is its number among all workers' own nodes, end to end. Positions are what push
 * and pull take as ids. It starts zeroed, and serves until the group recovers. */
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
