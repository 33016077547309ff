/* The hop loop: draw around the frontier, relabel, and take the new nodes as the next frontier. */
#include "graph/sample/stages.h"

/* Weighted draws need the sums of the weights that are left, so they scan in any case. */
static covey_status index_hubs(covey_neighbor_sampler *sampler, int type)
{
    const covey_graph *graph = sampler->graph;
    if (!sampler->options.hide_seed_edges || sampler->options.draw.weighted)
        return COVEY_OK;
    const uint64_t *sizes = cv_sampled_lists(sampler, type)->arrays[CV_OFFSETS].sizes;
    for (int part = 0; part < graph->info.parts; part++) {
        cv_list_view *view = &sampler->views[type * graph->info.parts + part];
        cv_hubs *hubs = &sampler->hubs[type * graph->info.parts + part];
        cv_hubs_free(hubs);
        if (view->offsets)
            CV_TRY(cv_hubs_index(hubs, view->offsets, sizes[part] - 1, view->neighbors));
        view->hubs = hubs;
    }
    return COVEY_OK;
}

/* NULL if each edge's id is its index, as in one part made from edges that were sorted by target.
 * That saves a cache miss for every drawn edge. */
static const int64_t *ids_to_read(const cv_array *array, int part)
{
    const int64_t *ids = cv_array_piece(array, part);
    if (!ids || array->pieces > 1)
        return ids;
    for (uint64_t edge = 0; edge < array->sizes[part]; edge++)
        if (ids[edge] != (int64_t)edge)
            return ids;
    return NULL;
}

/* Maps only the arrays that the mode reads. */
static covey_status map_lists(covey_neighbor_sampler *sampler)
{
    covey_graph *graph = sampler->graph;
    const covey_draw_mode *mode = &sampler->options.draw;
    if (sampler->views_generation == cv_group_generation(graph->group))
        return COVEY_OK;
    for (int type = 0; type < graph->info.edge_type_count; type++) {
        cv_lists *lists = cv_sampled_lists(sampler, type);
        for (cv_list_array a = 0; a < CV_LIST_ARRAYS; a++)
            if (cv_draw_mode_reads(mode, a))
                CV_TRY(cv_graph_use(graph, &lists->arrays[a]));
        for (int part = 0; part < graph->info.parts; part++)
            sampler->views[type * graph->info.parts + part] =
                (cv_list_view){.offsets = cv_array_piece(&lists->arrays[CV_OFFSETS], part),
                               .neighbors = cv_array_piece(&lists->arrays[CV_NEIGHBORS], part),
                               .ids = ids_to_read(&lists->arrays[CV_EDGE_IDS], part),
                               .times = cv_array_piece(&lists->arrays[CV_EDGE_TIMES], part),
                               .weights = cv_array_piece(&lists->arrays[CV_WEIGHTS], part),
                               .sums = cv_array_piece(&lists->arrays[CV_WEIGHT_SUMS], part),
                               .sorted = true};
        CV_TRY(index_hubs(sampler, type));
    }
    sampler->views_generation = cv_group_generation(graph->group);
    return COVEY_OK;
}

static void move_frontiers(const covey_neighbor_sampler *sampler, covey_sample *sample)
{
    for (int type = 0; type < sampler->graph->info.node_type_count; type++) {
        cv_node_set *nodes = &sample->nodes[type];
        nodes->frontier_begin = cv_is_inducing(sampler) ? 0 : nodes->frontier_end;
        nodes->frontier_end = nodes->list.values.count;
    }
}

/* The request points into the node list, so it is made again after that may have grown. */
static covey_status make_request(const covey_neighbor_sampler *sampler, covey_sample *sample,
                                 int type)
{
    const covey_sampling_options *options = &sampler->options;
    const cv_node_set *nodes = &sample->nodes[cv_sampled_lists(sampler, type)->node_type];
    cv_edge_set *edges = &sample->edges[type];
    int fanout = cv_hop_fanout(sampler, type);
    cv_hop_request *request = &edges->request;
    *request = (cv_hop_request){.key = cv_hop_key(sample, sampler->hop, type),
                                .edge_type = type,
                                .fanout = fanout,
                                .count = fanout ? nodes->frontier_end - nodes->frontier_begin : 0,
                                .hidden_count = edges->hidden.count,
                                .hidden = edges->hidden.data};
    if (request->count == 0)
        return COVEY_OK;
    request->nodes = nodes->list.values.data + nodes->frontier_begin;
    if (options->draw.disjoint)
        request->subgraphs = nodes->list.subgraphs.data + nodes->frontier_begin;
    if (options->draw.disjoint && options->draw.time) {
        CV_TRY(CV_RESERVE(edges->times, request->count));
        for (size_t i = 0; i < request->count; i++)
            edges->times.data[i] = sample->times.data[request->subgraphs[i]];
        request->times = edges->times.data;
    }
    return COVEY_OK;
}

