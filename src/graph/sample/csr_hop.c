/* One hop over a caller's arrays, of which only what the hop touches is checked. */
#include "graph/sample/workspace.h"
#include "graph/store/format.h"

#include <inttypes.h>
#include <math.h>

#define LOOK_AHEAD 32

static covey_status check_call(const covey_csr *graph, const covey_draw_mode *mode,
                               const covey_frontier *frontier)
{
    if (graph->nodes > COVEY_MAX_NODES || !graph->offsets || (graph->edges && !graph->neighbors))
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "a hop needs offsets and neighbours, for at most %d nodes", COVEY_MAX_NODES);
    if (mode->weighted && !graph->weights)
        return cv_fail(COVEY_ERR_ARGUMENT, "weighted sampling needs weights");
    if (mode->time && frontier->count && !frontier->times)
        return cv_fail(COVEY_ERR_ARGUMENT, "temporal sampling needs the seeds' times");
    if (frontier->count > CV_SAMPLE_MAX)
        return cv_fail(COVEY_ERR_RANGE, "a frontier has at most %d items", CV_SAMPLE_MAX);
    return cv_check_below("ids", frontier->ids, frontier->count, graph->nodes);
}

static covey_status check_list(const covey_csr *graph, const covey_draw_mode *mode, int64_t node)
{
    int64_t begin = graph->offsets[node];
    int64_t end = graph->offsets[node + 1];
    if (begin < 0 || end < begin || (uint64_t)end > graph->edges)
        return cv_fail(COVEY_ERR_RANGE,
                       "node %" PRId64 " has the offsets %" PRId64 " to %" PRId64
                       ", among %zu edges",
                       node, begin, end, graph->edges);
    for (int64_t e = begin; mode->weighted && e < end; e++)
        if (!(graph->weights[e] >= 0 && isfinite(graph->weights[e])))
            return cv_fail(COVEY_ERR_RANGE, "weights[%" PRId64 "] is negative or not finite", e);
    for (int64_t e = begin; mode->time && graph->node_times && e < end; e++)
        if ((uint64_t)graph->neighbors[e] >= graph->node_time_count)
            return cv_fail(COVEY_ERR_RANGE,
                           "neighbors[%" PRId64 "] is %" PRId64 ", which has no node time", e,
                           graph->neighbors[e]);
    return COVEY_OK;
}

static covey_status check_none_is_late(const covey_csr *graph, const covey_draw_mode *mode,
                                       const covey_frontier *frontier, const cv_hop_result *drawn)
{
    for (size_t i = 0, at = 0; i < frontier->count; i++) {
        for (size_t end = at + drawn->counts.data[i]; at < end; at++) {
            int64_t time = graph->edge_times[drawn->edge_ids.data[at]];
            if (time > frontier->times[i] || (mode->strictly_before && time == frontier->times[i]))
                return cv_fail(COVEY_ERR_ARGUMENT,
                               "the edges of node %" PRId64 " are not sorted by time",
                               frontier->ids[i]);
        }
    }
    return COVEY_OK;
}

static covey_status draw(covey_workspace *workspace, const covey_csr *graph, covey_draw_mode mode,
                         int64_t fanout, uint64_t key, const covey_frontier *frontier)
{
    size_t count = frontier->count;
    CV_TRY(CV_RESERVE(workspace->handles, count));
    for (size_t i = 0; i < count; i++) {
        __builtin_prefetch(&graph->offsets[frontier->ids[CV_MIN(i + LOOK_AHEAD, count - 1)]]);
        CV_TRY(check_list(graph, &mode, frontier->ids[i]));
        workspace->handles.data[i] =
            cv_handle((uint32_t)frontier->ids[i], (uint32_t)frontier->ids[i]);
    }
    if (mode.disjoint)
        CV_TRY(cv_workspace_take_subgraphs(workspace, frontier->subgraphs, count));
    cv_list_view view = {.offsets = graph->offsets,
                         .neighbors = (const uint64_t *)graph->neighbors,
                         .times = graph->edge_times,
                         .node_times = graph->node_times,
                         .weights = graph->weights,
                         .sorted = mode.time && graph->sorted_by_time && graph->edge_times &&
                                   !graph->node_times};
    cv_hop_request request = {.key = cv_mix(key),
                              .fanout = fanout,
                              .count = count,
                              .nodes = workspace->handles.data,
                              .subgraphs = workspace->subgraphs.data,
                              .times = frontier->times};
    mode.edge_ids |= view.sorted;
    CV_TRY(cv_hop_sample(&view, 0, &mode, &request, &workspace->space, &workspace->drawn));
    return view.sorted ? check_none_is_late(graph, &mode, frontier, &workspace->drawn) : COVEY_OK;
}

covey_status covey_sample_hop(covey_workspace *workspace, const covey_csr *given,
                              const covey_draw_mode *given_mode, int64_t fanout, uint64_t key,
                              const covey_frontier *frontier, covey_hop *hop)
{
    covey_csr graph = {0};
    covey_draw_mode mode = *given_mode;
    CV_TRY(cv_options_read(given, sizeof graph, &graph));
    CV_TRY(cv_draw_mode_settle(&mode));
    CV_TRY(check_call(&graph, &mode, frontier));
    CV_TRY(draw(workspace, &graph, mode, fanout, key, frontier));

    /* The frontier may lie in the last result, so its ids are now read from the handles. */
    const cv_hop_result *drawn = &workspace->drawn;
    size_t seeds = frontier->count;
    CV_TRY(CV_RESERVE(workspace->hop_nodes, seeds + drawn->neighbors.count));
    CV_TRY(CV_RESERVE(workspace->hop_offsets, seeds + 1));
    int64_t *nodes = workspace->hop_nodes.data;
    int64_t *offsets = workspace->hop_offsets.data;
    offsets[0] = (int64_t)seeds;
    for (size_t i = 0; i < seeds; i++) {
        nodes[i] = cv_handle_id(workspace->handles.data[i]);
        offsets[i + 1] = offsets[i] + drawn->counts.data[i];
    }
    memcpy(nodes + seeds, drawn->neighbors.data, drawn->neighbors.count * sizeof *nodes);
    *hop = (covey_hop){.seed_count = seeds,
                       .node_count = seeds + drawn->neighbors.count,
                       .nodes = nodes,
                       .offsets = offsets,
                       .edge_ids = mode.edge_ids ? drawn->edge_ids.data : NULL};
    return COVEY_OK;
}
