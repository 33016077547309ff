/* A sample on a GPU, laid out as covey_sampled_nodes, _edges and _pairs are. The vectors' items
 * are on the GPU, and all counts in main memory. */
#ifndef CV_GRAPH_SAMPLE_CUDA_SAMPLE_H
#define CV_GRAPH_SAMPLE_CUDA_SAMPLE_H

#include "base/base.h"

#include <covey/sampling.h>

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

#endif
