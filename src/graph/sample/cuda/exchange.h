/* A hop where each worker's GPU has only its own parts: the nodes are pushed to their owners, who
 * draw, and the replies are merged into the order of the requests. */
#ifndef CV_GRAPH_SAMPLE_CUDA_EXCHANGE_H
#define CV_GRAPH_SAMPLE_CUDA_EXCHANGE_H

#include "graph/sample/cuda/shares.h"
#include "graph/sample/stages.h"
#include "graph/store/cuda/graph.h"

/* It starts zeroed. The vectors are on the GPU unless they say otherwise. */
typedef struct cv_gpu_hop_exchange {
    covey_group *group;
    cv_gpu_queue *queue;
    cv_router router; /* its answers are the hidden edges, and its counts those of drawn edges */
    cv_gpu_exchanger exchanger;
    cv_gpu_owners *owners; /* by node type */
    int node_types;

    /* This worker's slices' nodes, end to end. */
    CV_VECTOR(cv_gpu_ask) asks;
    cv_int64s positions;
    cv_uint32s slots; /* each one's number in the order of sending */

    cv_gpu_shares served; /* one for each worker */
    cv_uint64s served_hidden;
    CV_VECTOR(cv_gpu_ask) served_asks;
    cv_int64s served_counts;
    cv_int64s served_ids;

    /* The replies, in the order of sending. */
    cv_int64s reply_starts;
    cv_uint64s reply_neighbors;
    cv_int64s reply_ids;
} cv_gpu_hop_exchange;

/* Local. It serves until the group recovers. It must be closed even if this fails, and before its
 * queue is destroyed. */
covey_status cv_gpu_hop_exchange_open(const covey_graph *graph, cv_gpu_queue *queue,
                                      cv_gpu_hop_exchange *self);
void cv_gpu_hop_exchange_close(cv_gpu_hop_exchange *self);

/* Collective: has the requests of `own` served, and then does what cv_gpu_count_draws does.
 * `common` is what all workers' requests along this edge type have in common, and `seeded` has the
 * hidden edges. */
covey_status cv_gpu_ask_owners(cv_gpu_hop_exchange *self, const covey_neighbor_sampler *seeded,
                               int type, const cv_gpu_request *common, cv_gpu_shares *own);
/* Local: does what cv_gpu_draw does, from the replies. */
void cv_gpu_merge(const cv_gpu_hop_exchange *self, const cv_gpu_shares *own);

#endif
