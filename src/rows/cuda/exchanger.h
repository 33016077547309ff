/* Push and pull of rows in a GPU's memory, with the results and the failures of covey/sparse.h.
 *
 * Unless they are marked local, the calls are collective, and share a failure in `status` in place
 * of their work. They read and write their arrays in the queue's order. They wait for the queue's
 * earlier work, and may return before their own is done. */
#ifndef CV_ROWS_CUDA_EXCHANGER_H
#define CV_ROWS_CUDA_EXCHANGER_H

#include "group/group.h"
#include "rows/cuda/partition.h"

static inline cv_gpu_rows cv_gpu_packed_rows(const void *base, size_t count, size_t row_bytes)
{
    return (cv_gpu_rows){.base = base, .count = count, .stride = row_bytes, .row_bytes = row_bytes};
}

/* Local: packed[i] = from[ids[i]], and to[ids[i]] = packed[i]. Both only add work to the queue, and
 * pass over ids that are outside the array. A scatter's id may repeat only with the same row. */
void cv_gpu_gather(cv_gpu_queue *queue, cv_gpu_rows from, covey_ids ids, void *packed);
void cv_gpu_scatter(cv_gpu_queue *queue, const void *packed, covey_ids ids, cv_gpu_rows to);

/* A workspace. Unless they say otherwise, its vectors are in the GPU's memory. */
typedef struct cv_gpu_exchanger {
    cv_gpu_sorter sorter;
    cv_sorted_ids sorted;
    cv_int64s counts; /* pinned: of the ids for each worker, as the kernel writes them */
    CV_VECTOR(size_t) host_counts; /* in main memory, for the next two */
    size_t *send_counts;
    size_t *receive_counts;
    size_t received; /* in all */

    cv_int64s marks;
    cv_int32s slots;
    cv_int64s sent_ids;
    cv_int64s received_ids;
    cv_bytes sent_rows;
    cv_bytes received_rows;
} cv_gpu_exchanger;

/* Local. The queue must outlive the exchanger, which must be closed even if this fails. */
covey_status cv_gpu_exchanger_open(cv_gpu_queue *queue, cv_gpu_exchanger *exchanger);
void cv_gpu_exchanger_close(cv_gpu_exchanger *exchanger);

/* In a group of one, this only reads the group's size, and uses none of the queue's memory. */
covey_status cv_gpu_pull(cv_gpu_exchanger *exchanger, covey_group *group, covey_status status,
                         const covey_row_partition *partition, cv_gpu_rows shard, covey_ids ids,
                         void *rows);

/* A push has two halves, so that the caller can make room for what arrives. The first counts that,
 * and the second, which takes the same ids and size, delivers it. */
covey_status cv_gpu_push_count(cv_gpu_exchanger *exchanger, covey_group *group, covey_status status,
                               const covey_row_partition *partition, covey_ids ids,
                               size_t row_bytes, size_t *count);
covey_status cv_gpu_push_deliver(cv_gpu_exchanger *exchanger, covey_group *group,
                                 covey_status status, covey_ids ids, const void *rows,
                                 size_t row_bytes, int64_t *received_ids, void *received_rows);

#endif
