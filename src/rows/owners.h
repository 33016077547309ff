/* Who owns a row, for the CPU's code and for kernels. */
#ifndef CV_ROWS_OWNERS_H
#define CV_ROWS_OWNERS_H

#include "base/device.h"

#include <covey/sparse.h>

struct covey_row_partition {
    int64_t rows;
    int owners;
    const int64_t *bounds; /* NULL by remainder */
    uint64_t signature;    /* equal for equal partitions */
};

/* For an id that is in range. */
CV_PORTABLE int cv_partition_owner(const covey_row_partition *partition, int64_t id, int64_t *local)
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

CV_PORTABLE int64_t cv_partition_id(const covey_row_partition *partition, int owner, int64_t local)
{
    return partition->bounds ? partition->bounds[owner] + local : local * partition->owners + owner;
}

CV_PORTABLE int64_t cv_id_at(covey_ids ids, size_t index)
{
    return ids.dtype == COVEY_INT32 ? ((const int32_t *)ids.values)[index]
                                    : ((const int64_t *)ids.values)[index];
}

#endif
