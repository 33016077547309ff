/* Starts a sample from seed nodes, or from seed edges and their negatives. */
#include "graph/sample/seeds.h"

#include "graph/sample/stages.h"

covey_status cv_sample_number(covey_neighbor_sampler *sampler, covey_sample *sample, int thread)
{
    const covey_graph *graph = sampler->graph;
    cv_thread_space *space = &sampler->spaces[thread];
    if (space->numbered == sample && sample->numbered_by == thread)
        return COVEY_OK;
    space->numbered = sample;
    sample->numbered_by = thread;
    for (int type = 0; type < graph->info.node_type_count; type++)
        CV_TRY(cv_numbering_begin(&space->numberings[type], (size_t)graph->nodes[type].info.count,
                                  32, sampler->options.draw.disjoint, &sample->nodes[type].list));
    return COVEY_OK;
}

static void clear(const covey_graph *graph, covey_sample *sample)
{
    for (int type = 0; type < graph->info.node_type_count; type++) {
        cv_node_set *nodes = &sample->nodes[type];
        nodes->list.values.count = 0;
        nodes->list.subgraphs.count = 0;
        nodes->frontier_end = 0;
    }
    for (int type = 0; type < graph->info.edge_type_count; type++) {
        cv_edge_set *edges = &sample->edges[type];
        edges->hidden.count = 0;
        edges->offsets.count = 0;
        edges->neighbors.count = 0;
        edges->ids.count = 0;
    }
    sample->times.count = 0;
    sample->pair_ends[0].count = 0;
    sample->pair_ends[1].count = 0;
    sample->numbered_by = -1;
    sample->timeless_type = -1;
}

/* Appends seed nodes. When disjoint, their subgraphs are numbered from `first_subgraph`. */
static covey_status add_seed_nodes(covey_neighbor_sampler *sampler, const covey_seeds *seeds,
                                   size_t first_subgraph, covey_sample *sample)
{
    covey_graph *graph = sampler->graph;
    const covey_draw_mode *mode = &sampler->options.draw;
    CV_TRY(cv_graph_check_node_type(graph, seeds->type));
    if (mode->time && !seeds->times && !graph->nodes[seeds->type].info.has_times)
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "temporal sampling needs the seeds' times, since %s "
                       "nodes have none of their own",
                       graph->nodes[seeds->type].info.name);
    cv_node_list *list = &sample->nodes[seeds->type].list;
    size_t first = list->values.count;
    CV_TRY(CV_RESIZE(list->values, first + seeds->count));
    CV_TRY(
        cv_graph_handles(graph, seeds->type, seeds->ids, seeds->count, list->values.data + first));
    for (size_t i = 0; mode->disjoint && i < seeds->count; i++)
        CV_TRY(CV_PUSH(list->subgraphs, (int32_t)(first_subgraph + i)));
    for (size_t i = 0; mode->time && i < seeds->count; i++)
        CV_TRY(CV_PUSH(sample->times, seeds->times ? seeds->times[i] : 0));
    if (mode->time && !seeds->times)
        sample->timeless_type = seeds->type;
    return COVEY_OK;
}

static covey_status seed_nodes(covey_neighbor_sampler *sampler, const covey_seeds *seeds,
                               covey_sample *sample)
{
    if (sampler->options.negatives || sampler->options.hide_seed_edges)
        return cv_fail(COVEY_ERR_ARGUMENT, "negatives and hidden edges need seed edges, not nodes");
    return add_seed_nodes(sampler, seeds, 0, sample);
}

/* A random node, among those that exist at the seed's time if that matters. */
static covey_status draw_negative(covey_neighbor_sampler *sampler, int type, uint64_t draw,
                                  const int64_t *time, int64_t *id)
{
    cv_nodes *nodes = &sampler->graph->nodes[type];
    if (!time || !nodes->info.has_times) {
        *id = (int64_t)cv_below(draw, (uint64_t)nodes->info.count);
        return COVEY_OK;
    }
    CV_TRY(cv_graph_use(sampler->graph, &nodes->arrays[CV_NODES_BY_TIME]));
    CV_TRY(cv_graph_use(sampler->graph, &nodes->arrays[CV_SORTED_TIMES]));
    int64_t latest;
    size_t existing = 0;
    if (!__builtin_sub_overflow(*time, (int64_t)sampler->options.draw.strictly_before, &latest))
        existing = cv_count_until((const int64_t *)nodes->arrays[CV_SORTED_TIMES].bases[0],
                                  (size_t)nodes->info.count, latest);
    if (existing == 0)
        return cv_fail(COVEY_ERR_RANGE, "no %s exists by time %lld, so none can be a negative",
                       nodes->info.name, (long long)*time);
    *id = (int64_t)cv_below(draw, existing);
    return cv_graph_look_up(sampler->graph, &nodes->arrays[CV_NODES_BY_TIME], 1, id);
}

