/* What a hop reads, what it is asked, and what it gives. */
#ifndef CV_GRAPH_SAMPLE_REQUEST_H
#define CV_GRAPH_SAMPLE_REQUEST_H

#include "graph/sample/hubs.h"
#include "graph/store/handle.h"

#include <covey/sampling.h>

/* The most nodes or edges of one type in a sample. */
#define CV_SAMPLE_MAX INT32_MAX
/* A hop opens the lists of this many nodes at a time, so that their cache misses overlap. */
#define CV_BLOCK_NODES 32

/* The neighbour lists of one part, or of a caller's arrays. */
typedef struct cv_list_view {
    const int64_t *offsets;
    const uint64_t *neighbors;
    const int64_t *ids;        /* NULL: an edge's id is its index */
    const int64_t *times;      /* by edge */
    const int64_t *node_times; /* by neighbour, in a caller's arrays */
    const float *weights;
    /* Stored graphs have their lists in order of time, and these running sums within each list. A
     * caller's arrays have neither, and are scanned. */
    const double *sums;
    bool sorted;
    const cv_hubs *hubs; /* of sorted lists; NULL has hidden edges found by a scan */
} cv_list_view;

/* The fields before `nodes` travel between workers as they are. */
typedef struct cv_hop_request {
    uint64_t key;
    int64_t edge_type;
    int64_t fanout;
    size_t count;
    size_t hidden_count;
    const uint64_t *nodes;    /* handles */
    const int32_t *subgraphs; /* by node, when disjoint */
    const int64_t *times;     /* by node, when temporal */
    const uint64_t *hidden;   /* rising values of node id << 32 | neighbour id */
} cv_hop_request;

/* Starts zeroed. */
typedef struct cv_hop_result {
    cv_uint32s counts; /* by node */
    cv_uint64s neighbors;
    cv_int64s edge_ids;
} cv_hop_result;

/* Where a node's list starts, and then where it ends. */
static inline const int64_t *cv_list_offsets(const cv_list_view *views, int part_bits,
                                             uint64_t node)
{
    return views[cv_place_part(node, part_bits)].offsets + cv_place_row(node, part_bits);
}

/* The key of the draws for the request's node number `item`. */
static inline uint64_t cv_node_key(const covey_draw_mode *mode, const cv_hop_request *request,
                                   size_t item)
{
    uint64_t subgraph = mode->disjoint ? (uint64_t)request->subgraphs[item] : 0;
    return cv_draw(request->key, subgraph << 32 | cv_handle_id(request->nodes[item]));
}

#endif
