/* A store's private calls, for checkpoints that list pieces.
 *
 * `pieces` is a JSON object with a member for each component of the state. That member lists the
 * component's segments (see piece.h) under the key "layers", and may hold anything else. */
#ifndef CV_CHECKPOINT_STORE_H
#define CV_CHECKPOINT_STORE_H

#include <covey/checkpoint.h>
#include <jansson.h>

const char *cv_store_folder(const covey_store *store);

/* The first half of covey_store_save: copies the items. With `borrows`, the item that grows is not
 * copied, and its bytes must stay as they are until the store has given them back. */
covey_status cv_store_hold(covey_store *store, int64_t step, const covey_item *items, size_t count,
                           bool borrows);
/* Optional: has the data written at once, so that borrowed bytes need not wait for the pieces. */
covey_status cv_store_release_data(covey_store *store);
/* The second half, once the pieces are durable: has the rest written. It takes over the reference
 * to `pieces`, which may be NULL and which no other thread may go on using. */
covey_status cv_store_release(covey_store *store, json_t *pieces);

/* Whether the store has given the borrowed bytes back, or does so within `seconds`. */
bool cv_store_gives_back(covey_store *store, const void *bytes, double seconds);
/* Frees memory that may be borrowed, now or when the store gives it back. */
void cv_store_free_borrowed(covey_store *store, void *bytes);
/* Whether a checkpoint is being written, or waits for that. */
bool cv_store_is_busy(covey_store *store);

/* cv_store_release for a step that other processes may save too: it is written only if the folder
 * has no sound checkpoint of it, and outdates none. */
covey_status cv_store_release_if_missing(covey_store *store);

/* covey_store_load among the checkpoints of steps below `before`. It gives a new reference to the
 * checkpoint's pieces, or NULL, without reading them. */
covey_status cv_store_load(covey_store *store, const covey_item *items, size_t count,
                           int64_t before, int64_t *step, json_t **pieces);

/* These warn about the checkpoint of `step`, with this thread's error text as the reason. */
void cv_store_warn_unsaved(const covey_store *store, int64_t step);
void cv_store_pass_over(const covey_store *store, int64_t step);

#endif
