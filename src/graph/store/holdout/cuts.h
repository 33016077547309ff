/* Finds where in time the training and validation periods end. */
#ifndef CV_GRAPH_STORE_HOLDOUT_CUTS_H
#define CV_GRAPH_STORE_HOLDOUT_CUTS_H

#include "graph/store/holdout/structs.h"
#include "graph/store/holdout/walk.h"

/* Edges are in order of these members. */
typedef struct cv_moment {
    int64_t time;
    int64_t target;
    int64_t edge_id;
} cv_moment;

typedef struct cv_cut {
    cv_moment last[2]; /* of the training period, and of the validation period */
} cv_cut;

covey_split cv_cut_period(const cv_cut *cut, cv_moment moment);

/* Local: a cut for each of this worker's sources, from the type's out-lists, which are in use with
 * their times and ids. The training period never ends for a source that holds nothing out. */
covey_status cv_cut_sources(const covey_graph *graph, cv_edge_splitting splitting, cv_cut *cuts);

/* Collective: one cut for the whole type, from its in-lists, which are in use with their times. */
covey_status cv_cut_type(const covey_graph *graph, cv_edge_splitting splitting, cv_cut *cut);

#endif
