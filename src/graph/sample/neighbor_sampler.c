/* Creating and destroying a neighbor sampler. */
#include "graph/sample/stages.h"

static covey_status check_graph_fits(const covey_neighbor_sampler *sampler)
{
    const covey_graph *graph = sampler->graph;
    const covey_sampling_options *options = &sampler->options;
    bool any_times = false;
    for (int type = 0; type < graph->info.edge_type_count; type++) {
        const covey_edge_type *info = &graph->edges[type].info;
        bool drawn = false;
        for (int hop = 0; hop < options->hops; hop++)
            drawn |= options->fanouts[type * options->hops + hop] != 0;
        if (options->draw.weighted && drawn && !info->has_weights)
            return cv_fail(COVEY_ERR_ARGUMENT,
                           "%s: weighted sampling needs weights, and edge type \"%s\" has none; "
                           "import them, or give the type a fan-out of 0",
                           graph->folder, info->name);
        any_times |= cv_sampled_lists(sampler, type)->arrays[CV_EDGE_TIMES].pieces > 0;
    }
    if (options->draw.time && !any_times)
        return cv_fail(
            COVEY_ERR_ARGUMENT,
            "%s: temporal sampling needs times on edges or neighbours, and there are none",
            graph->folder);
    return COVEY_OK;
}

static covey_status settle_options(covey_neighbor_sampler *sampler,
                                   const covey_sampling_options *given)
{
    covey_sampling_options *options = &sampler->options;
    CV_TRY(cv_options_read(given, sizeof *options, options));
    if (options->hops < 1 || options->hops > COVEY_MAX_HOPS || !options->fanouts)
        return cv_fail(COVEY_ERR_ARGUMENT, "a sampler needs the fan-outs of 1 to %d hops",
                       COVEY_MAX_HOPS);
    if (options->negatives < 0 || (unsigned)options->negative_kind > COVEY_NEGATIVES_TRIPLET)
        return cv_fail(COVEY_ERR_ARGUMENT, "negatives need a count of 0 or more and a known kind");
    CV_TRY(cv_draw_mode_settle(&options->draw));
    options->draw.edge_ids |= options->edge_features;
    int *fanouts;
    int count = sampler->graph->info.edge_type_count * options->hops;
    CV_TRY(CV_ARENA_NEW(&sampler->arena, fanouts, (size_t)count));
    for (int i = 0; i < count; i++)
        fanouts[i] = options->fanouts[options->fanouts_by_type ? i : i % options->hops];
    options->fanouts = fanouts;
    return check_graph_fits(sampler);
}

static covey_status set_up(covey_neighbor_sampler *sampler, const covey_sampling_options *options)
{
    const covey_graph_info *info = &sampler->graph->info;
    int threads = cv_group_threads(sampler->graph->group);
    cv_arena *arena = &sampler->arena;
    CV_TRY(settle_options(sampler, options));
    size_t views = (size_t)info->edge_type_count * (size_t)info->parts;
    CV_TRY(CV_ARENA_NEW(arena, sampler->views, views));
    CV_TRY(CV_ARENA_NEW(arena, sampler->hubs, views));
    CV_TRY(CV_ARENA_NEW(arena, sampler->spaces, (size_t)threads));
    for (int thread = 0; thread < threads; thread++)
        CV_TRY(
            CV_ARENA_NEW(arena, sampler->spaces[thread].numberings, (size_t)info->node_type_count));
    return COVEY_OK;
}

covey_status covey_neighbor_sampler_create(covey_graph *graph,
                                           const covey_sampling_options *options,
                                           covey_neighbor_sampler **result)
{
    covey_neighbor_sampler *sampler;
    CV_TRY(CV_NEW(sampler, 1));
    sampler->graph = graph;
    covey_status status = set_up(sampler, options);
    if (status == COVEY_OK)
        *result = sampler;
    else
        covey_neighbor_sampler_destroy(sampler);
    return status;
}

static void free_sample(const covey_graph_info *info, covey_sample *sample)
{
    for (int type = 0; type < info->node_type_count; type++) {
        cv_node_set *nodes = &sample->nodes[type];
        free(nodes->list.values.data);
        free(nodes->list.subgraphs.data);
        free(nodes->ids.data);
        free(nodes->rows.data);
        free(nodes->pulled.data);
        free(nodes->labels.data);
    }
    for (int type = 0; type < info->edge_type_count; type++) {
        cv_edge_set *edges = &sample->edges[type];
        free(edges->hidden.data);
        free(edges->times.data);
        free(edges->owners.data);
        free(edges->orders.data);
        free(edges->answers.data);
        free(edges->offsets.data);
        free(edges->neighbors.data);
        free(edges->ids.data);
        free(edges->keys.data);
        free(edges->rows.data);
    }
    free(sample->times.data);
    free(sample->pair_ends[0].data);
    free(sample->pair_ends[1].data);
}

static void free_space(const covey_graph_info *info, cv_thread_space *space)
{
    for (int type = 0; space->numberings && type < info->node_type_count; type++)
        cv_numbering_free(&space->numberings[type]);
    cv_hop_space_free(&space->hop);
    cv_hop_result_free(&space->drawn);
    free(space->subgraphs.data);
    free(space->ids.data);
    free(space->hops.data);
    free(space->offsets.data);
}

void covey_neighbor_sampler_destroy(covey_neighbor_sampler *sampler)
{
    if (!sampler)
        return;
    const covey_graph_info *info = &sampler->graph->info;
    for (size_t i = 0; i < sampler->samples.count; i++)
        free_sample(info, sampler->samples.data[i]);
    for (int thread = 0; sampler->spaces && thread < cv_group_threads(sampler->graph->group);
         thread++)
        free_space(info, &sampler->spaces[thread]);
    for (size_t i = 0; i < sampler->jobs.count; i++)
        cv_hop_result_free(&sampler->jobs.data[i].result);
    for (int i = 0; sampler->hubs && i < info->edge_type_count * info->parts; i++)
        cv_hubs_free(&sampler->hubs[i]);
    cv_router_free(&sampler->router);
    free(sampler->samples.data);
    free(sampler->jobs.data);
    cv_fetches_free(&sampler->fetches);
    cv_arena_free(&sampler->arena);
    free(sampler);
}

const covey_sampled_nodes *covey_sample_nodes(const covey_sample *sample, int type)
{
    return covey_graph_node_type(sample->graph, type) ? &sample->nodes[type].view : NULL;
}

const covey_sampled_edges *covey_sample_edges(const covey_sample *sample, int type)
{
    return covey_graph_edge_type(sample->graph, type) ? &sample->edges[type].view : NULL;
}

const covey_sampled_pairs *covey_sample_pairs(const covey_sample *sample)
{
    return &sample->pairs;
}
