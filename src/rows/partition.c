#include "rows/partition.h"

covey_row_partition cv_partition_by_remainder(int64_t rows, int owners)
{
    return (covey_row_partition){.rows = rows,
                                 .owners = owners,
                                 .signature = cv_draw(cv_mix((uint64_t)rows), (uint64_t)owners)};
}

covey_row_partition cv_partition_by_range(const int64_t *bounds, int owners)
{
    return (covey_row_partition){.rows = bounds[owners],
                                 .owners = owners,
                                 .bounds = bounds,
                                 .signature =
                                     cv_hash(bounds, ((size_t)owners + 1) * sizeof *bounds)};
}

covey_status covey_row_partition_by_remainder(int64_t rows, int owners,
                                              covey_row_partition **result)
{
    if (rows < 0 || owners < 1)
        return cv_fail(COVEY_ERR_ARGUMENT, "%" PRId64 " rows cannot be shared among %d owners",
                       rows, owners);
    covey_row_partition *partition;
    CV_TRY(CV_NEW(partition, 1));
    *partition = cv_partition_by_remainder(rows, owners);
    *result = partition;
    return COVEY_OK;
}

covey_status covey_row_partition_by_range(const int64_t *bounds, int owners,
                                          covey_row_partition **result)
{
    if (owners < 1 || !bounds || bounds[0] != 0)
        return cv_fail(COVEY_ERR_ARGUMENT, "ranges need an owner, and bounds that start at 0");
    for (int owner = 0; owner < owners; owner++)
        if (bounds[owner + 1] < bounds[owner])
            return cv_fail(COVEY_ERR_ARGUMENT,
                           "bound %d is %" PRId64 ", which is below the one before it", owner + 1,
                           bounds[owner + 1]);
    size_t bytes = ((size_t)owners + 1) * sizeof *bounds;
    covey_row_partition *partition = cv_allocate(1, sizeof *partition + bytes);
    if (!partition)
        return COVEY_ERR_MEMORY;
    *partition = cv_partition_by_range(memcpy(partition + 1, bounds, bytes), owners);
    *result = partition;
    return COVEY_OK;
}

void covey_row_partition_destroy(covey_row_partition *partition)
{
    free(partition);
}

int64_t covey_row_partition_size(const covey_row_partition *partition, int owner)
{
    if (owner < 0 || owner >= partition->owners)
        return -1;
    if (partition->bounds)
        return partition->bounds[owner + 1] - partition->bounds[owner];
    return partition->rows / partition->owners + (owner < partition->rows % partition->owners);
}

covey_status cv_ids_check_form(covey_ids ids)
{
    if (ids.dtype != COVEY_INT64 && ids.dtype != COVEY_INT32)
        return cv_fail(COVEY_ERR_ARGUMENT, "ids must be 32- or 64-bit integers");
    if (ids.count > COVEY_MAX_IDS || (ids.count && !ids.values))
        return cv_fail(COVEY_ERR_ARGUMENT, "a list of ids needs its values, at most %u",
                       COVEY_MAX_IDS);
    return COVEY_OK;
}

covey_status cv_ids_check(covey_ids ids, int64_t rows)
{
    CV_TRY(cv_ids_check_form(ids));
    for (size_t i = 0; i < ids.count; i++)
        if ((uint64_t)cv_id_at(ids, i) >= (uint64_t)rows)
            return cv_fail(COVEY_ERR_RANGE,
                           "id %" PRId64 ", at index %zu, is outside the %" PRId64 " rows",
                           cv_id_at(ids, i), i, rows);
    return COVEY_OK;
}

covey_status cv_check_owners(const covey_row_partition *partition, int workers)
{
    if (partition->owners == workers)
        return COVEY_OK;
    return cv_fail(COVEY_ERR_ARGUMENT, "the partition has %d owners, and the group %d workers",
                   partition->owners, workers);
}

covey_status cv_check_pull(size_t row_bytes, bool has_shard, covey_ids ids, const void *rows)
{
    if (row_bytes > 0 && has_shard && (rows || ids.count == 0))
        return COVEY_OK;
    return cv_fail(COVEY_ERR_ARGUMENT,
                   "a pull needs the shard, room for the result, and rows of at least a byte");
}

covey_status cv_check_push(size_t row_bytes, covey_ids ids, const void *rows)
{
    if (row_bytes > 0 && (rows || ids.count == 0))
        return COVEY_OK;
    return cv_fail(COVEY_ERR_ARGUMENT, "a push needs its rows, of at least a byte each");
}

covey_status covey_row_partition_locate(const covey_row_partition *partition, covey_ids ids,
                                        int32_t *owners, int64_t *locals)
{
    CV_TRY(cv_ids_check(ids, partition->rows));
    for (size_t i = 0; i < ids.count; i++) {
        int64_t local;
        int owner = cv_partition_owner(partition, cv_id_at(ids, i), &local);
        if (owners)
            owners[i] = owner;
        if (locals)
            locals[i] = local;
    }
    return COVEY_OK;
}

covey_status covey_row_partition_global_ids(const covey_row_partition *partition, int owner,
                                            covey_ids locals, int64_t *ids)
{
    int64_t size = covey_row_partition_size(partition, owner);
    if (size < 0)
        return cv_fail(COVEY_ERR_ARGUMENT, "there is no owner %d among %d", owner,
                       partition->owners);
    CV_TRY(cv_ids_check(locals, size));
    for (size_t i = 0; i < locals.count; i++)
        ids[i] = cv_partition_id(partition, owner, cv_id_at(locals, i));
    return COVEY_OK;
}

covey_status covey_row_partition_permute(const covey_row_partition *partition, covey_ids ids,
                                         int64_t *order, int64_t *counts)
{
    int64_t local;
    CV_TRY(cv_ids_check(ids, partition->rows));
    memset(counts, 0, (size_t)partition->owners * sizeof *counts);
    for (size_t i = 0; i < ids.count; i++)
        counts[cv_partition_owner(partition, cv_id_at(ids, i), &local)]++;
    /* The counts serve as each owner's cursor, and are then worked out again from its end. */
    int64_t start = 0;
    for (int owner = 0; owner < partition->owners; owner++) {
        start += counts[owner];
        counts[owner] = start - counts[owner];
    }
    for (size_t i = 0; i < ids.count; i++)
        order[counts[cv_partition_owner(partition, cv_id_at(ids, i), &local)]++] = (int64_t)i;
    for (int owner = partition->owners - 1; owner > 0; owner--)
        counts[owner] -= counts[owner - 1];
    return COVEY_OK;
}
