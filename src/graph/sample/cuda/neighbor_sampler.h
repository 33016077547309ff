/* Neighbour sampling on a GPU. Every mode gives the samples of covey_neighbor_sample. */
#ifndef CV_GRAPH_SAMPLE_CUDA_NEIGHBOR_SAMPLER_H
#define CV_GRAPH_SAMPLE_CUDA_NEIGHBOR_SAMPLER_H

#include "graph/store/cuda/graph.h"

#include <covey/sampling.h>

/* A sample on a GPU, laid out as covey_sampled_nodes, _edges and _pairs are. The vectors' items
 * are on the GPU, and all counts in main memory. */
typedef struct cv_gpu_nodes {
    cv_uint64s handles;
    cv_int32s subgraphs; /* when disjoint */
    int64_t hop_counts[COVEY_MAX_HOPS + 1];
    size_t frontier_begin;
    size_t frontier_end;
} cv_gpu_nodes;

typedef struct cv_gpu_edges {
    cv_int64s offsets; /* by expanded node, and then the end */
    cv_int32s neighbors;
    cv_int32s centers; /* the expanded end of each edge */
    cv_int64s ids;     /* if asked for */
    int64_t hop_counts[COVEY_MAX_HOPS];
    cv_uint64s hidden;
} cv_gpu_edges;

typedef struct cv_gpu_sample {
    cv_gpu_nodes *nodes; /* by type */
    cv_gpu_edges *edges;
    cv_int32s pair_ends; /* the pairs' sources, and then their targets */
    cv_int64s times;     /* by subgraph */
} cv_gpu_sample;

typedef struct cv_gpu_neighbor_sampler cv_gpu_neighbor_sampler;

/* Local. Copies the graph's lists if it is the first to use them. It fetches no features or labels,
 * whatever the options say; see cv_gpu_gather_nodes. The graph and the queue must outlive it, and
 * its GPU memory is the queue's. */
covey_status cv_gpu_neighbor_sampler_create(cv_gpu_graph *graph, cv_gpu_queue *queue,
                                            const covey_sampling_options *options,
                                            cv_gpu_neighbor_sampler **sampler);
void cv_gpu_neighbor_sampler_destroy(cv_gpu_neighbor_sampler *sampler);

/* See cv_sampler_draw_by_node and cv_sampler_prepare. */
void cv_gpu_sampler_draw_by_node(cv_gpu_neighbor_sampler *sampler, bool by_node);
void cv_gpu_sampler_prepare(cv_gpu_neighbor_sampler *sampler, uint64_t seed,
                            const covey_seeds *roots);

/* Local if the graph is whole. If the workers have only their own parts, it is collective, and a
 * worker that fails alone must exit.
 *
 * Samples around `count` slices, whose seeds are in main memory, and points `*samples` at as
 * many samples. They last until the next call. Their counts are known at once, and their arrays are
 * ready for the queue's later work. */
covey_status cv_gpu_neighbor_sample(cv_gpu_neighbor_sampler *sampler, const covey_seeds *seeds,
                                    size_t count, const cv_gpu_sample **samples);

#endif
