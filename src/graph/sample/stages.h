/* What the stages of the neighbor sampler share. */
#ifndef CV_GRAPH_SAMPLE_STAGES_H
#define CV_GRAPH_SAMPLE_STAGES_H

#include "graph/sample/hop.h"
#include "graph/sample/numbering.h"
#include "graph/store/open.h"

#include <covey/hop.h>

typedef struct cv_node_set {
    cv_node_list list; /* of handles */
    size_t frontier_begin;
    size_t frontier_end;
    int64_t hop_counts[COVEY_MAX_HOPS + 1];
    cv_int64s ids;
    cv_pointers rows; /* of the features */
    cv_int32s labels;
    cv_pointers pulled; /* other rows, which are copied at once */
    covey_sampled_nodes view;
} cv_node_set;

/* What one worker drew for one request. */
typedef struct cv_hop_answer {
    size_t asked; /* how many nodes */
    const uint32_t *counts;
    const int64_t *neighbors;
    const int64_t *edge_ids;
} cv_hop_answer;

typedef struct cv_edge_set {
    cv_uint64s hidden;
    cv_hop_request request; /* for the present hop */
    cv_int64s times;        /* the request's */
    cv_int64s owners;       /* of its nodes, as in cv_merge */
    cv_int64s orders;
    CV_VECTOR(cv_hop_answer) answers; /* by worker */
    cv_int64s offsets;
    cv_int32s neighbors;
    cv_int64s ids;
    int64_t hop_counts[COVEY_MAX_HOPS];
    cv_uint64s keys; /* of the features */
    cv_pointers rows;
    covey_sampled_edges view;
} cv_edge_set;

struct covey_sample {
    const covey_graph *graph;
    uint64_t key; /* of the negatives */
    uint64_t neighbor_key;
    int numbered_by;   /* the thread whose numberings last held this sample */
    int timeless_type; /* whose seeds still need their own times, or -1 */
    cv_int64s times;   /* by subgraph */
    cv_node_set *nodes;
    cv_edge_set *edges;
    cv_int32s pair_ends[2];
    covey_sampled_pairs pairs;
};

/* One thread's workspace. */
typedef struct cv_thread_space {
    const covey_sample *numbered; /* whose nodes the numberings hold */
    cv_numbering *numberings;     /* by node type */
    cv_hop_space hop;
    cv_hop_result drawn;
    cv_int32s subgraphs;
    cv_int64s ids;
    CV_VECTOR(covey_hop) hops; /* the answers that are being merged */
    cv_int64s offsets;
} cv_thread_space;

/* A request that this worker serves, or a run of one that it has spread over its threads. */
typedef struct cv_hop_job {
    int peer;
    cv_hop_request request;
    cv_hop_result result;
} cv_hop_job;

/* The workspace of fetch.c. */
typedef struct cv_fetches {
    CV_VECTOR(cv_pull) pulls;     /* of the next exchange */
    CV_VECTOR(cv_want) wants;     /* theirs, end to end */
    CV_VECTOR(cv_router) routers; /* by pull, and samples point into them */
    CV_VECTOR(struct cv_node_copy) copies;
    cv_pointers copied; /* the addresses of their rows, end to end */
} cv_fetches;

struct covey_neighbor_sampler {
    covey_graph *graph;
    covey_sampling_options options; /* with fan-outs by type */
    cv_arena arena;
    cv_list_view *views; /* by edge type, then part */
    cv_hubs *hubs;       /* the same; filled only where seed edges are hidden */
    uint64_t views_generation;
    cv_thread_space *spaces;
    CV_VECTOR(covey_sample *) samples;
    const covey_seeds *roots; /* see cv_sampler_prepare */
    bool draws_by_node;       /* see cv_sampler_draw_by_node */
    size_t sample_count;      /* in the present call */
    covey_draw_mode mode;     /* of the present hop */
    int hop;

    cv_router router;           /* of hops, times and copies */
    CV_VECTOR(cv_hop_job) jobs; /* `count` is how many were ever made */
    size_t job_count;

    cv_fetches fetches;
};

static inline cv_lists *cv_sampled_lists(const covey_neighbor_sampler *sampler, int edge_type)
{
    return sampler->graph->edges[edge_type].lists[sampler->options.out_edges];
}

/* Induced edges are found in one more hop, which takes all neighbours of all sampled nodes. */
static inline bool cv_is_inducing(const covey_neighbor_sampler *sampler)
{
    return sampler->hop == sampler->options.hops;
}

static inline int cv_hop_fanout(const covey_neighbor_sampler *sampler, int edge_type)
{
    const covey_sampling_options *options = &sampler->options;
    return cv_is_inducing(sampler) ? COVEY_ALL_NEIGHBORS
                                   : options->fanouts[edge_type * options->hops + sampler->hop];
}

static inline bool cv_draw_mode_reads(const covey_draw_mode *mode, cv_list_array array)
{
    const bool reads[CV_LIST_ARRAYS] = {[CV_OFFSETS] = true,
                                        [CV_NEIGHBORS] = true,
                                        [CV_EDGE_IDS] = mode->edge_ids,
                                        [CV_EDGE_TIMES] = mode->time,
                                        [CV_WEIGHTS] = mode->weighted,
                                        [CV_WEIGHT_SUMS] = mode->weighted};
    return reads[array];
}

static inline uint64_t cv_hop_key(const covey_sample *sample, int hop, int edge_type)
{
    return cv_draw(cv_draw(sample->neighbor_key, (uint64_t)hop), (uint64_t)edge_type);
}

/* Local: unless `status` is a failure, starts the call's `count` samples. */
covey_status cv_samples_seed(covey_neighbor_sampler *sampler, covey_status status,
                             const covey_seeds *seeds, size_t count);
/* Local: makes a thread's numberings hold a sample's nodes. */
covey_status cv_sample_number(covey_neighbor_sampler *sampler, covey_sample *sample, int thread);

/* Local, in a group of one: draws a request into `space->drawn`. A call's only sample is drawn on
 * all threads, so the caller must then be the thread that owns the pool. */
covey_status cv_hop_spread(covey_neighbor_sampler *sampler, const cv_hop_request *request,
                           cv_thread_space *space);

/* Collective: has every sample's requests served by the nodes' owners, and sets the answers. */
covey_status cv_hop_exchange(covey_neighbor_sampler *sampler, covey_status status);
/* Local: puts an edge set's answers into `space->drawn`, in the order of its request. */
covey_status cv_hop_merge(const covey_neighbor_sampler *sampler, const cv_edge_set *edges,
                          cv_thread_space *space);

/* Collective: the first fetches the times of seeds that were given none, and the second the
 * features and labels. Like the exchange, they return a failure in `status` on all workers. */
covey_status cv_samples_fetch_times(covey_neighbor_sampler *sampler, covey_status status);
covey_status cv_samples_fetch_rows(covey_neighbor_sampler *sampler, covey_status status);
void cv_fetches_free(cv_fetches *fetches);

#endif
