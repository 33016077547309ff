/* Splits the edges of one type for link prediction, and keeps the held-out ones from every sample
 * and sweep over in-edges. No result depends on the workers or the parts.
 *
 * Within one node type, a self loop stays in the graph and is in no split. An edge's time is the
 * latest of its own and its ends' times.
 *
 * By hash, a pair's repeated edges are all in its split. By the other methods, a pair has the
 * earliest split among its edges, in either direction. A held-out pair then counts once, and a
 * training pair's edges from the held-out period are in no split.
 *
 * Edges of every type between the ends of a held-out pair are hidden, in both directions. So is the
 * future: by cutoff, every edge from the first instant on; and by time, every edge at a source that
 * is later than its last training edge, unless all of the source's edges are for training. Edges
 * of other types that have times and are from the past are not hidden by those two methods. */
#ifndef CV_GRAPH_STORE_HOLDOUT_H
#define CV_GRAPH_STORE_HOLDOUT_H

#include "graph/store/holdout/structs.h"
#include "graph/store/open.h"
#include "rows/rows.h"

/* In a group of one: what cv_holdout_size will give for the train, val and test splits. */
covey_status cv_holdout_count(covey_graph *graph, cv_edge_splitting splitting, int64_t counts[4]);

/* The caller sets `graph`, `splitting` and `keeps_links`, and zeroes the rest. */
typedef struct cv_holdout {
    covey_graph *graph;
    cv_edge_splitting splitting;
    bool keeps_links;    /* for cv_holdout_links */
    cv_edge_run runs[4]; /* by covey_split */
    cv_lists **whole;    /* by edge type: the in-lists that the graph gets back */
    const cv_lists *links;
    uint8_t **link_splits; /* by part */
    cv_arena arena;
    covey_exchanger *exchanger;
} cv_holdout;

/* Collective, whenever the group is new and before it samples. In-lists that lose an edge are
 * replaced by ones that have only offsets and neighbours. */
covey_status cv_holdout_attach(cv_holdout *holdout);
/* In place of that, in a group of one: only keeps the held-out edges from samples and sweeps. */
covey_status cv_holdout_hide(cv_holdout *holdout);
/* Gives the graph all its edges back. Neighbor samplers that ran meanwhile must not run again. */
void cv_holdout_free(cv_holdout *holdout);

static inline int64_t cv_holdout_size(const cv_holdout *holdout, covey_split split)
{
    return holdout->runs[split].bounds.data[covey_group_workers(holdout->graph->group)];
}

/* Collective: fetches training edges by their numbers. */
covey_status cv_holdout_pull(cv_holdout *holdout, const int64_t *numbers, size_t count,
                             cv_link *edges);

/* A held-out pair has its split on one of its edges, and COVEY_SPLIT_NONE on the repeats. Both ends
 * of an undirected edge list it. */
typedef struct cv_source_links {
    size_t count;
    const uint64_t *targets; /* handles */
    const uint8_t *splits;   /* covey_split by edge */
} cv_source_links;

/* With `keeps_links`, after cv_holdout_attach: all out-edges of the type, held out or not, of one
 * of this worker's source nodes. */
cv_source_links cv_holdout_links(const cv_holdout *holdout, int part, size_t row);

#endif