/* Adds a hop's edges, and the nodes that they lead to. */
static covey_status add_edges(const covey_neighbor_sampler *sampler, covey_sample *sample, int type,
                              cv_thread_space *space)
{
    const cv_lists *lists = cv_sampled_lists(sampler, type);
    const cv_node_set *nodes = &sample->nodes[lists->node_type];
    const cv_hop_result *drawn = &space->drawn;
    cv_edge_set *edges = &sample->edges[type];
    size_t first = edges->neighbors.count;
    size_t count = drawn->neighbors.count;
    if (first + count > CV_SAMPLE_MAX)
        return cv_fail(COVEY_ERR_RANGE, "a sample would pass %d edges", CV_SAMPLE_MAX);
    CV_TRY(CV_RESIZE(edges->offsets, nodes->frontier_end + 1));
    CV_TRY(CV_RESIZE(edges->neighbors, first + count));
    if (drawn->edge_ids.count) {
        CV_TRY(CV_RESIZE(edges->ids, first + count));
        memcpy(edges->ids.data + first, drawn->edge_ids.data, count * sizeof *edges->ids.data);
    }
    int64_t *offsets = edges->offsets.data + nodes->frontier_begin;
    for (size_t i = 0; i < nodes->frontier_end - nodes->frontier_begin; i++)
        offsets[i + 1] = offsets[i] + (i < drawn->counts.count ? drawn->counts.data[i] : 0);
    if (sampler->mode.disjoint) {
        CV_TRY(CV_RESERVE(space->subgraphs, count));
        int32_t *to = space->subgraphs.data;
        for (size_t i = 0; i < drawn->counts.count; i++)
            for (uint32_t k = 0; k < drawn->counts.data[i]; k++)
                *to++ = nodes->list.subgraphs.data[nodes->frontier_begin + i];
    }
    edges->hop_counts[sampler->hop] = (int64_t)count;
    return cv_numbering_add(&space->numberings[lists->neighbor_type], drawn->neighbors.data,
                            space->subgraphs.data, count, &sample->nodes[lists->neighbor_type].list,
                            edges->neighbors.data + first);
}

/* Replaces the drawn edges by all those that end at a sampled node. */
static covey_status keep_induced(const covey_neighbor_sampler *sampler, covey_sample *sample,
                                 int type, const cv_thread_space *space)
{
    const cv_lists *lists = cv_sampled_lists(sampler, type);
    const cv_node_list *nodes = &sample->nodes[lists->node_type].list;
    const cv_hop_result *drawn = &space->drawn;
    cv_edge_set *edges = &sample->edges[type];
    edges->offsets.count = 1;
    edges->neighbors.count = 0;
    edges->ids.count = 0;
    for (size_t i = 0, at = 0; i < drawn->counts.count; i++) {
        int32_t subgraph = sampler->mode.disjoint ? nodes->subgraphs.data[i] : 0;
        for (size_t end = at + drawn->counts.data[i]; at < end; at++) {
            int32_t local = cv_numbering_find(&space->numberings[lists->neighbor_type],
                                              drawn->neighbors.data[at], subgraph);
            if (local >= 0)
                CV_TRY(CV_PUSH(edges->neighbors, local));
            if (local >= 0 && sampler->mode.edge_ids)
                CV_TRY(CV_PUSH(edges->ids, drawn->edge_ids.data[at]));
        }
        CV_TRY(CV_PUSH(edges->offsets, (int64_t)edges->neighbors.count));
    }
    return COVEY_OK;
}

