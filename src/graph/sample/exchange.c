/* One hop across a group: requests go to the nodes' owners, and the replies are merged.
 *
 * A message is a run of segments, one per sample and edge type that has nodes at that owner. Each
 * array in a segment is padded to 8 bytes, and replies come in the order of the requests. */
#include "graph/sample/sampler.h"

typedef struct segment_header {
    uint64_t key;
    int64_t edge_type;
    int64_t fanout;
    uint64_t count;
    uint64_t hidden_count;
} segment_header;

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

static size_t segment_bytes(const covey_draw_mode *mode, size_t count, size_t hidden_count)
{
    return sizeof(segment_header) + 8 * (count + hidden_count) + (mode->time ? 8 * count : 0) +
           (mode->disjoint ? padded(count, 4) : 0);
}

static cv_hop_request read_segment(const covey_draw_mode *mode, const char **at)
{
    const segment_header *header = take(at, 1, sizeof *header);
    cv_hop_request request = {header->key,
                              header->edge_type,
                              header->fanout,
                              header->count,
                              header->hidden_count,
                              NULL,
                              NULL,
                              NULL,
                              NULL};
    request.nodes = take(at, request.count, 8);
    request.hidden = take(at, request.hidden_count, 8);
    request.times = take(at, mode->time ? request.count : 0, 8);
    request.subgraphs = take(at, mode->disjoint ? request.count : 0, 4);
    return request;
}

static int owner_of(const covey_graph *graph, uint64_t node)
{
    return graph->owners[cv_place_part(node, graph->part_bits)];
}

/* Appends a segment for each owner. Until the replies are in, a reply's `total` holds the number of
 * nodes that its worker was asked about. */
static covey_status write_requests(covey_neighbor_sampler *sampler, cv_edge_set *edges)
{
    const covey_graph *graph = sampler->graph;
    const covey_draw_mode *mode = &sampler->mode;
    const cv_hop_request *whole = &edges->request;
    size_t workers = (size_t)covey_group_workers(graph->group);
    CV_TRY(CV_RESIZE(edges->replies, workers));
    CV_TRY(CV_RESERVE(sampler->shares, workers));
    cv_hop_reply *replies = edges->replies.data;
    cv_hop_request *shares = sampler->shares.data;
    memset(replies, 0, workers * sizeof *replies);
    for (size_t i = 0; i < whole->count; i++)
        replies[owner_of(graph, whole->nodes[i])].total++;
    for (size_t w = 0; w < workers; w++) {
        if (!replies[w].total)
            continue;
        cv_bytes *message = &sampler->mail.requests_out[w];
        size_t start = message->count;
        size_t bytes = segment_bytes(mode, replies[w].total, whole->hidden_count);
        CV_TRY(CV_RESIZE(*message, start + bytes));
        segment_header header = {whole->key, whole->edge_type, whole->fanout, replies[w].total,
                                 whole->hidden_count};
        memset(message->data + start + bytes - 8, 0, 8);
        memcpy(message->data + start, &header, sizeof header);
        const char *at = message->data + start;
        shares[w] = read_segment(mode, &at);
        shares[w].count = 0;
        if (whole->hidden_count)
            memcpy((uint64_t *)shares[w].hidden, whole->hidden, 8 * whole->hidden_count);
    }
    for (size_t i = 0; i < whole->count; i++) {
        cv_hop_request *share = &shares[owner_of(graph, whole->nodes[i])];
        size_t at = share->count++;
        ((uint64_t *)share->nodes)[at] = whole->nodes[i];
        if (mode->time)
            ((int64_t *)share->times)[at] = whole->times[i];
        if (mode->disjoint)
            ((int32_t *)share->subgraphs)[at] = whole->subgraphs[i];
    }
    return COVEY_OK;
}

