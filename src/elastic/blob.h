/* The blob: a state's one value whose size may change with each commit.
 *
 * A small one is staged in `spare` before each commit, which swaps the two. A large one has a
 * source instead, which overwrites the only copy once the commit is agreed. So a commit that fails
 * leaves the one before it whole, and needs no second copy for that. */
#ifndef CV_ELASTIC_BLOB_H
#define CV_ELASTIC_BLOB_H

#include "base/base.h"

#include <covey/checkpoint.h>
#include <covey/group.h>

/* Its calls come from whichever thread needs the bytes. */
typedef struct cv_blob_source {
    /* Writes the bytes of the plan that has `number`, and then sets `is_filled`. */
    void (*fill)(int64_t number, void *room, size_t capacity, bool *is_filled);
    /* The memory that was filled last is about to be freed. */
    void (*let_go)(void);
} cv_blob_source;

typedef struct cv_blob_plan {
    int64_t number;
    size_t bytes;
    bool is_deferred; /* filled only if a checkpoint or a sync needs it */
    bool is_decided;  /* it cannot be undone, so the commit is made even if its agreement fails */
} cv_blob_plan;

typedef struct cv_blob {
    cv_bytes bytes; /* as committed */
    cv_bytes spare;
    cv_blob_source source; /* optional */
    cv_blob_plan next;     /* with a source: set before each commit, and before the first sync */
    cv_blob_plan latest;
    covey_store *store; /* the state's, or NULL; it may have borrowed `bytes` */
    bool is_missing;    /* the source has yet to fill in the latest commit */
} cv_blob;

/* Whether a checkpoint is to borrow the bytes, and not copy them. */
bool cv_blob_is_large(const cv_blob *blob);
void cv_blob_free(cv_blob *blob);

/* Local, before a commit's agreement: does all that can fail, and waits up to `seconds` for the
 * store to give the bytes back. */
covey_status cv_blob_prepare(cv_blob *blob, double seconds);
/* Local, after it. */
void cv_blob_commit(cv_blob *blob);
/* Local: makes `bytes` hold the latest commit, that of `step`. Fails with COVEY_ERR_RESTART if the
 * source no longer has it. */
covey_status cv_blob_fill(cv_blob *blob, int64_t step);

/* Local: a copy of these bytes becomes the latest commit. */
covey_status cv_blob_set(cv_blob *blob, const void *data, size_t bytes);

/* Collective, in the first sync: gives every worker `root`'s bytes. */
covey_status cv_blob_share_first(cv_blob *blob, covey_group *group, int root);
/* Collective, in a later one: gives every worker worker 0's bytes, which it changes under `lock`.
 * If it fails, each worker keeps its own. */
covey_status cv_blob_share(cv_blob *blob, covey_group *group, pthread_mutex_t *lock);

#endif
