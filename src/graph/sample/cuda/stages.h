/* What the stages of the GPU's neighbor sampler share. Each stage runs for all slices at once. */
#ifndef CV_GRAPH_SAMPLE_CUDA_STAGES_H
#define CV_GRAPH_SAMPLE_CUDA_STAGES_H

#include "graph/sample/cuda/exchange.h"
#include "graph/sample/cuda/sample.h"

typedef struct cv_gpu_neighbor_sampler {
    cv_gpu_queue *queue;
    covey_neighbor_sampler *host; /* has the options and the hop, and seeds the samples */
    cv_arena arena;
    cv_gpu_lists *lists; /* by edge type */
    CV_VECTOR(cv_gpu_sample) samples;
    size_t count;                 /* of slices in the present call */
    cv_gpu_shares own;            /* one for each slice */
    cv_gpu_hop_exchange exchange; /* if the graph's group has several workers */
    cv_bytes staging;             /* pinned */

    /* On the GPU, with the slices end to end. */
    cv_int32s drawn_centers; /* these two only while inducing */
    cv_int64s drawn_ids;
    cv_uint32s map;
    cv_uint32s firsts;
    cv_int64s marks;
} cv_gpu_neighbor_sampler;

/* Draws along an edge type, sets the edges' offsets, and fills in the shares' drawn edges. */
covey_status cv_gpu_hop(cv_gpu_neighbor_sampler *sampler, int type);
/* Adds the drawn edges to the samples, with the nodes that they lead to. While inducing, it puts
 * those that end at a sampled node in place of all earlier edges. */
covey_status cv_gpu_relabel(cv_gpu_neighbor_sampler *sampler, int type);

#endif
