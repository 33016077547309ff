/* Arrays that are sharded by row: who owns a row, and pushing rows to and pulling them from their
 * owners. */
#ifndef COVEY_SPARSE_H
#define COVEY_SPARSE_H

#include <covey/group.h>

#define COVEY_MAX_IDS 4000000000u /* that a worker gives to one call, or gets from it */

/* A list of row ids, which stays the caller's. */
typedef struct covey_ids {
    covey_dtype dtype; /* COVEY_INT64 or COVEY_INT32 */
    size_t count;
    const void *values;
} covey_ids;

/* A row partition gives each of the ids 0 to rows - 1 an owner, and a local id in that owner's
 * shard. No call on it communicates, and those that take ids fail with COVEY_ERR_RANGE for one
 * that is outside. */

typedef struct covey_row_partition covey_row_partition;

/* Id g belongs to owner g % owners, as its row g / owners. */
COVEY_API covey_status covey_row_partition_by_remainder(int64_t rows, int owners,
                                                        covey_row_partition **partition);
/* Owner p has the ids from bounds[p] to bounds[p + 1] - 1. The owners + 1 bounds are copied; they
 * start at 0 and never fall. */
COVEY_API covey_status covey_row_partition_by_range(const int64_t *bounds, int owners,
                                                    covey_row_partition **partition);
COVEY_API void covey_row_partition_destroy(covey_row_partition *partition);

/* The rows in an owner's shard, or -1 if there is no such owner. */
COVEY_API int64_t covey_row_partition_size(const covey_row_partition *partition, int owner);

/* Writes each id's owner and local id. Either output may be NULL. */
COVEY_API covey_status covey_row_partition_locate(const covey_row_partition *partition,
                                                  covey_ids ids, int32_t *owners, int64_t *locals);
/* Writes the ids of an owner's local ids. */
COVEY_API covey_status covey_row_partition_global_ids(const covey_row_partition *partition,
                                                      int owner, covey_ids locals, int64_t *ids);
/* A stable sort by owner: `order` gets indices into `ids`, and `counts` an entry per owner. */
COVEY_API covey_status covey_row_partition_permute(const covey_row_partition *partition,
                                                   covey_ids ids, int64_t *order, int64_t *counts);

/* An exchanger is the workspace of push and pull. Rows pass through it a chunk at a time, so that
 * beside their results the calls need memory only in proportion to the number of ids.
 *
 * They are collective: every worker calls them, even with no ids, and gives the same row size and
 * the same partition, with an owner per worker. Ids may repeat. They fail on all workers with
 * COVEY_ERR_RANGE if any names a row outside the partition, and with COVEY_ERR_ARGUMENT if the
 * workers' arguments differ. */

typedef struct covey_exchanger covey_exchanger;

/* Local. The group must outlive the exchanger, which goes on working after a recovery. */
COVEY_API covey_status covey_exchanger_create(covey_group *group, covey_exchanger **exchanger);
COVEY_API void covey_exchanger_destroy(covey_exchanger *exchanger);

/* Fetches the rows named by `ids` into `rows`, in request order. `shard` holds this worker's own
 * rows by local id. A repeated id travels once. */
COVEY_API covey_status covey_pull(covey_exchanger *exchanger, const covey_row_partition *partition,
                                  const void *shard, size_t row_bytes, covey_ids ids, void *rows);

/* What a push brought to this worker. It lasts until the exchanger's next call, and in a group of
 * one it may be the pushed arrays themselves. */
typedef struct covey_pushed {
    size_t count;
    const int64_t *ids;
    const void *rows;
} covey_pushed;

/* Sends each id with its row to its owner. They arrive by the sender's rank and then in the
 * sender's order, duplicates included. */
COVEY_API covey_status covey_push(covey_exchanger *exchanger, const covey_row_partition *partition,
                                  covey_ids ids, const void *rows, size_t row_bytes,
                                  covey_pushed *pushed);

/* The same, but each id arrives once, where it first would have, with the sum of its rows of
 * `width` values. Each sender adds up its own and sends one row, so the rounding of a float sum
 * depends on who held what. */
COVEY_API covey_status covey_push_sum(covey_exchanger *exchanger,
                                      const covey_row_partition *partition, covey_ids ids,
                                      const void *rows, covey_dtype dtype, size_t width,
                                      covey_pushed *pushed);

#endif
