#include "train/gnn/description.h"

#include <stdio.h>

#define WIDEST 65536

int64_t cv_embedding_rows(const covey_graph *graph, const cv_shape *shape)
{
    int64_t rows = 0;
    for (int type = 0; type < shape->node_types; type++)
        rows += shape->inputs[type].embedding ? graph->nodes[type].info.count : 0;
    return rows;
}

static json_t *describe_edges(const covey_graph *graph)
{
    json_t *types = json_array();
    for (int type = 0; type < graph->info.edge_type_count; type++) {
        const covey_edge_type *info = &graph->edges[type].info;
        json_array_append_new(types, json_pack("{ss si si}", "name", info->name, "source",
                                               info->source, "target", info->target));
    }
    return types;
}

json_t *cv_description_make(const covey_graph *graph, const cv_shape *shape, int predicted)
{
    json_t *nodes = json_array();
    for (int type = 0; type < shape->node_types; type++) {
        const covey_node_type *info = &graph->nodes[type].info;
        cv_node_inputs inputs = shape->inputs[type];
        json_array_append_new(
            nodes,
            json_pack("{ss sI si si ss sO*}", "name", info->name, "count", (json_int_t)info->count,
                      "features", (int)inputs.features, "embedding", (int)inputs.embedding, "nodes",
                      cv_hex_of(cv_graph_nodes_checksum(graph, type)).text, "columns",
                      inputs.features ? cv_graph_columns(graph, type) : NULL));
    }
    return json_pack("{si si si si sb si so so}", "layers", shape->depth, "hidden",
                     (int)shape->hidden, "heads", (int)shape->heads, "outputs", (int)shape->outputs,
                     "adds_embedding", shape->adds_embedding, "target", predicted, "node_types",
                     nodes, "edge_types", describe_edges(graph));
}

static bool read_number(const json_t *object, const char *name, int64_t lowest, int64_t highest,
                        size_t *value)
{
    const json_t *member = json_object_get(object, name);
    json_int_t found = json_integer_value(member);
    *value = (size_t)found;
    return json_is_integer(member) && found >= lowest && found <= highest;
}

static bool read_nodes(const json_t *description, cv_shape *shape, int64_t *rows)
{
    size_t width = 0;
    bool needs_embeddings = shape->adds_embedding || !shape->kind->matrices;
    *rows = 0;
    for (int type = 0; type < shape->node_types; type++) {
        const json_t *nodes = cv_described_nodes(description, type);
        cv_node_inputs *inputs = &shape->inputs[type];
        size_t count;
        if (!read_number(nodes, "count", 0, COVEY_MAX_NODES, &count) ||
            !read_number(nodes, "features", 0, shape->kind->matrices ? COVEY_MAX_FEATURES : 0,
                         &inputs->features) ||
            !read_number(nodes, "embedding", !inputs->features, WIDEST, &inputs->embedding) ||
            (inputs->embedding && width && inputs->embedding != width) ||
            (needs_embeddings && inputs->embedding != shape->outputs))
            return false;
        width = CV_MAX(width, inputs->embedding);
        inputs->first_row = *rows;
        *rows += inputs->embedding ? (int64_t)count : 0;
    }
    return true;
}

static bool read_edges(const json_t *edges, cv_shape *shape)
{
    static const char *const names[] = {"source", "target"};
    for (int type = 0; type < shape->edge_types; type++) {
        for (int end = CV_SOURCE; end <= CV_TARGET; end++) {
            size_t nodes;
            if (!read_number(json_array_get(edges, (size_t)type), names[end], 0,
                             shape->node_types - 1, &nodes))
                return false;
            shape->ends[type][end] = (int)nodes;
        }
    }
    return true;
}

