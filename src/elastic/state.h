#ifndef CV_ELASTIC_STATE_H
#define CV_ELASTIC_STATE_H

#include "checkpoint/checkpoint.h"
#include "elastic/blob.h"
#include "elastic/component.h"
#include "elastic/events.h"
#include "elastic/sampler.h"
#include "group/group.h"

#include <pthread.h>
#include <stdatomic.h>

typedef struct cv_entry {
    void *live;                   /* NULL for the blob */
    const covey_sampler *sampler; /* set if the entry is one */
} cv_entry;

struct covey_state {
    covey_group *group;
    covey_state_options options;
    cv_arena arena;
    covey_store *store; /* NULL without a run folder */

    CV_VECTOR(cv_entry) entries;
    CV_VECTOR(covey_item) committed; /* a copy of each entry */
    CV_VECTOR(cv_component *) components;
    cv_blob blob;
    /* Held while the latest commit changes or is handed to the store, since any thread may salvage
     * it, and never during a collective call. It is recursive. */
    pthread_mutex_t lock;
    bool has_own_folder; /* workers may see different folders, so any may have the newest checkpoint
                          */
    bool synced;
    int64_t step;
    uint64_t generation; /* the group's, at the latest sync */

    /* The latest checkpoint that was begun. Without components, only worker 0 keeps track. */
    int64_t saved_step;
    int64_t listed_step;          /* the latest whose pieces a manifest may list */
    _Atomic int64_t durable_step; /* on worker 0: the latest that is on disk, or -1 */
    double saved_at;
    bool save_is_due;   /* on worker 0 */
    bool awaits_pieces; /* that checkpoint's pieces are being written */
    double stop_checked_at;
    atomic_bool stop_wanted; /* by the program itself, on any worker */
    bool is_announced;
    uint64_t announced_generation;

    /* The latest step's event, which waits here while the log is being thinned. */
    bool step_unlogged;
    int64_t step_epoch; /* without a sampler, the caller may set it */
    double step_loss;
    double step_logged_at;
    atomic_bool log_failed;
};

/* Writes an event if this is worker 0, and takes over the reference to `fields`. */
void cv_state_event(covey_state *state, const char *event, json_t *fields);
void cv_state_log_step(covey_state *state);
/* A covey_warn_fn, for any worker and thread. */
void cv_state_warn(void *state, const char *message);

/* Local, before the first sync: registers the blob, a value whose size may change with each commit.
 * A sync gives every worker worker 0's. */
covey_status cv_state_add_blob(covey_state *state, const char *name);

/* The halves of a turn of covey_state_run, around its body. The first recovers and syncs. The
 * second takes the outcome of both, and returns COVEY_ERR_WORKER_LOST if another turn is due. */
covey_status cv_state_enter(covey_state *state);
covey_status cv_state_leave(covey_state *state, covey_status outcome);
/* Local: saves the latest commit unless another worker has, and waits for the disk. With components
 * it can only wait. Any thread may call it, even while another is stuck in a collective call. */
void cv_state_salvage(covey_state *state);

void cv_state_copy_live(covey_state *state);
void cv_state_restore_live(covey_state *state);

/* What a commit's agreement carries. */
#define CV_FLAG_STOP 1u
#define CV_FLAG_SAVE 2u    /* worker 0 wants a checkpoint */
#define CV_FLAG_WRITING 4u /* some worker's pieces are not on disk yet */
#define CV_FLAG_RESIZE 8u  /* stop, if this commit can be saved */

/* Local, before the commit of `step`: this worker's flags about checkpoints. */
uint32_t cv_saving_flags(covey_state *state, int64_t step, double now);
/* Collective, after it: acts on all workers' flags. */
covey_status cv_saving_advance(covey_state *state, uint32_t flags);
/* Collective: saves the latest commit, and says whether it is on disk. */
covey_status cv_saving_secure(covey_state *state, bool *is_durable);
/* Local, under the lock and without components: has the latest commit written in the background. */
covey_status cv_saving_start_alone(covey_state *state);
/* Local: drops a checkpoint whose pieces are being written, without waiting for the disk. */
void cv_saving_abandon(covey_state *state);

#endif
