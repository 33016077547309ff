/* Row partitions, and lists of ids. */
#ifndef CV_ROWS_PARTITION_H
#define CV_ROWS_PARTITION_H

#include "base/base.h"
#include "rows/owners.h"

/* Partitions that need no destroying. The bounds stay the caller's. */
covey_row_partition cv_partition_by_remainder(int64_t rows, int owners);
covey_row_partition cv_partition_by_range(const int64_t *bounds, int owners);

static inline covey_ids cv_ids_of(const int64_t *values, size_t count)
{
    return (covey_ids){.dtype = COVEY_INT64, .count = count, .values = values};
}

/* Fails unless the list is well formed. It reads no id. */
covey_status cv_ids_check_form(covey_ids ids);
/* Fails unless the list is well formed and every id is from 0 to rows - 1. */
covey_status cv_ids_check(covey_ids ids, int64_t rows);

/* The other checks of a push's or a pull's arguments, which are the same on a GPU. */
covey_status cv_check_owners(const covey_row_partition *partition, int workers);
covey_status cv_check_pull(size_t row_bytes, bool has_shard, covey_ids ids, const void *rows);
covey_status cv_check_push(size_t row_bytes, covey_ids ids, const void *rows);

#endif
