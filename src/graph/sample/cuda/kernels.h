/* The arguments of the neighbor sampler's kernels. Each set is for one slice.
 *
 * A "tally" has a number for each item and then a 0. The tallies of all slices lie end to end and
 * are scanned as one, so afterwards tally[i] - tally[0] is the sum of the slice's numbers before i.
 */
#ifndef CV_GRAPH_SAMPLE_CUDA_KERNELS_H
#define CV_GRAPH_SAMPLE_CUDA_KERNELS_H

#include "graph/sample/picks.h"

#include <covey/sampling.h>

/* Which item of a scanned tally covers position `index`. */
CV_PORTABLE size_t cv_tally_item(const int64_t *tally, size_t count, uint64_t index)
{
    return cv_count_until(tally, count, tally[0] + (int64_t)index) - 1;
}

/* The pieces of the arrays of one direction of an edge type, each by part. NULL if not needed. */
typedef struct cv_gpu_lists {
    const int64_t *const *offsets;
    const uint64_t *const *neighbors;
    const int64_t *const *ids;
    const int64_t *const *times;
    const float *const *weights;
    const double *const *sums;
} cv_gpu_lists;

/* All that a node's owner needs to draw for it. */
typedef struct cv_gpu_ask {
    uint64_t node;
    uint64_t key;
    int64_t time;
    uint32_t first_hidden; /* its slice's run of the request's hidden edges */
    uint32_t hidden_count;
} cv_gpu_ask;

/* One hop along one edge type. */
typedef struct cv_gpu_request {
    cv_gpu_lists lists;
    covey_draw_mode mode;
    int part_bits;
    int64_t fanout;
    size_t count;
    const cv_gpu_ask *asks; /* from a peer, in place of the next four */
    uint64_t key;
    const uint64_t *nodes;
    const int32_t *subgraphs; /* by node, when disjoint */
    const int64_t *times;     /* by subgraph, when temporal */
    const uint64_t *hidden;   /* as in cv_hop_request */
    size_t hidden_count;

    /* The lists that have hidden edges are looked through, edge by edge. */
    int64_t *candidates; /* a tally by node of the edges to look at */
    int64_t *visible;    /* a tally of those: 1 unless it is hidden */
    double *sums;        /* by the same, of the visible weights */

    int64_t *counts; /* a tally by node of the drawn edges */
    uint64_t *drawn; /* by drawn edge: its index in its list, and later the neighbour's handle */
} cv_gpu_request;

typedef struct cv_count_candidates_args {
    cv_gpu_request request;
} cv_count_candidates_args;

typedef struct cv_mark_visible_args {
    cv_gpu_request request;
    size_t candidate_count;
} cv_mark_visible_args;

typedef cv_count_candidates_args cv_count_draws_args;

/* Where a hop's edges go. For a peer's request, only the ids are kept. */
typedef struct cv_gpu_drawn_edges {
    int64_t *offsets; /* from the frontier's first node on */
    int64_t first_edge;
    int32_t first_node;
    int32_t *centers;
    int64_t *ids; /* NULL unless asked for */
} cv_gpu_drawn_edges;

/* A thread for each node, and one more. */
typedef struct cv_pick_edges_args {
    cv_gpu_request request;
    cv_gpu_drawn_edges into;
} cv_pick_edges_args;

/* A thread for each drawn edge. */
typedef cv_pick_edges_args cv_fetch_edges_args;

typedef struct cv_make_asks_args {
    cv_gpu_request request;
    uint32_t first_hidden;
    cv_gpu_ask *asks;
} cv_make_asks_args;

/* Undoes a scan. */
typedef struct cv_list_counts_args {
    const int64_t *tally;
    int64_t *counts;
} cv_list_counts_args;

typedef struct cv_invert_order_args {
    const uint32_t *order;
    uint32_t *slots;
} cv_invert_order_args;

/* The replies are in the order of sending, in which a slice's node i has number slots[i]. */
typedef struct cv_merge_counts_args {
    const int64_t *counts;
    const uint32_t *slots;
    size_t count;
    int64_t *tally;
} cv_merge_counts_args;

/* A thread for each drawn edge, and at least one for each offset. */
typedef struct cv_merge_edges_args {
    const int64_t *tally;
    size_t count;
    const uint32_t *slots;
    const int64_t *starts;
    const uint64_t *neighbors;
    const int64_t *ids;
    uint64_t *drawn;
    cv_gpu_drawn_edges into;
} cv_merge_edges_args;

/* A thread copies a slice's total from a scanned tally to pinned memory. */
typedef struct cv_report_total_args {
    const int64_t *tally;
    size_t count;
    int64_t *total;
} cv_report_total_args;

typedef struct cv_copy_words_args {
    const uint32_t *from;
    uint32_t *to;
} cv_copy_words_args;

#define CV_GPU_NO_NODE UINT32_MAX

/* Relabelling looks at one row of appearances: the nodes that have local ids, and then the drawn
 * neighbours. A hash map holds the first appearance of each node, whichever thread comes first.
 */
typedef struct cv_gpu_numbering {
    uint64_t *nodes;
    int32_t *subgraphs; /* NULL unless disjoint */
    uint32_t known;

    const uint64_t *drawn;
    const int32_t *centers;
    const int32_t *center_subgraphs; /* by local id of the type that was expanded */
    uint32_t drawn_count;

    uint32_t *map;
    uint64_t map_mask;
    uint32_t *firsts; /* by drawn edge: its neighbour's first appearance, or CV_GPU_NO_NODE */
    int64_t *marks;   /* a tally by drawn edge */
} cv_gpu_numbering;

typedef struct cv_enter_nodes_args {
    cv_gpu_numbering numbering;
} cv_enter_nodes_args;

/* Marks the first appearances, or for an induced sample the edges that end at a known node. */
typedef struct cv_mark_edges_args {
    cv_gpu_numbering numbering;
    bool is_inducing;
} cv_mark_edges_args;

typedef struct cv_number_nodes_args {
    cv_gpu_numbering numbering;
    int32_t *neighbors;
} cv_number_nodes_args;

typedef struct cv_keep_marked_args {
    cv_gpu_numbering numbering;
    const int64_t *drawn_ids;
    int32_t *neighbors;
    int32_t *centers;
    int64_t *ids;
} cv_keep_marked_args;

/* Turns offsets among all drawn edges into offsets among the marked ones. */
typedef struct cv_shrink_offsets_args {
    const int64_t *marks;
    int64_t *offsets;
} cv_shrink_offsets_args;

#endif
