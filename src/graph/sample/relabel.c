/* Turns merged hops into rows and columns of local ids. */
#include "graph/sample/workspace.h"

#include <inttypes.h>

static covey_status begin_type(covey_workspace *workspace, const covey_relabel_nodes *nodes,
                               bool disjoint, size_t first_subgraph, cv_relabeled_type *type)
{
    if (nodes->id_count < 0 || nodes->id_count > COVEY_MAX_NODES ||
        nodes->seed_count > CV_SAMPLE_MAX - first_subgraph)
        return cv_fail(COVEY_ERR_RANGE,
                       "a relabel takes 0 to %d ids of a type, and at most %d seeds",
                       COVEY_MAX_NODES, CV_SAMPLE_MAX);
    if (disjoint && nodes->count && !nodes->subgraphs)
        return cv_fail(COVEY_ERR_ARGUMENT, "a disjoint relabel needs the sampled nodes' subgraphs");
    CV_TRY(cv_check_below("seeds", nodes->seeds, nodes->seed_count, (uint64_t)nodes->id_count));
    CV_TRY(cv_check_below("sampled", nodes->sampled, nodes->count, (uint64_t)nodes->id_count));
    CV_TRY(CV_RESIZE(type->list.values, nodes->seed_count));
    CV_TRY(CV_RESIZE(type->list.subgraphs, nodes->seed_count));
    for (size_t i = 0; i < nodes->seed_count; i++) {
        type->list.values.data[i] = (uint64_t)nodes->seeds[i];
        type->list.subgraphs.data[i] = (int32_t)(first_subgraph + i);
    }
    type->consumed = 0;
    type->frontier_end = 0;
    workspace->type_count++;
    return cv_numbering_begin(&type->numbering, (size_t)nodes->id_count, 0, disjoint, &type->list);
}

static covey_status begin(covey_workspace *workspace, const covey_relabel_nodes *nodes, int types,
                          bool disjoint)
{
    workspace->type_count = 0;
    if (types < 1 || types > COVEY_MAX_TYPES)
        return cv_fail(COVEY_ERR_ARGUMENT, "a relabel takes 1 to %d node types", COVEY_MAX_TYPES);
    while (workspace->types.count < (size_t)types)
        CV_TRY(CV_PUSH(workspace->types, (cv_relabeled_type){0}));
    size_t seeds = 0;
    for (int type = 0; type < types; seeds += nodes[type++].seed_count)
        CV_TRY(begin_type(workspace, &nodes[type], disjoint, seeds, &workspace->types.data[type]));
    return COVEY_OK;
}

/* A run of local nodes from `first` on, and how many neighbours each has. */
typedef struct expansion {
    size_t first;
    const int64_t *counts;
    size_t count;
} expansion;

/* Numbers the run's neighbours, which are the next of `nodes`, and moves both outputs past them. */
static covey_status add_edges(covey_workspace *workspace, const covey_relabel_nodes *nodes,
                              cv_relabeled_type *type, expansion run, int64_t **owners,
                              int64_t **neighbors)
{
    size_t total = 0;
    for (size_t i = 0; i < run.count; i++) {
        if ((uint64_t)run.counts[i] > nodes->count - type->consumed - total)
            return cv_fail(COVEY_ERR_RANGE,
                           "a count of %" PRId64 " is negative, or takes the counts past the %zu "
                           "sampled nodes",
                           run.counts[i], nodes->count);
        total += (size_t)run.counts[i];
    }
    if (total == 0)
        return COVEY_OK;
    if (type->numbering.disjoint)
        CV_TRY(cv_workspace_take_subgraphs(workspace, nodes->subgraphs + type->consumed, total));
    CV_TRY(CV_RESERVE(workspace->locals, total));
    CV_TRY(cv_numbering_add(&type->numbering, (const uint64_t *)nodes->sampled + type->consumed,
                            workspace->subgraphs.data, total, &type->list, workspace->locals.data));
    type->consumed += total;
    int64_t *owner = *owners;
    for (size_t i = 0; i < run.count; i++)
        for (int64_t k = run.counts[i]; k > 0; k--)
            *owner++ = (int64_t)(run.first + i);
    for (size_t i = 0; i < total; i++)
        (*neighbors)[i] = workspace->locals.data[i];
    *owners = owner;
    *neighbors += total;
    return COVEY_OK;
}

