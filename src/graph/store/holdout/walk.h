/* Goes through the edges in this worker's parts of one set of lists. */
#ifndef CV_GRAPH_STORE_HOLDOUT_WALK_H
#define CV_GRAPH_STORE_HOLDOUT_WALK_H

#include "graph/store/open.h"

/* How many edges a worker sends or asks about at a time. */
#define CV_WALK_ROUND ((size_t)1 << 18)

typedef struct cv_walk {
    const covey_graph *graph;
    const cv_lists *lists;
    int part;
    size_t row;
    size_t node; /* counts this worker's nodes over all its parts */
    int64_t at;  /* the present edge's place in its part */
    int64_t end; /* of the present node's list */
} cv_walk;

/* Local: maps the lists' offsets and neighbours, and their nodes' ids. */
covey_status cv_walk_use(covey_graph *graph, cv_lists *lists);
/* Local: maps what cv_walk_time reads. */
covey_status cv_walk_use_times(covey_graph *graph, cv_lists *lists);
/* Takes the lists' pages out of this process's memory; they come back when next read. */
void cv_walk_release(const covey_graph *graph, const cv_lists *lists);

/* A zeroed byte for each of this worker's edges, by part. */
covey_status cv_walk_new_marks(const covey_graph *graph, const cv_lists *lists, cv_arena *arena,
                               uint8_t ***marks);

/* A walk that stands before the first node. */
cv_walk cv_walk_start(const covey_graph *graph, const cv_lists *lists);
/* Moves to the next node, whose edges are then those from `at` to `end`. */
bool cv_walk_next_node(cv_walk *walk);

/* Moves to the next edge. A walk goes either by edges or by nodes. */
static inline bool cv_walk_next_edge(cv_walk *walk)
{
    for (walk->at++; walk->at >= walk->end;)
        if (!cv_walk_next_node(walk))
            return false;
    return true;
}

static inline uint32_t cv_walk_node_id(const cv_walk *walk)
{
    const cv_array *ids = &walk->graph->nodes[walk->lists->node_type].arrays[CV_NODE_IDS];
    return ((const uint32_t *)ids->bases[walk->part])[walk->row];
}

static inline uint64_t cv_walk_neighbor(const cv_walk *walk)
{
    return ((const uint64_t *)walk->lists->arrays[CV_NEIGHBORS].bases[walk->part])[walk->at];
}

static inline uint32_t cv_walk_neighbor_id(const cv_walk *walk)
{
    return cv_handle_id(cv_walk_neighbor(walk));
}

static inline int64_t cv_walk_edge_id(const cv_walk *walk)
{
    return ((const int64_t *)walk->lists->arrays[CV_EDGE_IDS].bases[walk->part])[walk->at];
}

static inline bool cv_lists_have_times(const covey_graph *graph, const cv_lists *lists)
{
    return lists->arrays[CV_EDGE_TIMES].pieces || graph->nodes[lists->node_type].info.has_times;
}

/* The stored time takes in only the neighbour's. With the node's own as well, both ends agree on an
 * edge's time, and it still rises within a list. */
static inline int64_t cv_walk_time(const cv_walk *walk)
{
    const cv_nodes *nodes = &walk->graph->nodes[walk->lists->node_type];
    const int64_t *own = cv_array_piece(&nodes->arrays[CV_NODE_TIMES], walk->part);
    const int64_t *stored = cv_array_piece(&walk->lists->arrays[CV_EDGE_TIMES], walk->part);
    int64_t time = stored ? stored[walk->at] : INT64_MIN;
    return own ? CV_MAX(time, own[walk->row]) : time;
}

/* Whether an in-list's edge stands for a link: it is neither a self loop nor the second copy of an
 * undirected edge. */
static inline bool cv_walk_is_link(const cv_walk *walk, const cv_edges *edges)
{
    if (edges->symmetric)
        return cv_walk_neighbor_id(walk) < cv_walk_node_id(walk);
    return edges->info.source != edges->info.target ||
           cv_walk_neighbor_id(walk) != cv_walk_node_id(walk);
}

/* `neighbor_row` is NULL if there is no column. */
typedef uint8_t cv_mark_fn(const void *context, const cv_walk *edge, const void *neighbor_row);

/* Collective: sets every edge's mark. `column` is optional, and has a row for each neighbour. A
 * failure in `status` is returned on all workers instead. */
covey_status cv_walk_mark(covey_status status, cv_walk walk, const cv_column *column,
                          cv_mark_fn *mark, const void *context, uint8_t **marks);

#endif
