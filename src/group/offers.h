/* An all-to-all of buffers whose sizes only their senders know. A worker offers each other one the
 * same number of buffers, which are numbered. One parcel brings their sizes, the short ones
 * themselves and word of a failure. Each long buffer follows as a message, without being copied.
 *
 * A worker that fails alone passes its failure as `status` to the next of these collectives, which
 * returns it on all workers, so that none is left waiting. */
#ifndef CV_GROUP_OFFERS_H
#define CV_GROUP_OFFERS_H

#include "base/base.h"

#include <covey/group.h>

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

/* The calls above are made of these steps: cv_offers_begin; cv_offer for each buffer;
 * cv_offers_swap; cv_offer_take for each buffer, with a peer's in rising order; and
 * cv_group_transfer_unless. */

/* Local: starts with `buffers` empty ones for every worker. It returns a failure in `status` or one
 * of its own, after which the caller goes on to cv_offers_swap. */
covey_status cv_offers_begin(covey_group *group, covey_status status, size_t buffers);
void cv_offer(covey_group *group, int peer, size_t buffer, const void *data, size_t bytes);

/* Collective: `status` and `signature` are those of cv_group_swap_counts. */
covey_status cv_offers_swap(covey_group *group, covey_status status, uint64_t signature);

/* The size of a buffer that `peer` has offered. */
size_t cv_offered_bytes(const covey_group *group, int peer, size_t buffer);

/* Local: has that buffer put at `to`, and this worker's of the same number sent to `peer`, by the
 * end of the next batch. */
void cv_offer_take(covey_group *group, int peer, size_t buffer, void *to);

/* These two do the same for all peers, with vectors by worker. They pass over the worker's own. */
void cv_offer_vectors(covey_group *group, size_t buffer, const cv_bytes *outgoing);
covey_status cv_offer_take_vectors(covey_group *group, size_t buffer, cv_bytes *incoming);

#endif
