/* Row partitions on a GPU: checking ids, mapping them, and sorting them by owner.
 *
 * No call communicates. The ids and the outputs are in the GPU's memory or pinned. A call that
 * checks ids waits for the queue's earlier work, and may return before its own is done. */
#ifndef CV_ROWS_CUDA_PARTITION_H
#define CV_ROWS_CUDA_PARTITION_H

#include "gpu/gpu.h"
#include "rows/cuda/kernels.h"
#include "rows/partition.h"

/* The most that can be sorted at once. */
#define CV_GPU_MOST_IDS ((size_t)INT32_MAX)

typedef struct cv_gpu_sorter {
    cv_gpu_queue *queue;
    cv_gpu_queue *checker; /* checks ids beside the queue's work */
    uint32_t *is_bad;      /* pinned */
    cv_int64s bounds;      /* of the latest partition by range */
    uint64_t bounds_signature;
    cv_uint64s keys; /* unsorted, and then sorted */
    cv_uint32s places;
} cv_gpu_sorter;

/* The queue must outlive the sorter, which must be closed even if this fails. */
covey_status cv_gpu_sorter_open(cv_gpu_queue *queue, cv_gpu_sorter *sorter);
void cv_gpu_sorter_close(cv_gpu_sorter *sorter);

/* cv_ids_check in two halves. Work that is added between them runs beside the check, so the second
 * does not wait for it. */
covey_status cv_gpu_start_check(cv_gpu_sorter *sorter, covey_ids ids, int64_t rows);
covey_status cv_gpu_finish_check(cv_gpu_sorter *sorter, covey_ids ids, int64_t rows);
covey_status cv_gpu_check_ids(cv_gpu_sorter *sorter, covey_ids ids, int64_t rows);

/* As the calls of covey/sparse.h. */
covey_status cv_gpu_local_ids(cv_gpu_sorter *sorter, const covey_row_partition *partition,
                              covey_ids ids, int64_t *locals);
covey_status cv_gpu_global_ids(cv_gpu_sorter *sorter, const covey_row_partition *partition,
                               int owner, covey_ids locals, int64_t *ids);
covey_status cv_gpu_permute(cv_gpu_sorter *sorter, const covey_row_partition *partition,
                            covey_ids ids, int64_t *order, int64_t *counts);

/* Takes the memory for a sort. It may end the latest one's result. */
covey_status cv_gpu_reserve_sort(cv_gpu_sorter *sorter, size_t count);
/* A stable sort of checked ids by owner, and with `by_row` then by local id. The result lasts until
 * the next. */
covey_status cv_gpu_sort_ids(cv_gpu_sorter *sorter, const covey_row_partition *partition,
                             covey_ids ids, bool by_row, cv_sorted_ids *sorted);

static inline covey_ids cv_narrow_ids(const void *values, size_t count)
{
    return (covey_ids){.dtype = COVEY_INT32, .count = count, .values = values};
}

#endif
