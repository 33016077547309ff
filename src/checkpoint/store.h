/* What the layers above need from a store beyond its public calls: checkpoints that list pieces.
 *
 * `pieces` is a JSON object with a member per owner of pieces. Each has a list "layers" of objects
 * with a "step" and a list "files" of checksums; their other members are the owner's business. */
#ifndef CV_CHECKPOINT_STORE_H
#define CV_CHECKPOINT_STORE_H

#include <covey/checkpoint.h>
#include <jansson.h>

const char *cv_store_folder(const covey_store *store);

/* The halves of covey_store_save: the first copies the items, and the second, once the pieces are
 * durable, has them written. It takes over the reference to `pieces`, which may be NULL and which
 * no other thread may go on using. */
covey_status cv_store_hold(covey_store *store, int64_t step, const covey_item *items, size_t count);
covey_status cv_store_release(covey_store *store, json_t *pieces);

/* covey_store_load among the checkpoints of steps below `before`. It gives a new reference to the
 * checkpoint's pieces, or NULL, without reading them. */
covey_status cv_store_load(covey_store *store, const covey_item *items, size_t count,
                           int64_t before, int64_t *step, json_t **pieces);

/* Warns that the checkpoint of `step` is passed over, for the reason in this thread's error text.
 */
void cv_store_pass_over(const covey_store *store, int64_t step);

#endif