static covey_status take_hop(void *context, size_t task, int thread)
{
    covey_neighbor_sampler *sampler = context;
    const covey_graph *graph = sampler->graph;
    covey_sample *sample = sampler->samples.data[task];
    cv_thread_space *space = &sampler->spaces[thread];
    CV_TRY(cv_sample_number(sampler, sample, thread));
    for (int type = 0; type < graph->info.edge_type_count; type++) {
        cv_edge_set *edges = &sample->edges[type];
        CV_TRY(make_request(sampler, sample, type));
        if (covey_group_workers(graph->group) > 1)
            CV_TRY(cv_hop_merge(sampler, edges, space));
        else
            CV_TRY(cv_hop_spread(sampler, &edges->request, space));
        CV_TRY(cv_is_inducing(sampler) ? keep_induced(sampler, sample, type, space)
                                       : add_edges(sampler, sample, type, space));
    }
    for (int type = 0; !cv_is_inducing(sampler) && type < graph->info.node_type_count; type++) {
        cv_node_set *nodes = &sample->nodes[type];
        nodes->hop_counts[sampler->hop + 1] =
            (int64_t)(nodes->list.values.count - nodes->frontier_end);
    }
    return COVEY_OK;
}

static covey_status publish(void *context, size_t task, int thread)
{
    (void)thread;
    const covey_neighbor_sampler *sampler = context;
    const covey_sampling_options *options = &sampler->options;
    covey_sample *sample = sampler->samples.data[task];
    for (int type = 0; type < sampler->graph->info.node_type_count; type++) {
        cv_node_set *nodes = &sample->nodes[type];
        size_t count = nodes->list.values.count;
        CV_TRY(CV_RESERVE(nodes->ids, count));
        for (size_t i = 0; i < count; i++)
            nodes->ids.data[i] = cv_handle_id(nodes->list.values.data[i]);
        nodes->view = (covey_sampled_nodes){.count = count,
                                            .ids = nodes->ids.data,
                                            .hop_counts = nodes->hop_counts,
                                            .subgraphs = nodes->list.subgraphs.data};
    }
    for (int type = 0; type < sampler->graph->info.edge_type_count; type++) {
        cv_edge_set *edges = &sample->edges[type];
        edges->view =
            (covey_sampled_edges){.count = edges->neighbors.count,
                                  .expanded = edges->offsets.count - 1,
                                  .offsets = edges->offsets.data,
                                  .neighbors = edges->neighbors.data,
                                  .hop_counts = options->induced ? NULL : edges->hop_counts,
                                  .ids = options->draw.edge_ids ? edges->ids.data : NULL};
    }
    sample->pairs = (covey_sampled_pairs){.count = sample->pair_ends[0].count,
                                          .sources = sample->pair_ends[0].data,
                                          .targets = sample->pair_ends[1].data};
    return COVEY_OK;
}

/* A worker's own failure is kept in `status` until the next exchange, which tells the others. */
covey_status covey_neighbor_sample(covey_neighbor_sampler *sampler, const covey_seeds *seeds,
                                   size_t count, const covey_sample **samples)
{
    const covey_sampling_options *options = &sampler->options;
    cv_pool *pool = cv_group_pool(sampler->graph->group);
    bool is_shared = covey_group_workers(sampler->graph->group) > 1;
    covey_status status = cv_samples_seed(sampler, map_lists(sampler), seeds, count);
    if (options->draw.time)
        CV_TRY(cv_samples_fetch_times(sampler, status));

    sampler->mode = options->draw;
    for (sampler->hop = 0; sampler->hop < options->hops + options->induced; sampler->hop++) {
        sampler->mode.weighted &= !cv_is_inducing(sampler);
        for (size_t s = 0; s < sampler->sample_count; s++) {
            move_frontiers(sampler, sampler->samples.data[s]);
            for (int type = 0; is_shared && type < sampler->graph->info.edge_type_count; type++)
                CV_THEN(status, make_request(sampler, sampler->samples.data[s], type));
        }
        CV_TRY(is_shared ? cv_hop_exchange(sampler, status) : status);
        status = cv_pool_run(pool, sampler->sample_count, take_hop, sampler);
    }
    CV_THEN(status, cv_pool_run(pool, sampler->sample_count, publish, sampler));
    CV_TRY(cv_samples_fetch_rows(sampler, status));
    for (size_t s = 0; s < count; s++)
        samples[s] = sampler->samples.data[s];
    return COVEY_OK;
}
