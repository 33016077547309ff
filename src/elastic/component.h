/* A component is a value of a state that is not a plain buffer, such as a table or a booster. It is
 * spread over the workers or it grows, so it commits in its own way and is saved as pieces. */
#ifndef CV_ELASTIC_COMPONENT_H
#define CV_ELASTIC_COMPONENT_H

#include "checkpoint/checkpoint.h"
#include "group/group.h"
#include "io/io.h"

#include <covey/elastic.h>

#define CV_COMPONENT_PIECES 2

typedef struct cv_component {
    const struct cv_component_kind *kind;
    const char *name;
    uint64_t signature;                           /* of what must be equal on all workers */
    cv_piece_writer writers[CV_COMPONENT_PIECES]; /* this worker's, for the latest checkpoint */
} cv_component;

/* Those that return a status are collective. */
typedef struct cv_component_kind {
    bool is_fixed; /* it cannot go on in another group */
    /* Optional: before a commit's agreement. */
    covey_status (*stage)(cv_component *self);
    void (*commit)(cv_component *self);
    void (*rollback)(cv_component *self);
    /* After a recovery and a rollback. COVEY_ERR_RESTART means that it cannot go on from memory. */
    covey_status (*regroup)(cv_component *self);

    /* Starts the writers, with copies as of the latest commit. */
    covey_status (*begin)(cv_component *self, const char *folder, int64_t step);
    /* Once all workers' writes have succeeded: worker 0 adds its member to `pieces`, as store.h
     * says. Without this call, what was written must go into the next checkpoint. */
    covey_status (*end)(cv_component *self, json_t *pieces);
    /* From a checkpoint's `pieces`, or with no `folder` from nothing. It fails on all workers with
     * COVEY_ERR_INPUT if a piece is damaged, and may then be called again. */
    covey_status (*load)(cv_component *self, const char *folder, const json_t *pieces);

    /* Optional: the state is being destroyed. */
    void (*release)(cv_component *self);
} cv_component_kind;

/* Local. `group` is the component's, which must be the state's. `buffer` gives the component
 * its name, and is registered too. `component` stays the caller's, and must outlive the state. */
covey_status cv_state_add_component(covey_state *state, const covey_group *group,
                                    const cv_component_kind *kind, uint64_t signature,
                                    covey_item buffer, cv_component *component);

#endif
