/* Pulling rows from their owners, either as copies or as addresses. */
#ifndef CV_ROWS_PULL_H
#define CV_ROWS_PULL_H

#include "group/group.h"
#include "rows/cache.h"

#include <covey/sparse.h>

/* An array whose rows are spread over parts. A row's key, after `key_mask`, is
 * row << part_bits | part. */
typedef struct cv_column {
    const char *const *bases; /* by part; set for this worker's */
    const uint64_t *sizes;    /* rows, by part */
    const int *owners;        /* by part */
    int parts;
    int part_bits;
    uint64_t key_mask;
    size_t row_bytes;
    size_t gap_bytes;    /* after each row */
    cv_row_cache *cache; /* optional, for rows that never change */
    bool sends_bf16;     /* the rows are floats, which are rounded to bf16 for the trip */
    /* Optional, for rows whose lengths differ: by part, where each begins and the last ends, at
     * multiples of 8 bytes. The cache then keeps none that is longer than `row_bytes`. */
    const uint64_t *const *starts;
    /* Optional, for copies: given a row's address, returns the one to read instead. */
    const void *(*redirect)(const void *context, const void *row);
    const void *context;
} cv_column;

typedef struct cv_want {
    const uint64_t *keys;
    size_t count;
    const void **rows; /* gets the address of each key's row */
} cv_want;

/* Collective: finds the address of each wanted row. The worker's own rows are not copied, and a
 * remote row travels once however often it is wanted; its address lasts until the router's next
 * call. A failure in `status` is returned on all workers in place of the pull. */
covey_status cv_pull_rows(cv_router *router, covey_group *group, covey_status status,
                          const cv_column *column, const cv_want *wants, size_t want_count);

typedef struct cv_pull {
    cv_column column;
    const cv_want *wants;
    size_t want_count;
} cv_pull;

/* Collective: cv_pull_rows from several columns in one exchange, with a router for each. */
covey_status cv_pull_together(cv_router *routers, covey_group *group, covey_status status,
                              const cv_pull *pulls, size_t count);

/* Collective: covey_pull from `shard`, which is this worker's rows by local id as a column of one
 * part. `status` is shared as above. */
covey_status cv_pull_copies(covey_exchanger *exchanger, covey_status status,
                            const covey_row_partition *partition, const cv_column *shard,
                            covey_ids ids, void *rows);

#endif
