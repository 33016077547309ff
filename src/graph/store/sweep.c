/* Message passing over all edges, a bounded round at a time. */
#include "graph/store/open.h"

#include "control/control.h"

/* A round ends at the first node that takes it past any limit. */
#define ROUND_NODES ((size_t)1 << 15)
#define ROUND_EDGES ((size_t)1 << 18)
#define ROUND_BYTES ((size_t)32 << 20)
#define TASK_NODES 128
#define FLAG_MORE 1u

typedef struct sweep {
    covey_graph *graph;
    cv_lists *lists;
    const bool *wanted;
    bool cuts_lists;
    cv_sweep_fn *visit;
    void *context;

    int part; /* where the next round begins */
    size_t row;
    size_t node;
    size_t edge;

    CV_VECTOR(cv_swept) visits;
    cv_uint64s neighbors;
    cv_pointers rows;
    cv_router router;
} sweep;

static covey_status plan_round(sweep *job, size_t edge_limit)
{
    const cv_array *arrays = job->lists->arrays;
    const cv_array *ids = &job->graph->nodes[job->lists->node_type].arrays[CV_NODE_IDS];
    job->visits.count = 0;
    job->neighbors.count = 0;
    while (job->part < job->graph->info.parts && job->visits.count < ROUND_NODES &&
           job->neighbors.count < edge_limit) {
        if (job->row + 1 == arrays[CV_OFFSETS].sizes[job->part]) {
            job->part += covey_group_workers(job->graph->group);
            job->row = 0;
            continue;
        }
        const uint64_t *offsets = (const uint64_t *)arrays[CV_OFFSETS].bases[job->part] + job->row;
        cv_swept next = {.node = job->node,
                         .id = ((const uint32_t *)ids->bases[job->part])[job->row],
                         .degree = offsets[1] - offsets[0],
                         .first = job->edge};
        bool is_wanted = !job->wanted || job->wanted[next.node];
        next.count = next.degree - next.first;
        if (job->cuts_lists && is_wanted)
            next.count = CV_MIN(next.count, edge_limit / 2 + 1);
        job->edge = next.first + next.count < next.degree ? next.first + next.count : 0;
        job->row += job->edge == 0;
        job->node += job->edge == 0;
        if (!is_wanted)
            continue;
        size_t at = job->neighbors.count;
        next.neighbors =
            (const uint64_t *)arrays[CV_NEIGHBORS].bases[job->part] + offsets[0] + next.first;
        CV_TRY(CV_PUSH(job->visits, next));
        CV_TRY(CV_RESIZE(job->neighbors, at + next.count));
        memcpy(job->neighbors.data + at, next.neighbors, next.count * sizeof(uint64_t));
        if (next.count < next.degree)
            break;
    }
    CV_TRY(CV_RESIZE(job->rows, job->neighbors.count));
    for (size_t i = 0, at = 0; i < job->visits.count; at += job->visits.data[i++].count)
        job->visits.data[i].rows = job->rows.data + at;
    return COVEY_OK;
}

static covey_status visit_nodes(void *context, size_t task, int thread)
{
    const sweep *job = context;
    for (size_t i = task * TASK_NODES; i < CV_MIN((task + 1) * TASK_NODES, job->visits.count);
         i++) {
        job->visits.data[i].thread = thread;
        job->visit(job->context, &job->visits.data[i]);
    }
    return COVEY_OK;
}

static covey_status run_rounds(sweep *job, const cv_column *column)
{
    covey_group *group = job->graph->group;
    size_t edge_limit = CV_MIN(ROUND_EDGES, ROUND_BYTES / column->row_bytes + 1);
    for (uint32_t flags = FLAG_MORE; flags & FLAG_MORE;) {
        covey_status status = plan_round(job, edge_limit);
        cv_want want = {
            .keys = job->neighbors.data, .count = job->neighbors.count, .rows = job->rows.data};
        CV_TRY(cv_pull_rows(&job->router, group, status, column, &want, 1));
        CV_TRY(cv_pool_run(cv_group_pool(group), (job->visits.count + TASK_NODES - 1) / TASK_NODES,
                           visit_nodes, job));
        cv_control_report_progress();
        flags = job->part < job->graph->info.parts ? FLAG_MORE : 0;
        CV_TRY(covey_group_agree(group, &flags));
    }
    return COVEY_OK;
}

static covey_status run(sweep job, int edge_type, const void *rows, size_t row_bytes)
{
    covey_graph *graph = job.graph;
    CV_TRY(cv_graph_check_edge_type(graph, edge_type));
    if (!rows || row_bytes == 0)
        return cv_fail(COVEY_ERR_ARGUMENT, "a sweep needs rows of at least one byte");
    job.lists = graph->edges[edge_type].lists[0];
    job.part = covey_group_rank(graph->group);
    covey_status status = cv_graph_use(graph, &job.lists->arrays[CV_OFFSETS]);
    CV_THEN(status, cv_graph_use(graph, &job.lists->arrays[CV_NEIGHBORS]));
    CV_THEN(status, cv_graph_use(graph, &graph->nodes[job.lists->node_type].arrays[CV_NODE_IDS]));
    CV_TRY(cv_group_share_failure(graph->group, status));
    const char *bases[COVEY_MAX_PARTS] = {0};
    cv_column column = cv_graph_own_column(graph, job.lists->neighbor_type, rows, row_bytes, bases);
    status = run_rounds(&job, &column);
    free(job.visits.data);
    free(job.neighbors.data);
    free(job.rows.data);
    cv_router_free(&job.router);
    return status;
}

covey_status cv_graph_sweep_pieces(covey_graph *graph, int edge_type, const void *rows,
                                   size_t row_bytes, const bool *wanted, cv_sweep_fn *visit,
                                   void *context)
{
    sweep job = {
        .graph = graph, .wanted = wanted, .cuts_lists = true, .visit = visit, .context = context};
    return run(job, edge_type, rows, row_bytes);
}

typedef struct visitor {
    covey_visit_fn *visit;
    void *context;
} visitor;

static void visit_whole(void *context, const cv_swept *edges)
{
    const visitor *caller = context;
    caller->visit(caller->context, edges->node, edges->rows, edges->degree);
}

covey_status covey_graph_sweep(covey_graph *graph, int edge_type, const void *rows,
                               size_t row_bytes, const bool *wanted, covey_visit_fn *visit,
                               void *context)
{
    visitor caller = {.visit = visit, .context = context};
    sweep job = {.graph = graph, .wanted = wanted, .visit = visit_whole, .context = &caller};
    return run(job, edge_type, rows, row_bytes);
}
