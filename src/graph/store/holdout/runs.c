#include "graph/store/holdout/runs.h"

#include "control/control.h"

typedef struct split_link {
    cv_link link;
    uint32_t split;
} split_link;

/* This worker's range of edge ids. An id that gets no edge stays in no split. */
typedef struct slots {
    covey_row_partition partition;
    size_t count;
    cv_link *links;
    uint8_t *splits;
} slots;

static size_t take_round(const cv_splitter *splitter, cv_walk *edge, int64_t *ids,
                         split_link *links)
{
    size_t count = 0;
    while (count < CV_WALK_ROUND && cv_walk_next_edge(edge)) {
        covey_split split = cv_run_of_edge(splitter, edge);
        if (split == COVEY_SPLIT_NONE)
            continue;
        ids[count] = cv_walk_edge_id(edge);
        links[count++] = (split_link){
            .link = {.source = cv_walk_neighbor_id(edge), .target = cv_walk_node_id(edge)},
            .split = split};
    }
    return count;
}

/* Sends every edge to the worker whose range of edge ids has it. */
static covey_status gather_edges(const cv_splitter *splitter, covey_exchanger *exchanger,
                                 covey_status status, const slots *own)
{
    covey_graph *graph = splitter->graph;
    cv_lists *lists = splitter->edges.lists[0];
    int64_t first_id = own->partition.bounds[covey_group_rank(graph->group)];
    int64_t *ids = NULL;
    split_link *links = NULL;
    CV_THEN(status, cv_graph_use(graph, &lists->arrays[CV_EDGE_IDS]));
    CV_THEN(status, CV_NEW(ids, CV_WALK_ROUND));
    CV_THEN(status, CV_NEW(links, CV_WALK_ROUND));
    status = cv_group_share_failure(graph->group, status);
    cv_walk edge = cv_walk_start(graph, lists);
    for (uint32_t more = 1; status == COVEY_OK && links && more;) {
        size_t count = take_round(splitter, &edge, ids, links);
        covey_pushed pushed = {0};
        status = covey_push(exchanger, &own->partition, cv_ids_of(ids, count), links, sizeof *links,
                            &pushed);
        for (size_t i = 0; i < pushed.count; i++) {
            const split_link *arrived = (const split_link *)pushed.rows + i;
            own->links[pushed.ids[i] - first_id] = arrived->link;
            own->splits[pushed.ids[i] - first_id] = (uint8_t)arrived->split;
        }
        cv_control_report_progress();
        more = count == CV_WALK_ROUND;
        CV_THEN(status, covey_group_agree(graph->group, &more));
    }
    free(ids);
    free(links);
    cv_walk_release(graph, lists);
    return status;
}

/* The slots are in the training run's vector, whose own edges overwrite only slots already read. */
static covey_status sort_into_runs(const slots *own, cv_edge_run *runs)
{
    for (size_t i = 0; i < own->count; i++)
        if (own->splits[i] != COVEY_SPLIT_NONE)
            CV_TRY(CV_PUSH(runs[own->splits[i]].edges, own->links[i]));
    return COVEY_OK;
}

static covey_status find_bounds(covey_group *group, cv_edge_run *run)
{
    int64_t *bounds = run->bounds.data;
    int64_t count = (int64_t)run->edges.count;
    CV_TRY(covey_group_allgather(group, &count, sizeof count, bounds + 1));
    bounds[0] = 0;
    for (int w = 0; w < covey_group_workers(group); w++)
        bounds[w + 1] += bounds[w];
    return COVEY_OK;
}

covey_status cv_runs_fill(const cv_splitter *splitter, covey_exchanger *exchanger,
                          cv_edge_run *runs)
{
    covey_group *group = splitter->graph->group;
    size_t workers = (size_t)covey_group_workers(group);
    for (int split = COVEY_SPLIT_NONE; split <= COVEY_SPLIT_TEST; split++) {
        runs[split].edges.count = 0;
        CV_TRY(CV_RESIZE(runs[split].bounds, workers + 1));
    }
    int64_t *by_id = runs[COVEY_SPLIT_NONE].bounds.data;
    for (size_t w = 0; w <= workers; w++)
        by_id[w] = (int64_t)cv_share_start((uint64_t)splitter->edges.ids, w, workers);
    slots own = {.partition = cv_partition_by_range(by_id, covey_group_workers(group))};
    own.count = (size_t)covey_row_partition_size(&own.partition, covey_group_rank(group));
    covey_status status = CV_RESERVE(runs[COVEY_SPLIT_TRAIN].edges, own.count);
    own.links = runs[COVEY_SPLIT_TRAIN].edges.data;
    CV_THEN(status, CV_NEW(own.splits, own.count));
    status = gather_edges(splitter, exchanger, status, &own);
    CV_THEN(status, cv_group_share_failure(group, sort_into_runs(&own, runs)));
    free(own.splits);
    for (int split = COVEY_SPLIT_TRAIN; split <= COVEY_SPLIT_TEST; split++)
        CV_THEN(status, find_bounds(group, &runs[split]));
    return status;
}
