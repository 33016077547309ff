/* One hop across a group: requests go to the nodes' owners, and their answers are merged.
 *
 * An owner gets one request for each sample and edge type that has nodes there: a header, the
 * nodes, the hidden edges, the times and the subgraphs. It answers each with the number of drawn
 * edges, the count for each node, the neighbours and the edge ids. Each array is padded to 8 bytes.
 */
#include "graph/sample/merge.h"
#include "graph/sample/stages.h"

/* A header is the fields of a cv_hop_request that come before its arrays. */
#define HEADER_BYTES offsetof(cv_hop_request, nodes)
#define HEADER_WORDS (HEADER_BYTES / sizeof(int64_t))

static size_t padded(size_t count, size_t item_bytes)
{
    return (count * item_bytes + 7) / 8 * 8;
}

static const void *take(const char **at, size_t count, size_t item_bytes)
{
    const char *start = *at;
    *at += padded(count, item_bytes);
    return start;
}

/* `list` ends with room for a header and one owner's nodes. Fills in the rest of that request. */
static covey_status finish_request(const covey_draw_mode *mode, const cv_hop_request *whole,
                                   cv_id_list *list)
{
    size_t count = list->places.count;
    size_t end = list->ids.count;
    if (count == 0) {
        list->ids.count -= HEADER_WORDS;
        return COVEY_OK;
    }
    cv_hop_request header = *whole;
    header.count = count;
    memcpy(list->ids.data + end - count - HEADER_WORDS, &header, HEADER_BYTES);
    for (size_t i = 0; i < whole->hidden_count; i++)
        CV_TRY(CV_PUSH(list->ids, (int64_t)whole->hidden[i]));
    const uint32_t *places = list->places.data;
    for (size_t i = 0; mode->time && i < count; i++)
        CV_TRY(CV_PUSH(list->ids, whole->times[places[i]]));
    for (size_t i = 0; mode->disjoint && i < count; i += 2) {
        int32_t pair[2] = {whole->subgraphs[places[i]],
                           i + 1 < count ? whole->subgraphs[places[i + 1]] : 0};
        CV_TRY(CV_PUSH(list->ids, 0));
        memcpy(list->ids.data + list->ids.count - 1, pair, sizeof pair);
    }
    return COVEY_OK;
}

static covey_status write_requests(covey_neighbor_sampler *sampler, cv_edge_set *edges)
{
    const covey_graph *graph = sampler->graph;
    const cv_hop_request *whole = &edges->request;
    cv_router *router = &sampler->router;
    CV_TRY(CV_RESIZE(edges->answers, (size_t)router->workers));
    CV_TRY(CV_RESERVE(edges->owners, whole->count));
    CV_TRY(CV_RESERVE(edges->orders, whole->count));
    for (int owner = 0; owner < router->workers; owner++) {
        size_t header_end = router->requests[owner].ids.count + HEADER_WORDS;
        CV_TRY(CV_RESIZE(router->requests[owner].ids, header_end));
        router->requests[owner].places.count = 0;
    }
    for (size_t i = 0; i < whole->count; i++) {
        int owner = graph->owners[cv_place_part(whole->nodes[i], graph->part_bits)];
        edges->owners.data[i] = owner;
        edges->orders.data[i] = (int64_t)router->requests[owner].places.count;
        CV_TRY(cv_router_add(router, owner, (int64_t)whole->nodes[i], i));
    }
    for (int owner = 0; owner < router->workers; owner++) {
        edges->answers.data[owner] = (cv_hop_answer){.asked = router->requests[owner].places.count};
        CV_TRY(finish_request(&sampler->mode, whole, &router->requests[owner]));
    }
    return COVEY_OK;
}

static covey_status list_jobs(covey_neighbor_sampler *sampler, int peer)
{
    const covey_draw_mode *mode = &sampler->mode;
    const char *at = (const char *)cv_router_asked(&sampler->router, peer);
    const char *end = at + sampler->router.receive_counts[peer] * sizeof(int64_t);
    while (at < end) {
        if (sampler->job_count == sampler->jobs.count)
            CV_TRY(CV_PUSH(sampler->jobs, (cv_hop_job){0}));
        cv_hop_job *job = &sampler->jobs.data[sampler->job_count++];
        cv_hop_request *request = &job->request;
        job->peer = peer;
        memcpy(request, take(&at, HEADER_WORDS, 8), HEADER_BYTES);
        request->nodes = take(&at, request->count, 8);
        request->hidden = take(&at, request->hidden_count, 8);
        request->times = take(&at, mode->time ? request->count : 0, 8);
        request->subgraphs = take(&at, mode->disjoint ? request->count : 0, 4);
    }
    return COVEY_OK;
}

static covey_status serve(void *context, size_t task, int thread)
{
    covey_neighbor_sampler *sampler = context;
    const covey_graph *graph = sampler->graph;
    cv_hop_job *job = &sampler->jobs.data[task];
    return cv_hop_sample(sampler->views + job->request.edge_type * graph->info.parts,
                         graph->part_bits, &sampler->mode, &job->request,
                         &sampler->spaces[thread].hop, &job->result);
}

