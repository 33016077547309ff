/* The private collectives whose sizes all workers know, and the arithmetic of reductions. */
#ifndef CV_GROUP_COLLECTIVES_H
#define CV_GROUP_COLLECTIVES_H

#include "base/base.h"

#include <covey/group.h>

/* The share of an all-to-all that stays with the worker. */
typedef struct cv_own_share {
    const char *from;
    char *to;
    size_t bytes;
} cv_own_share;

/* Local: adds an all-to-all to the next batch. Both arrays have their items end to end in rank
 * order, and may be in a GPU's memory. Copying the worker's own share is left to the caller. */
cv_own_share cv_group_post_shares(covey_group *group, size_t item_bytes, const void *send,
                                  const size_t *send_counts, void *receive,
                                  const size_t *receive_counts);

/* Collective: covey_group_sum_slices for a caller that has no room for a vector per slice. It may
 * add up a whole node of the tree itself, and then gives that as the node's first slice, and NULL
 * for the others. `sum` may be the first vector, and need not be finite. */
covey_status cv_group_sum_nodes(covey_group *group, int slices, covey_dtype dtype, size_t count,
                                void *const *mine, void *sum);

/* 0 for an unknown type. */
size_t cv_dtype_bytes(covey_dtype dtype);
/* left = left op right, where the two do not overlap. Integer sums wrap around. */
void cv_combine(covey_op op, covey_dtype dtype, void *left, const void *right, size_t count);
bool cv_all_finite(covey_dtype dtype, const void *values, size_t count);

/* Where share number `share` begins when `total` items are cut into `shares` even runs. */
static inline uint64_t cv_share_start(uint64_t total, uint64_t share, uint64_t shares)
{
    return (uint64_t)((__uint128_t)total * share / shares);
}

typedef struct cv_span {
    size_t start;
    size_t bytes;
} cv_span;

/* The bytes of that share. */
static inline cv_span cv_share_span(size_t total, size_t item_bytes, int share, int shares)
{
    size_t start = cv_share_start(total, (uint64_t)share, (uint64_t)shares);
    size_t end = cv_share_start(total, (uint64_t)share + 1, (uint64_t)shares);
    return (cv_span){.start = start * item_bytes, .bytes = (end - start) * item_bytes};
}

#endif
