/* One hop of a lone sample on all of a worker's threads. A node's draws depend on no other node's,
 * so the frontier is cut into runs, and their results are joined in order. */
#include "graph/sample/stages.h"

/* A shorter run is done sooner than a thread wakes. */
#define LEAST_RUN_NODES 1024
#define RUNS_PER_THREAD 4

typedef struct spreading {
    covey_neighbor_sampler *sampler;
    const cv_list_view *views;
    cv_hop_result *whole;
} spreading;

static covey_status draw_run(void *context, size_t run, int thread)
{
    const spreading *self = context;
    covey_neighbor_sampler *sampler = self->sampler;
    cv_hop_job *job = &sampler->jobs.data[run];
    return cv_hop_sample(self->views, sampler->graph->part_bits, &sampler->mode, &job->request,
                         &sampler->spaces[thread].hop, &job->result);
}

static covey_status join_run(void *context, size_t run, int thread)
{
    (void)thread;
    const spreading *self = context;
    const cv_hop_job *jobs = self->sampler->jobs.data;
    const cv_hop_result *part = &jobs[run].result;
    size_t nodes = 0;
    size_t edges = 0;
    for (size_t before = 0; before < run; before++) {
        nodes += jobs[before].result.counts.count;
        edges += jobs[before].result.neighbors.count;
    }
    cv_hop_result *whole = self->whole;
    memcpy(whole->counts.data + nodes, part->counts.data, part->counts.count * sizeof(uint32_t));
    memcpy(whole->neighbors.data + edges, part->neighbors.data,
           part->neighbors.count * sizeof(uint64_t));
    if (part->edge_ids.count)
        memcpy(whole->edge_ids.data + edges, part->edge_ids.data,
               part->edge_ids.count * sizeof(int64_t));
    return COVEY_OK;
}

static cv_hop_request run_of(const cv_hop_request *whole, size_t begin, size_t end)
{
    cv_hop_request run = *whole;
    run.count = end - begin;
    run.nodes += begin;
    run.subgraphs = whole->subgraphs ? whole->subgraphs + begin : NULL;
    run.times = whole->times ? whole->times + begin : NULL;
    return run;
}

covey_status cv_hop_spread(covey_neighbor_sampler *sampler, const cv_hop_request *request,
                           cv_thread_space *space)
{
    const covey_graph *graph = sampler->graph;
    const cv_list_view *views = sampler->views + request->edge_type * graph->info.parts;
    size_t threads = (size_t)cv_group_threads(graph->group);
    size_t runs = CV_MIN(request->count / LEAST_RUN_NODES, RUNS_PER_THREAD * threads);
    cv_hop_result *whole = &space->drawn;
    if (sampler->sample_count > 1 || threads == 1 || runs < 2)
        return cv_hop_sample(views, graph->part_bits, &sampler->mode, request, &space->hop, whole);

    while (sampler->jobs.count < runs)
        CV_TRY(CV_PUSH(sampler->jobs, (cv_hop_job){0}));
    for (size_t run = 0; run < runs; run++)
        sampler->jobs.data[run].request =
            run_of(request, request->count * run / runs, request->count * (run + 1) / runs);
    spreading self = {.sampler = sampler, .views = views, .whole = whole};
    CV_TRY(cv_pool_run(cv_group_pool(graph->group), runs, draw_run, &self));

    size_t edges = 0;
    for (size_t run = 0; run < runs; run++)
        edges += sampler->jobs.data[run].result.neighbors.count;
    whole->counts.count = whole->neighbors.count = 0;
    CV_TRY(CV_RESIZE(whole->counts, request->count));
    CV_TRY(cv_hop_result_reserve(whole, sampler->mode.edge_ids, edges));
    whole->neighbors.count = edges;
    whole->edge_ids.count = sampler->mode.edge_ids ? edges : 0;
    return cv_pool_run(cv_group_pool(graph->group), runs, join_run, &self);
}
