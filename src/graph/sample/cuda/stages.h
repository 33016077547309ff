/* What the stages of the GPU's sampler share. Each stage runs for all slices at once. */
#ifndef CV_GRAPH_SAMPLE_CUDA_STAGES_H
#define CV_GRAPH_SAMPLE_CUDA_STAGES_H

#include "graph/sample/cuda/kernels.h"
#include "graph/sample/cuda/sampler.h"
#include "graph/sample/sampler.h"

/* A slice's part in the present hop along the present edge type. */
typedef struct cv_gpu_share {
    cv_gpu_request request;
    cv_gpu_numbering numbering;
    int64_t *drawn_ids;
    size_t items;   /* of the tally that is being made */
    int64_t *tally; /* where that is */
} cv_gpu_share;

struct cv_gpu_sampler {
    cv_gpu_queue *queue;
    covey_neighbor_sampler *host; /* checks the options, and starts each sample from its seeds */
    cv_arena arena;
    cv_gpu_lists *lists; /* by edge type */
    CV_VECTOR(cv_gpu_sample) samples;
    CV_VECTOR(cv_gpu_share) shares;
    size_t count; /* of slices in the present call */
    int hop;      /* `hops` while the induced edges are found */

    /* In pinned memory. */
    cv_bytes staging;
    cv_int64s totals; /* by slice, of the latest tally */

    /* On the GPU, with the slices end to end. */
    cv_int64s suspects;
    cv_int64s visible;
    CV_VECTOR(double) sums;
    cv_int64s counts;
    cv_uint64s drawn;
    cv_int32s drawn_centers; /* these two only while inducing */
    cv_int64s drawn_ids;
    cv_uint32s table;
    cv_uint32s firsts;
    cv_int64s marks;
};

#define CV_SAMPLER_RESERVE(sampler, vector, wanted)                                                \
    CV_GPU_RESERVE((sampler)->queue, CV_GPU_DEVICE, vector, wanted)

static inline bool cv_gpu_is_inducing(const cv_gpu_sampler *sampler)
{
    return sampler->hop == sampler->host->options.hops;
}

/* Gives each share a tally of its `items` in `room`. */
covey_status cv_gpu_tallies_lay_out(cv_gpu_sampler *sampler, cv_int64s *room);
/* Scans the tallies, and waits for their totals. */
covey_status cv_gpu_tallies_add_up(cv_gpu_sampler *sampler);

/* Draws along an edge type, sets the edges' offsets, and fills in the shares' drawn edges. */
covey_status cv_gpu_hop(cv_gpu_sampler *sampler, int type);
/* Adds the drawn edges to the samples, with the nodes that they lead to. While inducing, it puts
 * those that end at a sampled node in place of all earlier edges. */
covey_status cv_gpu_relabel(cv_gpu_sampler *sampler, int type);

#endif
