/* Gathering and scattering rows of any size on a GPU. Both only add work to the queue, and pass
 * over ids that are outside the array. */
#ifndef CV_ROWS_CUDA_COPY_H
#define CV_ROWS_CUDA_COPY_H

#include "gpu/gpu.h"
#include "rows/cuda/kernels.h"

static inline cv_gpu_rows cv_gpu_packed_rows(const void *base, size_t count, size_t row_bytes)
{
    return (cv_gpu_rows){.base = base, .count = count, .stride = row_bytes, .row_bytes = row_bytes};
}

/* packed[i] = from[ids[i]]. */
void cv_gpu_gather(cv_gpu_queue *queue, cv_gpu_rows from, covey_ids ids, void *packed);
/* to[ids[i]] = packed[i]. An id may repeat only with the same row. */
void cv_gpu_scatter(cv_gpu_queue *queue, const void *packed, covey_ids ids, cv_gpu_rows to);

#endif
