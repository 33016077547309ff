#ifndef CV_ELASTIC_STATE_H
#define CV_ELASTIC_STATE_H

#include "elastic/events.h"
#include "elastic/sampler.h"
#include "group/group.h"

#include <stdatomic.h>

typedef struct cv_entry {
    void *live;
    const covey_sampler *sampler; /* set if the entry is one */
} cv_entry;

struct covey_state {
    covey_group *group;
    covey_state_options options;
    cv_arena arena;
    covey_store *store; /* NULL without a run folder */

    CV_VECTOR(cv_entry) entries;
    CV_VECTOR(covey_item) committed; /* a copy of each entry */
    bool synced;
    int64_t step;

    int64_t saved_step;
    double saved_at;
    double stop_checked_at;

    /* The latest step's event, which waits here while the log is being thinned. */
    bool step_unlogged;
    int64_t step_epoch;
    double step_loss;
    double step_logged_at;
    atomic_bool log_failed;
};

/* Writes an event if this is worker 0, and takes over the reference to `fields`. */
void cv_state_event(covey_state *state, const char *event, json_t *fields);
void cv_state_log_step(covey_state *state);

#endif
