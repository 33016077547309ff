/* Row partitions, and lists of ids. */
#ifndef CV_SPARSE_PARTITION_H
#define CV_SPARSE_PARTITION_H

#include "base/memory.h"

#include <covey/sparse.h>

struct covey_row_partition {
    int64_t rows;
    int owners;
    const int64_t *bounds; /* NULL by remainder */
    uint64_t signature;    /* equal for equal partitions */
};

/* Partitions that need no destroying. The bounds stay the caller's. */
covey_row_partition cv_partition_by_remainder(int64_t rows, int owners);
covey_row_partition cv_partition_by_range(const int64_t *bounds, int owners);

/* For an id that is in range. */
static inline int cv_partition_owner(const covey_row_partition *partition, int64_t id,
                                     int64_t *local)
{
    if (!partition->bounds) {
        /* A narrow division is much the faster on most processors. */
        *local = id >> 32 ? id / partition->owners
                          : (int64_t)((uint32_t)id / (uint32_t)partition->owners);
        return (int)(id - *local * partition->owners);
    }
    const int64_t *at = partition->bounds;
    for (int span = partition->owners; span > 1; span -= span / 2)
        at += at[span / 2] <= id ? span / 2 : 0;
    *local = id - *at;
    return (int)(at - partition->bounds);
}

static inline int64_t cv_partition_id(const covey_row_partition *partition, int owner,
                                      int64_t local)
{
    return partition->bounds ? partition->bounds[owner] + local : local * partition->owners + owner;
}

static inline covey_ids cv_ids_of(const int64_t *values, size_t count)
{
    return (covey_ids){COVEY_INT64, count, values};
}

static inline int64_t cv_id_at(covey_ids ids, size_t index)
{
    return ids.dtype == COVEY_INT32 ? ((const int32_t *)ids.values)[index]
                                    : ((const int64_t *)ids.values)[index];
}

/* Fails unless the list is well formed and every id is from 0 to rows - 1. */
covey_status cv_ids_check(covey_ids ids, int64_t rows);

#endif