covey_status cv_description_read(json_t *description, const char *path, const cv_task *task,
                                 cv_shape *shape, int *type, int64_t *rows)
{
    const json_t *edges = json_object_get(description, "edge_types");
    size_t node_types = json_array_size(json_object_get(description, "node_types"));
    size_t depth;
    size_t target;
    shape->node_types = node_types <= COVEY_MAX_TYPES ? (int)node_types : 0;
    shape->edge_types = json_array_size(edges) <= COVEY_MAX_TYPES ? (int)json_array_size(edges) : 0;
    shape->adds_embedding = json_is_true(json_object_get(description, "adds_embedding"));
    int targets = task->learns_edges ? shape->edge_types : shape->node_types;
    if (!shape->edge_types || !read_number(description, "layers", 1, COVEY_MAX_HOPS, &depth) ||
        !read_number(description, "hidden", 1, WIDEST, &shape->hidden) ||
        !read_number(description, "heads", 1, WIDEST, &shape->heads) ||
        !read_number(description, "outputs", 1, WIDEST, &shape->outputs) ||
        !read_number(description, "target", 0, targets - 1, &target) ||
        (depth > 1 && shape->hidden % shape->heads) ||
        (!task->learns_edges && (shape->adds_embedding || !shape->kind->matrices)) ||
        (!shape->kind->matrices && shape->hidden != shape->outputs) ||
        !read_nodes(description, shape, rows) || !read_edges(edges, shape))
        return cv_fail(COVEY_ERR_INPUT, "%s: these are not the tensors of a %s model", path,
                       shape->kind->title);
    shape->depth = (int)depth;
    *type = (int)target;
    for (int end = CV_SOURCE; end <= CV_TARGET; end++)
        shape->output_types[end] = task->learns_edges ? shape->ends[target][end] : *type;
    return COVEY_OK;
}

/* The names do not matter where there is only one type of each. */
covey_status cv_description_check_types(const json_t *description, const covey_graph *graph,
                                        const char *name)
{
    const json_t *known = json_object_get(description, "edge_types");
    size_t node_types = json_array_size(json_object_get(description, "node_types"));
    bool is_typed = node_types > 1 || json_array_size(known) > 1;
    json_t *given = describe_edges(graph);
    bool fits = node_types == (size_t)graph->info.node_type_count &&
                (is_typed ? json_equal(known, given) : graph->info.edge_type_count == 1);
    json_decref(given);
    for (int type = 0; fits && is_typed && type < graph->info.node_type_count; type++)
        fits = strcmp(cv_json_get_text(cv_described_nodes(description, type), "name"),
                      graph->nodes[type].info.name) == 0;
    if (fits)
        return COVEY_OK;
    if (!is_typed)
        return cv_fail(
            COVEY_ERR_INPUT,
            "%s: the model takes one type of node and of edge, and this graph has several", name);
    char list[300] = "";
    for (size_t i = 0, used = 0; i < json_array_size(known) && used < sizeof list; i++) {
        const json_t *edges = json_array_get(known, i);
        const json_t *source =
            cv_described_nodes(description, (int)cv_json_get_integer(edges, "source"));
        const json_t *target =
            cv_described_nodes(description, (int)cv_json_get_integer(edges, "target"));
        used += (size_t)snprintf(list + used, sizeof list - used, "%s%s:%s:%s", i ? ", " : "",
                                 cv_json_get_text(source, "name"), cv_json_get_text(edges, "name"),
                                 cv_json_get_text(target, "name"));
    }
    return cv_fail(COVEY_ERR_MISMATCH,
                   "%s: the types differ from the model's, which are %s; import the same types in "
                   "that order, naming them with --edge-type",
                   name, list);
}

covey_status cv_description_check_nodes(const json_t *description, const cv_shape *shape,
                                        const covey_graph *graph, const char *name)
{
    for (int type = 0; type < shape->node_types; type++) {
        const covey_node_type *nodes = &graph->nodes[type].info;
        const json_t *known = cv_described_nodes(description, type);
        cv_node_inputs inputs = shape->inputs[type];
        const char *title = shape->node_types > 1 ? nodes->name : "";
        const char *gap = title[0] ? " " : "";
        if (shape->kind->matrices && (size_t)nodes->features != inputs.features)
            return cv_fail(
                COVEY_ERR_MISMATCH,
                "%s: the %s%snodes have %d features, and the model takes %zu (for LIBSVM, "
                "see import's --feature-count)",
                name, title, gap, nodes->features, inputs.features);
        if (inputs.embedding && (cv_json_get_integer(known, "count") != nodes->count ||
                                 strcmp(cv_json_get_text(known, "nodes"),
                                        cv_hex_of(cv_graph_nodes_checksum(graph, type)).text) != 0))
            return cv_fail(
                COVEY_ERR_MISMATCH,
                "%s: the model's embeddings are for other %s%snodes; give a graph with the "
                "same %lld ids, in the order that it was trained on",
                name, title, gap, (long long)cv_json_get_integer(known, "count"));
    }
    return COVEY_OK;
}
