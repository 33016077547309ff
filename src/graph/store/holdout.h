/* Splits a graph's edges for link prediction, and keeps the held-out ones from every sample and
 * sweep. It works on edge type 0, which must join nodes of type 0.
 *
 * An edge's split is a hash of its two ends, so its reverse and its duplicates go with it. A self
 * loop stays in the graph and is in no split. */
#ifndef CV_GRAPH_STORE_HOLDOUT_H
#define CV_GRAPH_STORE_HOLDOUT_H

#include "graph/store/open.h"
#include "rows/rows.h"

typedef struct cv_edge_shares {
    double val;
    double test;
} cv_edge_shares;

typedef struct cv_link {
    uint32_t source;
    uint32_t target;
} cv_link;

covey_split cv_edge_split(cv_edge_shares shares, uint32_t source, uint32_t target);

/* Local: counts the edges in this worker's parts by covey_split. An undirected one counts once. */
covey_status cv_holdout_count(covey_graph *graph, cv_edge_shares shares, int64_t counts[4]);

/* A split's edges are numbered in order of edge id, and each worker has one run of them. */
typedef struct cv_edge_run {
    CV_VECTOR(cv_link) edges;
    cv_int64s bounds; /* of all workers' runs */
} cv_edge_run;

/* The caller sets `graph` and `shares`, and zeroes the rest. */
typedef struct cv_holdout {
    covey_graph *graph;
    cv_edge_shares shares;
    cv_edge_run runs[4]; /* by covey_split */
    cv_lists *whole;
    cv_lists seen; /* which the graph uses in their place */
    cv_arena arena;
    covey_exchanger *exchanger;
} cv_holdout;

/* Collective, whenever the group is new and before it samples. */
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

#endif
