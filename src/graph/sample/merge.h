/* Puts the owners' hops into the order of the frontier, for covey_merge_hops and the neighbor
 * sampler. */
#ifndef CV_GRAPH_SAMPLE_MERGE_H
#define CV_GRAPH_SAMPLE_MERGE_H

#include <covey/hop.h>

#include <string.h>

/* Item i of the frontier is seed number orders[i] of hops[owners[i]]. */
typedef struct cv_merge {
    const covey_hop *hops;
    const int64_t *owners;
    const int64_t *orders;
    int64_t *nodes;    /* the outputs */
    int64_t *edge_ids; /* optional */
} cv_merge;

/* Copies an item's neighbours to place `at` of the outputs, and returns how many they are. */
static inline size_t cv_merge_item(const cv_merge *merge, size_t item, size_t at)
{
    const covey_hop *hop = &merge->hops[merge->owners[item]];
    size_t from = (size_t)hop->offsets[merge->orders[item]];
    size_t count = (size_t)hop->offsets[merge->orders[item] + 1] - from;
    if (count)
        memcpy(merge->nodes + at, hop->nodes + from, count * sizeof(int64_t));
    if (count && merge->edge_ids)
        memcpy(merge->edge_ids + at, hop->edge_ids + (from - hop->seed_count),
               count * sizeof(int64_t));
    return count;
}

#endif
