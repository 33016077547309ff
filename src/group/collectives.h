/* The private collectives, and the arithmetic of reductions.
 *
 * A worker that fails alone passes its failure as `status` to the next collective, which returns it
 * on all workers, so that none is left waiting. */
#ifndef CV_GROUP_COLLECTIVES_H
#define CV_GROUP_COLLECTIVES_H

#include "base/base.h"

#include <covey/group.h>

/* Collective between the workers that have messages for each other: runs the batch that
 * cv_group_send and cv_group_receive have made. */
covey_status cv_group_transfer(covey_group *group);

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

/* Collective: if any worker brings a failure, all return that of the lowest rank, with its text. */
covey_status cv_group_share_failure(covey_group *group, covey_status status);

/* Collective: incoming[w] gets worker w's outgoing[rank], and `status` is shared as above. Fails on
 * all workers with COVEY_ERR_ARGUMENT unless they give the same `signature`, which stands for the
 * arguments that must be equal. The two arrays may be the same, or NULL. */
covey_status cv_group_swap_counts(covey_group *group, covey_status status, uint64_t signature,
                                  const size_t *outgoing, size_t *incoming);

/* Collective all-to-all of buffers whose sizes only the sender knows: outgoing[w] becomes worker
 * w's incoming[rank]. The worker's own buffers are left alone. `status` is shared on the way, as by
 * cv_group_share_failure. */
covey_status cv_group_exchange(covey_group *group, covey_status status, const cv_bytes *outgoing,
                               cv_bytes *incoming);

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