static covey_status append_padded(cv_bytes *message, const void *items, size_t count,
                                  size_t item_bytes)
{
    static const char zeros[8];
    CV_TRY(cv_bytes_append(message, items, count * item_bytes));
    return cv_bytes_append(message, zeros, padded(count, item_bytes) - count * item_bytes);
}

/* The worker's own jobs come first in the list, and their results are read where they lie. */
static covey_status serve_all(covey_neighbor_sampler *sampler)
{
    cv_router *router = &sampler->router;
    sampler->job_count = 0;
    for (int i = 0; i < router->workers; i++)
        CV_TRY(list_jobs(sampler, (router->rank + i) % router->workers));
    CV_TRY(cv_pool_run(cv_group_pool(router->group), sampler->job_count, serve, sampler));
    for (size_t i = 0; i < sampler->job_count; i++) {
        const cv_hop_job *job = &sampler->jobs.data[i];
        const cv_hop_result *result = &job->result;
        cv_bytes *message = &router->answers_out[job->peer];
        if (job->peer == router->rank)
            continue;
        CV_TRY(append_padded(message, &result->neighbors.count, 1, 8));
        CV_TRY(append_padded(message, result->counts.data, result->counts.count, 4));
        CV_TRY(append_padded(message, result->neighbors.data, result->neighbors.count, 8));
        CV_TRY(append_padded(message, result->edge_ids.data, result->edge_ids.count, 8));
    }
    return COVEY_OK;
}

static void read_answers(covey_neighbor_sampler *sampler, int peer)
{
    const cv_hop_job *own = sampler->jobs.data;
    const char *at = sampler->router.answers_in[peer].data;
    for (size_t s = 0; s < sampler->sample_count; s++) {
        for (int type = 0; type < sampler->graph->info.edge_type_count; type++) {
            cv_hop_answer *answer = &sampler->samples.data[s]->edges[type].answers.data[peer];
            if (answer->asked && peer == sampler->router.rank) {
                const cv_hop_result *result = &own++->result;
                answer->counts = result->counts.data;
                answer->neighbors = (const int64_t *)result->neighbors.data;
                answer->edge_ids = result->edge_ids.data;
            } else if (answer->asked) {
                size_t total = *(const uint64_t *)take(&at, 1, 8);
                answer->counts = take(&at, answer->asked, 4);
                answer->neighbors = take(&at, total, 8);
                answer->edge_ids = take(&at, sampler->mode.edge_ids ? total : 0, 8);
            }
        }
    }
}

covey_status cv_hop_exchange(covey_neighbor_sampler *sampler, covey_status status)
{
    cv_router *router = &sampler->router;
    status = cv_router_begin(router, sampler->graph->group, status);
    for (size_t s = 0; s < sampler->sample_count; s++)
        for (int type = 0; type < sampler->graph->info.edge_type_count; type++)
            CV_THEN(status, write_requests(sampler, &sampler->samples.data[s]->edges[type]));
    CV_TRY(cv_router_send(router, status, 0));
    CV_TRY(cv_router_answer(router, serve_all(sampler)));
    for (int peer = 0; peer < router->workers; peer++)
        read_answers(sampler, peer);
    return COVEY_OK;
}

covey_status cv_hop_merge(const covey_neighbor_sampler *sampler, const cv_edge_set *edges,
                          cv_thread_space *space)
{
    cv_hop_result *merged = &space->drawn;
    size_t count = edges->request.count;
    size_t total = 0;
    CV_TRY(CV_RESERVE(space->hops, edges->answers.count));
    CV_TRY(CV_RESERVE(space->offsets, count + edges->answers.count));
    int64_t *offsets = space->offsets.data;
    for (size_t owner = 0; owner < edges->answers.count; owner++) {
        const cv_hop_answer *answer = &edges->answers.data[owner];
        space->hops.data[owner] = (covey_hop){
            .nodes = answer->neighbors, .offsets = offsets, .edge_ids = answer->edge_ids};
        offsets[0] = 0;
        for (size_t i = 0; i < answer->asked; i++)
            offsets[i + 1] = offsets[i] + answer->counts[i];
        total += (size_t)offsets[answer->asked];
        offsets += answer->asked + 1;
    }
    CV_TRY(CV_RESIZE(merged->counts, count));
    CV_TRY(CV_RESIZE(merged->neighbors, total));
    CV_TRY(CV_RESIZE(merged->edge_ids, sampler->mode.edge_ids ? total : 0));
    cv_merge merge = {.hops = space->hops.data,
                      .owners = edges->owners.data,
                      .orders = edges->orders.data,
                      .nodes = (int64_t *)merged->neighbors.data,
                      .edge_ids = sampler->mode.edge_ids ? merged->edge_ids.data : NULL};
    for (size_t i = 0, at = 0; i < count; at += merged->counts.data[i++])
        merged->counts.data[i] = (uint32_t)cv_merge_item(&merge, i, at);
    return COVEY_OK;
}