/* The seed edge that a pair is, or is a negative of. */
static size_t seed_of_pair(const covey_neighbor_sampler *sampler, const covey_seeds *seeds,
                           size_t pair)
{
    return pair < seeds->count ? pair : (pair - seeds->count) / (size_t)sampler->options.negatives;
}

/* Numbers the sources (end 0) or the targets (end 1) of all pairs. */
static covey_status seed_ends(covey_neighbor_sampler *sampler, const covey_seeds *seeds, int end,
                              size_t pairs, covey_sample *sample)
{
    const covey_sampling_options *options = &sampler->options;
    const covey_edge_type *info = &sampler->graph->edges[seeds->type].info;
    cv_thread_space *space = &sampler->spaces[0];
    bool triplet = options->negative_kind == COVEY_NEGATIVES_TRIPLET;
    int type = end ? info->target : info->source;
    uint64_t key = cv_key(sample->key, CV_STREAM_NEGATIVES);
    CV_TRY(CV_RESERVE(space->ids, pairs));
    CV_TRY(CV_RESERVE(space->subgraphs, pairs));
    CV_TRY(CV_RESERVE(space->drawn.neighbors, pairs));
    CV_TRY(CV_RESIZE(sample->pair_ends[end], pairs));
    for (size_t pair = 0; pair < pairs; pair++) {
        size_t seed = seed_of_pair(sampler, seeds, pair);
        space->ids.data[pair] = end ? seeds->targets[seed] : seeds->ids[seed];
        space->subgraphs.data[pair] = (int32_t)(triplet ? seed : pair);
        if (pair >= seeds->count && (end || !triplet))
            CV_TRY(draw_negative(sampler, type, cv_draw(key, 2 * pair + (size_t)end),
                                 options->draw.time ? &seeds->times[seed] : NULL,
                                 &space->ids.data[pair]));
    }
    CV_TRY(cv_graph_handles(sampler->graph, type, space->ids.data, pairs,
                            space->drawn.neighbors.data));
    return cv_numbering_add(&space->numberings[type], space->drawn.neighbors.data,
                            space->subgraphs.data, pairs, &sample->nodes[type].list,
                            sample->pair_ends[end].data);
}

/* A reverse edge gives a seed edge away whether it is in the same type or in one of its own, so
 * every edge between the two ends is hidden. */
static covey_status hide_seed_edges(const covey_neighbor_sampler *sampler, const covey_seeds *seeds,
                                    int source_type, int target_type, covey_sample *sample)
{
    const int end_types[] = {source_type, target_type};
    const int64_t *ends[] = {seeds->ids, seeds->targets};
    for (int type = 0; type < sampler->graph->info.edge_type_count; type++) {
        const cv_lists *lists = cv_sampled_lists(sampler, type);
        cv_uint64s *hidden = &sample->edges[type].hidden;
        for (int end = 0; end < 2; end++) {
            bool joins =
                lists->node_type == end_types[end] && lists->neighbor_type == end_types[!end];
            for (size_t i = 0; joins && i < seeds->count; i++)
                CV_TRY(CV_PUSH(*hidden, (uint64_t)ends[end][i] << 32 | (uint64_t)ends[!end][i]));
        }
        if (hidden->count)
            qsort(hidden->data, hidden->count, sizeof *hidden->data, cv_compare_uint64);
    }
    return COVEY_OK;
}

static covey_status seed_edges(covey_neighbor_sampler *sampler, const covey_seeds *seeds,
                               covey_sample *sample)
{
    const covey_sampling_options *options = &sampler->options;
    CV_TRY(cv_graph_check_edge_type(sampler->graph, seeds->type));
    if (options->draw.time && !seeds->times)
        return cv_fail(COVEY_ERR_ARGUMENT, "temporal sampling needs the seed edges' times");
    size_t pairs = seeds->count * (1 + (size_t)options->negatives);
    if (pairs > CV_SAMPLE_MAX / 2)
        return cv_fail(COVEY_ERR_RANGE, "a slice has too many seed edges and negatives: %zu",
                       pairs);
    CV_TRY(cv_sample_number(sampler, sample, 0));
    CV_TRY(seed_ends(sampler, seeds, 0, pairs, sample));
    CV_TRY(seed_ends(sampler, seeds, 1, pairs, sample));
    for (size_t pair = 0; seeds->times && pair < pairs; pair++)
        CV_TRY(CV_PUSH(sample->times, seeds->times[seed_of_pair(sampler, seeds, pair)]));
    const covey_edge_type *info = &sampler->graph->edges[seeds->type].info;
    return options->hide_seed_edges
               ? hide_seed_edges(sampler, seeds, info->source, info->target, sample)
               : COVEY_OK;
}

