/* Checks a caller's arrays, and hands them to the builder. */
#include "graph/write/build.h"

#include <covey/graph_arrays.h>

#include <math.h>

static covey_status bad_value(const char *type, const char *array, int64_t index, const char *fault)
{
    return cv_fail(COVEY_ERR_RANGE, "type \"%s\": %s[%" PRId64 "] is %s", type, array, index,
                   fault);
}

static covey_status check_features(const char *type, int64_t rows, int width, const float *features)
{
    if (width < 0 || width > COVEY_MAX_FEATURES || (width && rows && !features))
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "type \"%s\": features need an array, and a count up to %d", type,
                       COVEY_MAX_FEATURES);
    for (int64_t i = 0; i < rows * width; i++)
        if (!isfinite(features[i]))
            return bad_value(type, "features", i / width, "not finite");
    return COVEY_OK;
}

static covey_status take_nodes(const covey_node_arrays *given, cv_arena *arena,
                               cv_node_source *source)
{
    covey_node_arrays nodes = {0};
    CV_TRY(cv_options_read(given, sizeof nodes, &nodes));
    const char *name = nodes.name ? nodes.name : "node";
    if (nodes.count < 0 || nodes.count > COVEY_MAX_NODES)
        return cv_fail(COVEY_ERR_ARGUMENT, "type \"%s\": a type has 0 to %d nodes", name,
                       COVEY_MAX_NODES);
    if (nodes.classes < 0 || nodes.classes > COVEY_MAX_CLASSES ||
        (nodes.classes > 0) != (nodes.labels != NULL) || (nodes.splits && !nodes.labels))
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "type \"%s\": labels go with 1 to %d classes, and splits with labels", name,
                       COVEY_MAX_CLASSES);
    CV_TRY(check_features(name, nodes.count, nodes.feature_count, nodes.features));
    for (int64_t i = 0; nodes.labels && i < nodes.count; i++) {
        if (nodes.labels[i] < -1 || nodes.labels[i] >= nodes.classes)
            return bad_value(name, "labels", i, "neither a class nor -1");
        if (nodes.splits &&
            nodes.splits[i] > (nodes.labels[i] < 0 ? COVEY_SPLIT_NONE : COVEY_SPLIT_TEST))
            return bad_value(name, "splits", i, "no split, or that of an unlabelled node");
    }
    *source = (cv_node_source){.name = name,
                               .count = (size_t)nodes.count,
                               .feature_count = nodes.feature_count,
                               .features = nodes.features,
                               .classes = nodes.classes,
                               .labels = nodes.labels,
                               .splits = nodes.splits,
                               .times = nodes.times};
    return cv_number_classes(arena, source);
}

static covey_status read_edges(void *context, uint64_t first, size_t count, cv_edge *block)
{
    const covey_edge_arrays *edges = context;
    for (size_t i = 0; i < count; i++)
        block[i] = (cv_edge){.source = (uint32_t)edges->sources[first + i],
                             .target = (uint32_t)edges->targets[first + i],
                             .time = edges->times ? edges->times[first + i] : 0,
                             .weight = edges->weights ? edges->weights[first + i] : 0};
    return COVEY_OK;
}

static covey_status take_edges(const covey_edge_arrays *given, const cv_graph_source *graph,
                               cv_arena *arena, cv_edge_source *source)
{
    covey_edge_arrays *edges;
    CV_TRY(CV_ARENA_NEW(arena, edges, 1));
    CV_TRY(cv_options_read(given, sizeof *edges, edges));
    const char *name = edges->name ? edges->name : "edge";
    if (edges->source < 0 || edges->source >= graph->node_type_count || edges->target < 0 ||
        edges->target >= graph->node_type_count || edges->count < 0 ||
        edges->count > CV_MAX_EDGES || (edges->count && (!edges->sources || !edges->targets)))
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "type \"%s\": edges need two of the node types, a count up to 2^40, "
                       "sources and targets",
                       name);
    CV_TRY(check_features(name, edges->count, edges->feature_count, edges->features));
    for (int64_t i = 0; i < edges->count; i++) {
        if ((uint64_t)edges->sources[i] >= graph->nodes[edges->source].count)
            return bad_value(name, "sources", i, "not a node");
        if ((uint64_t)edges->targets[i] >= graph->nodes[edges->target].count)
            return bad_value(name, "targets", i, "not a node");
        if (edges->weights && !(edges->weights[i] >= 0 && isfinite(edges->weights[i])))
            return bad_value(name, "weights", i, "negative or not finite");
    }
    *source = (cv_edge_source){.name = name,
                               .source = edges->source,
                               .target = edges->target,
                               .count = (uint64_t)edges->count,
                               .has_times = edges->times != NULL,
                               .has_weights = edges->weights != NULL,
                               .undirected = edges->undirected,
                               .feature_count = edges->feature_count,
                               .features = edges->features,
                               .read = read_edges,
                               .context = edges};
    return COVEY_OK;
}

/* A program built against an earlier release has shorter structs, so its arrays step by their
 * `size`. */
static const void *struct_at(const void *array, int index)
{
    return (const char *)array + (size_t)index * *(const size_t *)array;
}

covey_status covey_graph_write(const char *folder, const covey_node_arrays *nodes, int node_types,
                               const covey_edge_arrays *edges, int edge_types, int parts,
                               uint64_t seed)
{
    if (node_types < 1 || node_types > COVEY_MAX_TYPES || edge_types < 1 ||
        edge_types > COVEY_MAX_TYPES || parts < 1 || parts > COVEY_MAX_PARTS)
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "a graph has 1 to %d types of node and of edge, and 1 to %d parts",
                       COVEY_MAX_TYPES, COVEY_MAX_PARTS);
    cv_arena arena = {0};
    cv_staging staging = {0};
    cv_node_source node_sources[COVEY_MAX_TYPES];
    cv_edge_source edge_sources[COVEY_MAX_TYPES];
    cv_graph_source graph = {.nodes = node_sources,
                             .node_type_count = node_types,
                             .edges = edge_sources,
                             .edge_type_count = edge_types,
                             .parts = parts,
                             .seed = seed};
    covey_status status = COVEY_OK;
    for (int type = 0; type < node_types; type++)
        CV_THEN(status, take_nodes(struct_at(nodes, type), &arena, &node_sources[type]));
    for (int type = 0; type < edge_types; type++)
        CV_THEN(status, take_edges(struct_at(edges, type), &graph, &arena, &edge_sources[type]));
    CV_THEN(status, cv_staging_begin(folder, &staging));
    CV_THEN(status, cv_graph_build(&graph, &staging));
    cv_staging_end(&staging);
    cv_arena_free(&arena);
    return status;
}
