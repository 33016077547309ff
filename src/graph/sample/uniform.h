/* The commonest draws, in a loop of their own: a few neighbours each, uniformly and without
 * replacement, from whole lists. They are the same draws that cv_draw_few makes. */
#ifndef CV_GRAPH_SAMPLE_UNIFORM_H
#define CV_GRAPH_SAMPLE_UNIFORM_H

#include "graph/sample/picks.h"
#include "graph/sample/request.h"

static inline bool cv_uniform_serves(const covey_draw_mode *mode, const cv_hop_request *request)
{
    return !mode->weighted && !mode->time && !mode->replace && request->hidden_count == 0 &&
           request->fanout >= 0 && request->fanout <= CV_FEW_PICKS;
}

/* Appends the draws for up to CV_BLOCK_NODES of the request's nodes, from number `first` on, and
 * prefetches the neighbours. What it notes are the addresses of the neighbours, and of the edge ids
 * if the lists have any. `result` must have room for the whole fan-out of each node. */
void cv_uniform_draw(const cv_list_view *views, int part_bits, const covey_draw_mode *mode,
                     const cv_hop_request *request, size_t first, size_t count,
                     cv_hop_result *result);

#endif