static covey_status list_jobs(covey_neighbor_sampler *sampler, int peer, const cv_bytes *message)
{
    for (size_t used = 0; used < message->count;) {
        if (sampler->job_count == sampler->jobs.count)
            CV_TRY(CV_PUSH(sampler->jobs, (cv_hop_job){0}));
        cv_hop_job *job = &sampler->jobs.data[sampler->job_count++];
        const char *at = message->data + used;
        job->peer = peer;
        job->request = read_segment(&sampler->mode, &at);
        used = (size_t)(at - message->data);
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

static covey_status serve_all(covey_neighbor_sampler *sampler)
{
    const covey_group *group = sampler->graph->group;
    cv_mail *mail = &sampler->mail;
    sampler->job_count = 0;
    CV_TRY(
        list_jobs(sampler, covey_group_rank(group), &mail->requests_out[covey_group_rank(group)]));
    for (int peer = 0; peer < covey_group_workers(group); peer++)
        CV_TRY(list_jobs(sampler, peer, &mail->requests_in[peer]));
    CV_TRY(cv_pool_run(cv_group_pool(group), sampler->job_count, serve, sampler));
    for (size_t i = 0; i < sampler->job_count; i++) {
        const cv_hop_job *job = &sampler->jobs.data[i];
        const cv_hop_result *result = &job->result;
        cv_bytes *message = &mail->replies_out[job->peer];
        if (job->peer == covey_group_rank(group))
            continue;
        CV_TRY(append_padded(message, &result->neighbors.count, 1, 8));
        CV_TRY(append_padded(message, result->counts.data, result->counts.count, 4));
        CV_TRY(append_padded(message, result->neighbors.data, result->neighbors.count, 8));
        CV_TRY(append_padded(message, result->edge_ids.data, result->edge_ids.count, 8));
    }
    return COVEY_OK;
}

/* The worker's own jobs come first in the list, and are used where they lie. */
static void read_replies(covey_neighbor_sampler *sampler, int peer)
{
    const covey_graph *graph = sampler->graph;
    const cv_hop_job *own = sampler->jobs.data;
    const char *at = sampler->mail.replies_in[peer].data;
    for (size_t s = 0; s < sampler->sample_count; s++) {
        for (int type = 0; type < graph->info.edge_type_count; type++) {
            cv_hop_reply *reply = &sampler->samples.data[s]->edges[type].replies.data[peer];
            size_t asked = reply->total;
            if (asked && peer == covey_group_rank(graph->group)) {
                const cv_hop_result *result = &own++->result;
                *reply = (cv_hop_reply){result->counts.data, result->neighbors.data,
                                        result->edge_ids.data, result->neighbors.count};
            } else if (asked) {
                reply->total = *(const uint64_t *)take(&at, 1, 8);
                reply->counts = take(&at, asked, 4);
                reply->neighbors = take(&at, reply->total, 8);
                reply->edge_ids = take(&at, sampler->mode.edge_ids ? reply->total : 0, 8);
            }
        }
    }
}

covey_status cv_hop_exchange(covey_neighbor_sampler *sampler, covey_status status)
{
    covey_group *group = sampler->graph->group;
    cv_mail *mail = &sampler->mail;
    CV_THEN(status, cv_mail_reset(mail, covey_group_workers(group)));
    for (size_t s = 0; s < sampler->sample_count; s++)
        for (int type = 0; type < sampler->graph->info.edge_type_count; type++)
            CV_THEN(status, write_requests(sampler, &sampler->samples.data[s]->edges[type]));
    CV_TRY(cv_group_exchange(group, status, mail->requests_out, mail->requests_in));
    CV_TRY(cv_group_exchange(group, serve_all(sampler), mail->replies_out, mail->replies_in));
    for (int peer = 0; peer < covey_group_workers(group); peer++)
        read_replies(sampler, peer);
    return COVEY_OK;
}

covey_status cv_hop_merge(const covey_neighbor_sampler *sampler, cv_edge_set *edges,
                          cv_hop_result *merged)
{
    const cv_hop_request *request = &edges->request;
    bool edge_ids = sampler->mode.edge_ids;
    size_t total = 0;
    for (size_t w = 0; w < edges->replies.count; w++)
        total += edges->replies.data[w].total;
    CV_TRY(CV_RESIZE(merged->counts, request->count));
    CV_TRY(CV_RESIZE(merged->neighbors, total));
    CV_TRY(CV_RESIZE(merged->edge_ids, edge_ids ? total : 0));
    for (size_t i = 0, at = 0; i < request->count; i++) {
        cv_hop_reply *reply = &edges->replies.data[owner_of(sampler->graph, request->nodes[i])];
        size_t count = *reply->counts++;
        merged->counts.data[i] = (uint32_t)count;
        memcpy(merged->neighbors.data + at, reply->neighbors, 8 * count);
        reply->neighbors += count;
        if (edge_ids) {
            memcpy(merged->edge_ids.data + at, reply->edge_ids, 8 * count);
            reply->edge_ids += count;
        }
        at += count;
    }
    return COVEY_OK;
}
