#include "graph/store/holdout/walk.h"

#include "control/control.h"

covey_status cv_walk_use(covey_graph *graph, cv_lists *lists)
{
    CV_TRY(cv_graph_use(graph, &graph->nodes[lists->node_type].arrays[CV_NODE_IDS]));
    CV_TRY(cv_graph_use(graph, &lists->arrays[CV_OFFSETS]));
    return cv_graph_use(graph, &lists->arrays[CV_NEIGHBORS]);
}

covey_status cv_walk_use_times(covey_graph *graph, cv_lists *lists)
{
    CV_TRY(cv_graph_use(graph, &graph->nodes[lists->node_type].arrays[CV_NODE_TIMES]));
    return cv_graph_use(graph, &lists->arrays[CV_EDGE_TIMES]);
}

void cv_walk_release(const covey_graph *graph, const cv_lists *lists)
{
    for (cv_list_array a = CV_NEIGHBORS; a <= CV_EDGE_TIMES; a++)
        for (int part = covey_group_rank(graph->group); part < lists->arrays[a].pieces;
             part += covey_group_workers(graph->group))
            cv_mapping_release(&lists->arrays[a].mappings[part]);
}

covey_status cv_walk_new_marks(const covey_graph *graph, const cv_lists *lists, cv_arena *arena,
                               uint8_t ***marks)
{
    CV_TRY(CV_ARENA_NEW(arena, *marks, (size_t)graph->info.parts));
    for (int part = covey_group_rank(graph->group); part < graph->info.parts;
         part += covey_group_workers(graph->group))
        CV_TRY(CV_ARENA_NEW(arena, (*marks)[part], lists->arrays[CV_NEIGHBORS].sizes[part]));
    return COVEY_OK;
}

cv_walk cv_walk_start(const covey_graph *graph, const cv_lists *lists)
{
    return (cv_walk){.graph = graph,
                     .lists = lists,
                     .part = covey_group_rank(graph->group),
                     .row = SIZE_MAX,
                     .node = SIZE_MAX};
}

bool cv_walk_next_node(cv_walk *walk)
{
    const cv_array *offsets = &walk->lists->arrays[CV_OFFSETS];
    walk->row++;
    while (walk->part < offsets->pieces && walk->row + 1 == offsets->sizes[walk->part]) {
        walk->part += covey_group_workers(walk->graph->group);
        walk->row = 0;
    }
    if (walk->part >= offsets->pieces)
        return false;
    const int64_t *bounds = (const int64_t *)offsets->bases[walk->part] + walk->row;
    walk->at = bounds[0];
    walk->end = bounds[1];
    if (++walk->node % 65536 == 0)
        cv_control_report_progress();
    return true;
}

static covey_status mark_in_rounds(covey_status status, cv_walk walk, const cv_column *column,
                                   cv_mark_fn *mark, const void *context, uint8_t **marks)
{
    covey_group *group = walk.graph->group;
    cv_router router = {0};
    cv_uint64s neighbors = {0};
    cv_pointers rows = {0};
    for (uint32_t more = 1; more;) {
        neighbors.count = 0;
        for (cv_walk ahead = walk;
             status == COVEY_OK && neighbors.count < CV_WALK_ROUND && cv_walk_next_edge(&ahead);)
            status = CV_PUSH(neighbors, cv_walk_neighbor(&ahead));
        CV_THEN(status, CV_RESERVE(rows, neighbors.count));
        cv_want want = {.keys = neighbors.data, .count = neighbors.count, .rows = rows.data};
        status = cv_pull_rows(&router, group, status, column, &want, 1);
        for (size_t i = 0;
             status == COVEY_OK && rows.data && i < want.count && cv_walk_next_edge(&walk); i++)
            marks[walk.part][walk.at] = mark(context, &walk, rows.data[i]);
        cv_control_report_progress();
        more = neighbors.count == CV_WALK_ROUND;
        CV_THEN(status, covey_group_agree(group, &more));
        if (status != COVEY_OK)
            break;
    }
    free(neighbors.data);
    free(rows.data);
    cv_router_free(&router);
    return status;
}

covey_status cv_walk_mark(covey_status status, cv_walk walk, const cv_column *column,
                          cv_mark_fn *mark, const void *context, uint8_t **marks)
{
    if (column)
        return mark_in_rounds(status, walk, column, mark, context, marks);
    while (status == COVEY_OK && cv_walk_next_edge(&walk))
        marks[walk.part][walk.at] = mark(context, &walk, NULL);
    return cv_group_share_failure(walk.graph->group, status);
}
