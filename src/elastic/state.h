/* The inside of a state, which the files of this folder share. */
#ifndef CV_ELASTIC_STATE_H
#define CV_ELASTIC_STATE_H

#include "elastic/blob.h"
#include "elastic/component.h"
#include "elastic/events.h"
#include "elastic/sampler.h"

#include <stdatomic.h>

/* A registered value, where the program has it. */
typedef struct cv_live_value {
    void *data;                   /* NULL for the blob */
    const covey_sampler *sampler; /* set if the value is one */
} cv_live_value;

struct covey_state {
    covey_group *group;
    covey_state_options options;
    cv_arena arena;
    covey_store *store; /* NULL without a run folder */

    CV_VECTOR(cv_live_value) live;
    CV_VECTOR(covey_item) committed; /* a copy of each of those */
    CV_VECTOR(cv_component *) components;
    cv_blob blob;
    /* Held while the latest commit changes or is handed to the store, since any thread may salvage
     * it, and never during a collective call. It is recursive. */
    pthread_mutex_t lock;
    bool has_own_folder; /* workers may see different folders, each with other checkpoints */
    bool synced;
    bool is_from_peer;  /* its first sync took the commit from a running worker */
    bool commits_alone; /* it has made a commit without an agreement */
    int64_t step;
    uint64_t generation; /* the group's, at the latest sync */

    /* The latest checkpoint that was begun. Without components, only worker 0 keeps track. */
    int64_t saved_step;
    int64_t listed_step;          /* the latest whose pieces a manifest may list */
    _Atomic int64_t durable_step; /* on worker 0: the latest that is on disk, or -1 */
    double saved_at;
    bool save_is_due;   /* on worker 0 */
    bool awaits_pieces; /* that checkpoint's pieces are being written */

    double request_checked_at;
    atomic_bool stop_wanted; /* by the program itself, on any worker */
    bool is_fixed;           /* the program has a group of its own, which cannot change */
    /* For the log: why the run is stopping if it is to go on with other workers, and why the group
     * has changed if that was no loss. */
    const char *stop_reason;
    const char *change;
    uint64_t announced_generation; /* of the latest group in the log, or 0 */

    /* The latest step's event, which waits here if the one before was logged just now. */
    bool step_unlogged;
    int64_t step_epoch; /* without a sampler, the caller may set it */
    double step_loss;
    double step_logged_at;
    atomic_bool log_failed;
};

/* Logs an event if this is worker 0, and takes over the reference to `fields`. */
void cv_state_event(covey_state *state, const char *event, json_t *fields);
/* Logs the latest step, unless that has been done. */
void cv_state_log_step(covey_state *state);
/* A covey_warn_fn, for any worker and thread. */
void cv_state_warn(void *state, const char *message);

/* Local, before the first sync: registers the blob, a value whose size may change with each commit.
 * A sync gives every worker worker 0's. */
covey_status cv_state_add_blob(covey_state *state, const char *name);

/* Local: from the live values to their copies, and back. */
void cv_state_copy_live(covey_state *state);
void cv_state_restore_live(covey_state *state);
/* Local: cv_blob_fill under the state's lock. */
covey_status cv_state_fill_blob(covey_state *state);

#endif