static covey_status check_all_consumed(const covey_workspace *workspace,
                                       const covey_relabel_nodes *nodes)
{
    for (int type = 0; type < workspace->type_count; type++)
        if (workspace->types.data[type].consumed != nodes[type].count)
            return cv_fail(COVEY_ERR_RANGE,
                           "the counts cover %zu of the %zu sampled nodes of type %d",
                           workspace->types.data[type].consumed, nodes[type].count, type);
    return COVEY_OK;
}

covey_status covey_relabel(covey_workspace *workspace, const covey_relabel_nodes *nodes,
                           const int64_t *counts, size_t count_count, bool disjoint, bool csc,
                           int64_t *rows, int64_t *columns)
{
    CV_TRY(begin(workspace, nodes, 1, disjoint));
    cv_relabeled_type *type = workspace->types.data;
    CV_TRY(add_edges(workspace, nodes, type, (expansion){.counts = counts, .count = count_count},
                     csc ? &columns : &rows, csc ? &rows : &columns));
    if (count_count > type->list.values.count)
        return cv_fail(COVEY_ERR_RANGE, "there are %zu counts for %zu nodes", count_count,
                       type->list.values.count);
    return check_all_consumed(workspace, nodes);
}

/* `edges` is a copy, whose pointers move on as the hops are consumed. */
static covey_status add_hop(covey_workspace *workspace, const covey_relabel_nodes *nodes, int hop,
                            bool csc, covey_relabel_edges *edges)
{
    int from = csc ? edges->target : edges->source;
    int to = csc ? edges->source : edges->target;
    if (from < 0 || from >= workspace->type_count || to < 0 || to >= workspace->type_count)
        return cv_fail(COVEY_ERR_RANGE, "an edge type joins the node types %d and %d, of %d",
                       edges->source, edges->target, workspace->type_count);
    const cv_relabeled_type *frontier = &workspace->types.data[from];
    expansion run = {
        .first = frontier->frontier_begin, .counts = edges->counts, .count = edges->hop_sizes[hop]};
    if (run.count > frontier->frontier_end - run.first)
        return cv_fail(COVEY_ERR_RANGE, "hop %d has %zu counts for a frontier of %zu nodes", hop,
                       run.count, frontier->frontier_end - run.first);
    if (run.count == 0)
        return COVEY_OK;
    edges->counts += run.count;
    return add_edges(workspace, &nodes[to], &workspace->types.data[to], run,
                     csc ? &edges->columns : &edges->rows, csc ? &edges->rows : &edges->columns);
}

covey_status covey_relabel_typed(covey_workspace *workspace, const covey_relabel_nodes *nodes,
                                 int node_types, const covey_relabel_edges *edges, int edge_types,
                                 int hops, bool disjoint, bool csc)
{
    covey_relabel_edges cursors[COVEY_MAX_TYPES];
    if (edge_types < 1 || edge_types > COVEY_MAX_TYPES)
        return cv_fail(COVEY_ERR_ARGUMENT, "a relabel takes 1 to %d edge types", COVEY_MAX_TYPES);
    memcpy(cursors, edges, (size_t)edge_types * sizeof *edges);
    CV_TRY(begin(workspace, nodes, node_types, disjoint));
    for (int hop = 0; hop < hops; hop++) {
        for (cv_relabeled_type *type = workspace->types.data;
             type < workspace->types.data + node_types; type++) {
            type->frontier_begin = type->frontier_end;
            type->frontier_end = type->list.values.count;
        }
        for (int type = 0; type < edge_types; type++)
            CV_TRY(add_hop(workspace, nodes, hop, csc, &cursors[type]));
    }
    return check_all_consumed(workspace, nodes);
}

const int64_t *covey_relabeled_nodes(const covey_workspace *workspace, int type, size_t *count)
{
    bool known = type >= 0 && type < workspace->type_count;
    *count = known ? workspace->types.data[type].list.values.count : 0;
    return known ? (const int64_t *)workspace->types.data[type].list.values.data : NULL;
}
