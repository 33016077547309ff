/* One hop's requests, worked on side by side: those of a worker's slices, or those that its peers
 * have sent it. */
#ifndef CV_GRAPH_SAMPLE_CUDA_SHARES_H
#define CV_GRAPH_SAMPLE_CUDA_SHARES_H

#include "gpu/gpu.h"
#include "graph/sample/cuda/kernels.h"

typedef struct cv_gpu_share {
    cv_gpu_request request;
    cv_gpu_drawn_edges into;
    cv_gpu_numbering numbering;
    size_t items;   /* of the tally that is being made */
    int64_t *tally; /* where that is */
} cv_gpu_share;

/* It starts zeroed but for the queue, which owns all its memory but the list. */
typedef struct cv_gpu_shares {
    cv_gpu_queue *queue;
    CV_VECTOR(cv_gpu_share) list;
    cv_int64s totals; /* pinned: by share, of the latest tally */

    /* On the GPU, with the shares end to end. */
    cv_int64s candidates;
    cv_int64s visible;
    CV_VECTOR(double) sums;
    cv_int64s counts;
    cv_uint64s drawn;
} cv_gpu_shares;

/* Makes room on the GPU of anything that has a `queue`. */
#define CV_RESERVE_ON_GPU(holder, vector, wanted)                                                  \
    CV_GPU_RESERVE((holder)->queue, CV_GPU_DEVICE, vector, wanted)

/* Gives each share a tally of its `items` in `room`. */
covey_status cv_gpu_tallies_lay_out(cv_gpu_shares *shares, cv_int64s *room);
/* Scans the tallies, and waits for their totals. */
covey_status cv_gpu_tallies_add_up(cv_gpu_shares *shares);

/* Gives each request its `counts`, for the caller to fill and add up. */
covey_status cv_gpu_lay_out_counts(cv_gpu_shares *shares);
/* Does all of that, for nodes whose lists are within this GPU's reach. */
covey_status cv_gpu_count_draws(cv_gpu_shares *shares);
/* Then gives each request its `drawn`, and sets how many edges they are in all. */
covey_status cv_gpu_lay_out_drawn(cv_gpu_shares *shares, size_t *total);
/* Fills those, and each share's `into`. */
void cv_gpu_draw(cv_gpu_shares *shares);

#endif
