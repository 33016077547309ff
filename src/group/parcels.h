/* An all-to-all of small parcels, whose lengths only their senders know.
 *
 * In a small group each parcel is one message. In a large one, parcels are bundled and passed along
 * a butterfly, so that a worker sends one message in each of log W rounds. */
#ifndef CV_GROUP_PARCELS_H
#define CV_GROUP_PARCELS_H

#include "base/base.h"

#include <covey/group.h>

/* The largest group in which every parcel goes straight to its receiver. */
#define CV_MOST_DIRECT_WORKERS 16
/* The butterfly carries a byte log W / 2 times, so above this a message of its own is cheaper. */
#define CV_RELAYED_BYTES ((size_t)4096)

void cv_parcels_free(covey_group *group);

/* What is worth putting into one parcel. A longer one arrives too, but at a greater cost. */
size_t cv_parcel_room(const covey_group *group);

/* Local: starts an empty parcel for every worker, and adds to one. */
covey_status cv_parcels_begin(covey_group *group);
covey_status cv_parcel_add(covey_group *group, int peer, const void *data, size_t bytes);

/* Collective: delivers the parcels, and the worker's own to itself. */
covey_status cv_parcels_swap(covey_group *group);

/* What `peer` has sent. It is on a multiple of 8 bytes, and lasts until the next swap. */
const char *cv_parcel_from(const covey_group *group, int peer);

/* Collective: cv_group_transfer, for a batch in which most workers have a message for most others.
 * All give the same `longest`, which no message exceeds. Short ones travel as parcels in a large
 * group. */
covey_status cv_group_transfer_among_all(covey_group *group, size_t longest);

#endif
