/* The workspace of the public one-hop, merge and relabel steps. */
#ifndef CV_GRAPH_SAMPLE_WORKSPACE_H
#define CV_GRAPH_SAMPLE_WORKSPACE_H

#include "base/base.h"
#include "graph/sample/hop.h"
#include "graph/sample/numbering.h"

#include <covey/hop.h>

typedef struct cv_relabeled_type {
    cv_numbering numbering;
    cv_node_list list;
    size_t consumed; /* of the type's sampled nodes */
    size_t frontier_begin;
    size_t frontier_end;
} cv_relabeled_type;

struct covey_workspace {
    cv_pool *pool;
    cv_int32s subgraphs;

    cv_uint64s handles;
    cv_hop_space space;
    cv_hop_result drawn;
    cv_int64s hop_nodes;
    cv_int64s hop_offsets;

    cv_int64s merged_nodes;
    cv_int64s merged_edge_ids;
    cv_int64s merged_subgraphs;
    cv_int64s merged_counts;
    cv_int64s block_starts;
    cv_int64s item_subgraphs;

    CV_VECTOR(cv_relabeled_type) types; /* `count` is how many were ever made */
    int type_count;
    cv_int32s locals;
};

/* Fails unless all `values` are from 0 to bound - 1. `what` names them in the error. */
covey_status cv_check_below(const char *what, const int64_t *values, size_t count, uint64_t bound);

/* Fills workspace->subgraphs. With NULL, they count up from 0. */
covey_status cv_workspace_take_subgraphs(covey_workspace *workspace, const int64_t *subgraphs,
                                         size_t count);

#endif
