/* The arguments of the kernels that check, map and sort ids, and copy rows. A partition's bounds
 * are in the GPU's memory here. Unless a kernel says otherwise, it has a thread for each id. */
#ifndef CV_ROWS_CUDA_KERNELS_H
#define CV_ROWS_CUDA_KERNELS_H

#include "rows/owners.h"

typedef struct cv_ids_check_args {
    covey_ids ids;
    int64_t rows;
    uint32_t *is_bad; /* is set for an id outside the rows, and never cleared */
} cv_ids_check_args;

typedef struct cv_ids_locate_args {
    covey_row_partition partition;
    covey_ids ids;
    int64_t *locals;
} cv_ids_locate_args;

typedef struct cv_ids_of_locals_args {
    covey_row_partition partition;
    int owner;
    covey_ids locals;
    int64_t *ids;
} cv_ids_of_locals_args;

/* picked[i] = ids[order[i]], or ids[i] without an order. */
typedef struct cv_ids_pick_args {
    covey_ids ids;
    const uint32_t *order;
    int64_t *picked;
} cv_ids_pick_args;

/* A key is the owner, above the local id if that has any bits. */
typedef struct cv_ids_key_args {
    covey_row_partition partition;
    covey_ids ids;
    int local_bits;
    uint64_t *keys;
    uint32_t *places;
} cv_ids_key_args;

typedef struct cv_sorted_ids {
    size_t count;
    int local_bits;
    const uint64_t *keys;
    const uint32_t *order; /* each key's place in the caller's list */
} cv_sorted_ids;

CV_PORTABLE int64_t cv_sorted_local(const cv_sorted_ids *sorted, size_t index)
{
    return (int64_t)(sorted->keys[index] & ((UINT64_C(1) << sorted->local_bits) - 1));
}

CV_PORTABLE bool cv_sorted_is_first(const cv_sorted_ids *sorted, size_t index)
{
    return index == 0 || sorted->keys[index] != sorted->keys[index - 1];
}

/* The first index from `low` to `high` whose key is at least `key`. */
CV_PORTABLE size_t cv_sorted_find(const cv_sorted_ids *sorted, uint64_t key, size_t low,
                                  size_t high)
{
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (sorted->keys[middle] < key)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Writes 1 for the first of equal keys. One more thread writes a 0 at the end. */
typedef struct cv_ids_mark_firsts_args {
    cv_sorted_ids sorted;
    int64_t *marks;
} cv_ids_mark_firsts_args;

typedef struct cv_ids_merge_args {
    cv_sorted_ids sorted;
    const int64_t *before; /* the scanned marks */
    int64_t *locals;       /* each once */
    int32_t *slots;        /* by place: which of those it is */
} cv_ids_merge_args;

/* A thread for each owner. With the scanned marks, equal keys count once. */
typedef struct cv_ids_count_args {
    cv_sorted_ids sorted;
    const int64_t *before;
    int64_t *counts;
} cv_ids_count_args;

/* An array of rows in a GPU's memory. */
typedef struct cv_gpu_rows {
    const void *base;
    size_t count;
    size_t stride; /* in bytes, like the offsets below */
    size_t row_bytes;
    /* Optional: a row whose 32-bit stamp is above `latest_stamp` is read at `aside_offset`. */
    size_t aside_offset;
    size_t stamp_offset;
    uint32_t latest_stamp;
} cv_gpu_rows;

/* A thread copies the same unit of this many rows, so that several of its reads are under way at
 * once, and neighbouring threads still touch neighbouring bytes. */
#define CV_ROWS_PER_THREAD 4

/* Copies between row ids[i] of `spread` and row i of `packed`. It passes over ids that are outside,
 * so it can run while they are being checked. */
typedef struct cv_rows_copy_args {
    cv_gpu_rows spread;
    covey_ids ids;
    void *packed;
    bool is_scatter;
    size_t unit_bytes; /* 16, 8, 4, 2 or 1; it divides every address and size */
    size_t units;      /* in a row */
} cv_rows_copy_args;

#endif