static covey_status seed_roots(covey_neighbor_sampler *sampler, const covey_seeds *seeds,
                               const covey_seeds roots[2], covey_sample *sample)
{
    if (roots[0].count + roots[1].count > CV_SAMPLE_MAX)
        return cv_fail(COVEY_ERR_RANGE, "a slice has too many seed nodes: %zu",
                       roots[0].count + roots[1].count);
    for (int end = 0; end < 2; end++)
        if (roots[end].count)
            CV_TRY(add_seed_nodes(sampler, &roots[end], end ? roots[0].count : 0, sample));
    return sampler->options.hide_seed_edges
               ? hide_seed_edges(sampler, seeds, roots[0].type, roots[1].type, sample)
               : COVEY_OK;
}

static covey_status seed_sample(covey_neighbor_sampler *sampler, const covey_seeds *seeds,
                                const covey_seeds *roots, covey_sample *sample)
{
    const covey_graph *graph = sampler->graph;
    clear(graph, sample);
    if (seeds->count > CV_SAMPLE_MAX || (seeds->count && !seeds->ids))
        return cv_fail(COVEY_ERR_ARGUMENT, "a slice needs the ids of its seeds, at most %d",
                       CV_SAMPLE_MAX);
    if (seeds->times && !sampler->options.draw.time)
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "the seeds have times, but the sampler has no time strategy");
    uint64_t step_key = cv_draw(cv_key(sampler->options.seed, CV_STREAM_NEIGHBORS), seeds->step);
    sample->key = cv_draw(step_key, seeds->slice);
    sample->neighbor_key = sampler->draws_by_node ? cv_draw(step_key, 0) : sample->key;
    /* An empty slice may have no arrays to tell nodes from edges by. */
    if (seeds->count && roots)
        CV_TRY(seed_roots(sampler, seeds, roots, sample));
    else if (seeds->count)
        CV_TRY(seeds->targets ? seed_edges(sampler, seeds, sample)
                              : seed_nodes(sampler, seeds, sample));
    for (int type = 0; type < graph->info.node_type_count; type++)
        sample->nodes[type].hop_counts[0] = (int64_t)sample->nodes[type].list.values.count;
    for (int type = 0; type < graph->info.edge_type_count; type++)
        CV_TRY(CV_PUSH(sample->edges[type].offsets, 0));
    return COVEY_OK;
}

static covey_status add_sample(covey_neighbor_sampler *sampler)
{
    const covey_graph_info *info = &sampler->graph->info;
    covey_sample *sample;
    CV_TRY(CV_ARENA_NEW(&sampler->arena, sample, 1));
    CV_TRY(CV_ARENA_NEW(&sampler->arena, sample->nodes, (size_t)info->node_type_count));
    CV_TRY(CV_ARENA_NEW(&sampler->arena, sample->edges, (size_t)info->edge_type_count));
    sample->graph = sampler->graph;
    return CV_PUSH(sampler->samples, sample);
}

void cv_sampler_draw_by_node(covey_neighbor_sampler *sampler, bool by_node)
{
    sampler->draws_by_node = by_node;
}

void cv_sampler_prepare(covey_neighbor_sampler *sampler, uint64_t seed, const covey_seeds *roots)
{
    sampler->options.seed = seed;
    sampler->roots = roots;
}

covey_status cv_samples_seed(covey_neighbor_sampler *sampler, covey_status status,
                             const covey_seeds *seeds, size_t count)
{
    const covey_seeds *roots = sampler->roots;
    sampler->roots = NULL;
    while (status == COVEY_OK && sampler->samples.count < count)
        status = add_sample(sampler);
    sampler->sample_count = status == COVEY_OK ? count : 0;
    for (size_t s = 0; s < sampler->sample_count; s++)
        CV_THEN(status, seed_sample(sampler, &seeds[s], roots ? roots + 2 * s : NULL,
                                    sampler->samples.data[s]));
    return status;
}
