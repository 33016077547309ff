/* The three steps of distributed neighbour sampling, on a caller's own arrays: sample one hop at
 * the nodes' owners, merge the owners' answers, and relabel at the end. They are for programs that
 * move the data themselves; covey/sampling.h does it all for a stored graph. None is collective.
 *
 * Each fails with COVEY_ERR_RANGE for an id, offset or count that does not fit its array. */
#ifndef COVEY_HOP_H
#define COVEY_HOP_H

#include <covey/sampling.h>

/* Holds a step's result until that same step is next called with it. One thread at a time. */
typedef struct covey_workspace covey_workspace;

/* `threads`, at least 1, share the work of a merge. */
COVEY_API covey_status covey_workspace_create(int threads, covey_workspace **workspace);
COVEY_API void covey_workspace_destroy(covey_workspace *workspace);

/* Node i has the neighbours from offsets[i] to offsets[i + 1]. An edge's id is its index. For a
 * graph with types, each edge type has one of these. */
typedef struct covey_csr {
    size_t size; /* sizeof(covey_csr) */
    size_t nodes;
    size_t edges;
    const int64_t *offsets;
    const int64_t *neighbors;
    /* Optional. */
    const float *weights;
    const int64_t *edge_times;
    const int64_t *node_times; /* by neighbour */
    size_t node_time_count;
    /* Says that each list's edge times rise, so that it is searched and not scanned. If that is
     * untrue, the call fails with COVEY_ERR_ARGUMENT sooner than return an edge from the future. */
    bool sorted_by_time;
} covey_csr;

typedef struct covey_frontier {
    size_t count;
    const int64_t *ids;
    const int64_t *subgraphs; /* when disjoint; NULL gives item i subgraph i */
    const int64_t *times;     /* when temporal: the time of each item's root seed */
} covey_frontier;

typedef struct covey_hop {
    size_t seed_count;
    size_t node_count;
    const int64_t *nodes;    /* the seeds, and then each seed's neighbours, with repeats */
    const int64_t *offsets;  /* seed_count + 1 of them into `nodes`, starting at seed_count */
    const int64_t *edge_ids; /* one per neighbour, or NULL if not asked for */
} covey_hop;

/* Draws up to `fanout` neighbours for each item; a negative one takes all. An item's draws depend
 * on `key`, its id and its subgraph alone, so give each hop and edge type a key of its own. */
COVEY_API covey_status covey_sample_hop(covey_workspace *workspace, const covey_csr *graph,
                                        const covey_draw_mode *mode, int64_t fanout, uint64_t key,
                                        const covey_frontier *frontier, covey_hop *hop);

typedef struct covey_merged {
    size_t count;
    const int64_t *nodes;     /* in frontier order, with repeats and without the seeds */
    const int64_t *edge_ids;  /* NULL unless every hop with neighbours has them */
    const int64_t *subgraphs; /* each neighbour's, if the items' were given */
    const int64_t *counts;    /* one per item */
} covey_merged;

/* Item j of the frontier is seed number orders[j] of hops[owners[j]]. `subgraphs` may be NULL. */
COVEY_API covey_status covey_merge_hops(covey_workspace *workspace, const covey_hop *hops,
                                        size_t hop_count, const int64_t *owners,
                                        const int64_t *orders, const int64_t *subgraphs,
                                        size_t count, covey_merged *merged);

/* One node type's share of a sample. */
typedef struct covey_relabel_nodes {
    int64_t id_count; /* ids are below this, which is at most COVEY_MAX_NODES */
    size_t seed_count;
    const int64_t *seeds;
    size_t count;
    const int64_t *sampled;   /* all hops' merged neighbours, end to end */
    const int64_t *subgraphs; /* of those, when disjoint */
} covey_relabel_nodes;

/* Local ids go to the seeds, and then by first appearance. counts[i] neighbours belong to local
 * node i, which becomes their row; `csc` swaps rows and columns. Both outputs need room for
 * nodes->count. When disjoint, seed i is in subgraph i, and a node has a local id in each subgraph
 * that it is in. */
COVEY_API covey_status covey_relabel(covey_workspace *workspace, const covey_relabel_nodes *nodes,
                                     const int64_t *counts, size_t count_count, bool disjoint,
                                     bool csc, int64_t *rows, int64_t *columns);

/* One edge type's share. It was sampled from `source`'s nodes, or with `csc` from `target`'s. */
typedef struct covey_relabel_edges {
    int source;
    int target;
    const int64_t *counts; /* all hops', end to end; within a hop, by node of that hop's frontier */
    const size_t *hop_sizes; /* how many counts each hop has */
    int64_t *rows;           /* outputs, with room for the sum of the counts */
    int64_t *columns;
} covey_relabel_edges;

/* The same with types, each of which has its own local ids. A type's `sampled` goes by hop, then by
 * edge type, then by frontier node. When disjoint, subgraphs number the seeds of all types in
 * order. */
COVEY_API covey_status covey_relabel_typed(covey_workspace *workspace,
                                           const covey_relabel_nodes *nodes, int node_types,
                                           const covey_relabel_edges *edges, int edge_types,
                                           int hops, bool disjoint, bool csc);

/* After a relabel: the ids of a type's nodes, by local id. */
COVEY_API const int64_t *covey_relabeled_nodes(const covey_workspace *workspace, int type,
                                               size_t *count);

#endif
