#include "graph/write/build.h"

#include "io/io.h"

#include <assert.h>
#include <math.h>

#define MAX_HOT_NODES ((size_t)1 << 20)

typedef struct builder {
    const cv_graph_source *source;
    cv_staging *staging;
    cv_placement placements[COVEY_MAX_TYPES];
    uint64_t *degrees[COVEY_MAX_TYPES]; /* by id */
    json_t *node_types;
    json_t *edge_types;
    int version; /* the earliest that has all the arrays */
    cv_hasher fingerprint;
    cv_arena arena;
} builder;

covey_status cv_number_classes(cv_arena *arena, cv_node_source *nodes)
{
    char **names;
    CV_TRY(CV_ARENA_NEW(arena, names, (size_t)nodes->classes));
    for (int i = 0; i < nodes->classes; i++)
        CV_TRY(CV_ARENA_COPY(arena, names[i], cv_decimal_of(i).text));
    nodes->class_names = (const char *const *)names;
    return COVEY_OK;
}

static covey_status draw_splits(builder *self, const cv_node_source *nodes, const uint8_t **result)
{
    uint8_t *splits;
    CV_TRY(CV_ARENA_NEW(&self->arena, splits, nodes->count));
    uint64_t labelled = 0;
    for (size_t id = 0; id < nodes->count; id++)
        labelled += nodes->labels[id] >= 0;
    uint64_t key = cv_key(self->source->seed, CV_STREAM_SPLIT);
    uint64_t held_out = labelled / 5;
    for (size_t id = 0, seen = 0; id < nodes->count; id++) {
        if (nodes->labels[id] < 0)
            continue;
        uint64_t rank = cv_permute(key, labelled, seen++);
        splits[id] = rank < held_out       ? COVEY_SPLIT_TEST
                     : rank < 2 * held_out ? COVEY_SPLIT_VAL
                                           : COVEY_SPLIT_TRAIN;
    }
    *result = splits;
    return COVEY_OK;
}

static covey_status write_split_lists(builder *self, int type, const uint8_t *splits)
{
    for (int split = COVEY_SPLIT_TRAIN; split <= COVEY_SPLIT_TEST; split++) {
        cv_array_kind kind = cv_node_array_kind(type, (cv_node_array)(CV_PLACES + split), 0);
        cv_array_file *file = NULL;
        covey_status status = cv_array_file_open(self->staging, &kind, CV_NO_PART, &file);
        for (uint32_t id = 0; status == COVEY_OK && id < self->source->nodes[type].count; id++)
            if (splits[id] == split)
                status = cv_array_file_append(file, &id, 1);
        CV_TRY(cv_array_file_close(file, status));
    }
    return COVEY_OK;
}

static covey_status write_node_array(builder *self, int type, cv_node_array array, const void *rows,
                                     size_t count)
{
    if (!rows)
        return COVEY_OK;
    const cv_node_source *nodes = &self->source->nodes[type];
    cv_array_kind kind = cv_node_array_kind(
        type, array, array == CV_NODE_LABEL_SETS ? nodes->classes : nodes->feature_count);
    cv_hasher_add(&self->fingerprint, kind.name, strlen(kind.name));
    cv_hasher_add(&self->fingerprint, rows, count * cv_row_bytes(&kind));
    if (array >= CV_PLACES)
        return cv_array_write(self->staging, &kind, CV_NO_PART, rows, count);
    return cv_placement_write_rows(&self->placements[type], self->staging, &kind, cv_row_of_array,
                                   rows);
}

static covey_status write_time_order(builder *self, int type)
{
    const cv_node_source *nodes = &self->source->nodes[type];
    cv_ranked *order;
    uint32_t *ids;
    int64_t *times;
    CV_TRY(CV_ARENA_NEW(&self->arena, order, nodes->count));
    CV_TRY(CV_ARENA_NEW(&self->arena, ids, nodes->count));
    CV_TRY(CV_ARENA_NEW(&self->arena, times, nodes->count));
    for (uint32_t id = 0; id < nodes->count; id++)
        order[id] = (cv_ranked){.key = nodes->times[id], .index = id};
    qsort(order, nodes->count, sizeof *order, cv_compare_ranked);
    for (size_t i = 0; i < nodes->count; i++) {
        ids[i] = (uint32_t)order[i].index;
        times[i] = order[i].key;
    }
    CV_TRY(write_node_array(self, type, CV_NODES_BY_TIME, ids, nodes->count));
    return write_node_array(self, type, CV_SORTED_TIMES, times, nodes->count);
}

/* Lists the nodes of highest degree. It overwrites the degrees with its sort keys. */
static covey_status write_hot_nodes(builder *self, int type)
{
    uint64_t *keys = self->degrees[type];
    size_t count = self->source->nodes[type].count;
    size_t hot = CV_MIN(count, MAX_HOT_NODES);
    uint32_t *ids;
    CV_TRY(CV_ARENA_NEW(&self->arena, ids, hot));
    for (size_t id = 0; id < count; id++)
        keys[id] = (UINT32_MAX - CV_MIN(keys[id], UINT32_MAX)) << 32 | id;
    qsort(keys, count, sizeof *keys, cv_compare_uint64);
    for (size_t i = 0; i < hot; i++)
        ids[i] = (uint32_t)keys[i];
    return write_node_array(self, type, CV_HOT_NODES, ids, hot);
}

/* Whether two types have the same name and ends. A reverse type swaps its original's ends. */
static bool is_same_type(const json_t *types, const json_t *a, const json_t *b)
{
    const json_t *pair[] = {a, b};
    json_int_t ends[2][2];
    for (size_t i = 0; i < 2; i++) {
        const json_t *of = json_object_get(pair[i], "reverse_of");
        const json_t *stored = of ? json_array_get(types, (size_t)json_integer_value(of)) : pair[i];
        ends[i][of != NULL] = cv_json_get_integer(stored, "source");
        ends[i][of == NULL] = cv_json_get_integer(stored, "target");
    }
    return json_equal(json_object_get(a, "name"), json_object_get(b, "name")) &&
           ends[0][0] == ends[1][0] && ends[0][1] == ends[1][1];
}

static covey_status add_type(json_t *types, const char *name, json_t *added)
{
    if (json_array_append_new(types, added) != 0)
        return cv_fail(COVEY_ERR_ARGUMENT, "the name or a class of type \"%s\" is not UTF-8", name);
    for (size_t i = 0; i + 1 < json_array_size(types); i++)
        if (is_same_type(types, json_array_get(types, i), added))
            return cv_fail(COVEY_ERR_ARGUMENT, "two types are named \"%s\"; give each its own name",
                           json_string_value(json_object_get(added, "name")));
    return COVEY_OK;
}

static covey_status write_labels(builder *self, int type, const uint8_t *splits)
{
    const cv_node_source *nodes = &self->source->nodes[type];
    if (nodes->quantities || nodes->label_sets)
        self->version = 2;
    else
        CV_TRY(write_node_array(self, type, CV_NODE_LABELS, nodes->labels, nodes->count));
    CV_TRY(write_node_array(self, type, CV_NODE_QUANTITIES, nodes->quantities, nodes->count));
    CV_TRY(write_node_array(self, type, CV_NODE_LABEL_SETS, nodes->label_sets, nodes->count));
    CV_TRY(write_node_array(self, type, CV_NODE_SPLITS, splits, nodes->count));
    return write_split_lists(self, type, splits);
}

/* The training nodes' mean and deviation. */
static json_t *describe_quantities(const cv_node_source *nodes, const uint8_t *splits)
{
    double count = 0;
    double mean = 0;
    double squares = 0;
    for (size_t id = 0; id < nodes->count; id++) {
        if (splits[id] != COVEY_SPLIT_TRAIN)
            continue;
        double step = nodes->quantities[id] - mean;
        mean += step / ++count;
        squares += step * (nodes->quantities[id] - mean);
    }
    return json_pack("{sf sf}", "center", mean, "scale", squares > 0 ? sqrt(squares / count) : 1.0);
}

/* The type's entry in the manifest, or NULL. */
static json_t *describe_nodes(const cv_node_source *nodes, const uint8_t *splits)
{
    json_t *names = json_array();
    for (int i = 0; names && i < nodes->classes; i++) {
        if (json_array_append_new(names, json_string(nodes->class_names[i])) != 0) {
            json_decref(names);
            names = NULL;
        }
    }
    json_t *entry = json_pack("{ss sI si so}", "name", nodes->name, "count",
                              (json_int_t)nodes->count, "features", nodes->feature_count, "classes",
                              nodes->label_sets ? json_array() : names);
    if ((nodes->label_sets && json_object_set_new(entry, "label_sets", names) != 0) ||
        (nodes->quantities &&
         json_object_set_new(entry, "quantities", describe_quantities(nodes, splits)) != 0)) {
        json_decref(entry);
        return NULL;
    }
    return entry;
}

static covey_status write_nodes(builder *self, int type)
{
    const cv_node_source *nodes = &self->source->nodes[type];
    size_t count = nodes->count;
    CV_TRY(
        cv_placement_make(&self->arena, count, self->source->parts, NULL, &self->placements[type]));
    CV_TRY(CV_ARENA_NEW(&self->arena, self->degrees[type], count));
    CV_TRY(cv_placement_write(&self->placements[type], self->staging, type));
    if (nodes->feature_count)
        CV_TRY(write_node_array(self, type, CV_NODE_FEATURES, nodes->features, count));
    const uint8_t *splits = nodes->splits;
    if (nodes->classes || nodes->quantities) {
        if (!splits)
            CV_TRY(draw_splits(self, nodes, &splits));
        CV_TRY(write_labels(self, type, splits));
    }
    CV_TRY(write_node_array(self, type, CV_NODE_TIMES, nodes->times, count));
    if (nodes->times)
        CV_TRY(write_time_order(self, type));
    CV_TRY(write_node_array(self, type, CV_NAME_TEXT, nodes->name_text, nodes->name_bytes));
    CV_TRY(write_node_array(self, type, CV_NAME_OFFSETS, nodes->name_offsets, count));
    return add_type(self->node_types, nodes->name, describe_nodes(nodes, splits));
}

static covey_status write_lists(builder *self, int type, bool out)
{
    const cv_edge_source *edges = &self->source->edges[type];
    int node_type = out ? edges->source : edges->target;
    int neighbor_type = out ? edges->target : edges->source;
    cv_list_writer writer = {.staging = self->staging,
                             .edge_type = type,
                             .out = out,
                             .has_times =
                                 edges->has_times || self->source->nodes[neighbor_type].times,
                             .has_weights = edges->has_weights,
                             .nodes = &self->placements[node_type],
                             .neighbors = &self->placements[neighbor_type]};
    return cv_lists_sort(self->source, &writer, self->degrees[node_type], &self->fingerprint);
}

static covey_status write_edge_splits(builder *self, int type)
{
    const cv_edge_source *edges = &self->source->edges[type];
    cv_array_kind kind = cv_edge_splits_kind(type);
    self->version = 2;
    cv_hasher_add(&self->fingerprint, edges->splits, edges->count);
    return cv_array_write(self->staging, &kind, CV_NO_PART, edges->splits, edges->count);
}

static covey_status write_edges(builder *self, int type)
{
    const cv_edge_source *edges = &self->source->edges[type];
    bool symmetric = edges->undirected && edges->source == edges->target;
    cv_hasher_add(&self->fingerprint, &edges->drop_repeats, sizeof edges->drop_repeats);
    CV_TRY(write_lists(self, type, false));
    if (!symmetric)
        CV_TRY(write_lists(self, type, true));
    if (edges->feature_count) {
        cv_array_kind kind = cv_edge_features_kind(type, edges->feature_count);
        cv_hasher_add(&self->fingerprint, edges->features, edges->count * cv_row_bytes(&kind));
        CV_TRY(cv_edge_rows_write(self->staging, &kind, self->source->parts, edges->count,
                                  cv_row_of_array, edges->features));
    }
    if (edges->splits)
        CV_TRY(write_edge_splits(self, type));
    return add_type(self->edge_types, edges->name,
                    json_pack("{ss si si sI si sb sb sb so*}", "name", edges->name, "source",
                              edges->source, "target", edges->target, "ids",
                              (json_int_t)edges->count, "features", edges->feature_count,
                              "symmetric", symmetric, "times", edges->has_times, "weights",
                              edges->has_weights, "splits", edges->splits ? json_true() : NULL));
}

static covey_status publish(builder *self)
{
    json_t *manifest =
        json_pack("{sO sO}", "node_types", self->node_types, "edge_types", self->edge_types);
    char *types = json_dumps(manifest, JSON_COMPACT);
    covey_status status = COVEY_OK;
    if (types)
        cv_hasher_add(&self->fingerprint, types, strlen(types));
    /* The fingerprint is of the content, and the columns' names are no part of that. */
    bool failed = !types;
    for (int type = 0; type < self->source->node_type_count; type++)
        if (self->source->nodes[type].columns)
            failed |= json_object_set(json_array_get(self->node_types, (size_t)type), "columns",
                                      self->source->nodes[type].columns) != 0;
    if (failed ||
        json_object_update_new(manifest,
                               json_pack("{si ss ss}", "parts", self->source->parts, "method",
                                         "hash", "fingerprint",
                                         cv_hex_of(cv_hasher_value(&self->fingerprint)).text)) != 0)
        status = cv_fail(COVEY_ERR_MEMORY, "out of memory for a manifest");
    CV_THEN(status, cv_staging_publish(self->staging, self->version, manifest));
    free(types);
    json_decref(manifest);
    return status;
}

static covey_status build(builder *self)
{
    const cv_graph_source *source = self->source;
    for (int type = 0; type < source->node_type_count; type++)
        CV_TRY(write_nodes(self, type));
    for (int type = 0; type < source->edge_type_count; type++)
        CV_TRY(write_edges(self, type));
    for (int type = 0; type < source->node_type_count; type++)
        CV_TRY(write_hot_nodes(self, type));
    for (int type = 0; type < source->edge_type_count; type++) {
        const cv_edge_source *edges = &source->edges[type];
        if (edges->undirected && edges->source != edges->target)
            CV_TRY(
                add_type(self->edge_types, edges->name,
                         json_pack("{ss+ si}", "name", "rev_", edges->name, "reverse_of", type)));
    }
    if (json_array_size(self->edge_types) > COVEY_MAX_TYPES)
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "a graph has at most %d edge types, reverse ones included", COVEY_MAX_TYPES);
    return publish(self);
}

covey_status cv_graph_build(const cv_graph_source *source, cv_staging *staging)
{
    builder self = {.source = source, .staging = staging, .version = 1};
    assert(source->node_type_count <= COVEY_MAX_TYPES && source->parts >= 1);
    self.node_types = json_array();
    self.edge_types = json_array();
    cv_hasher_begin(&self.fingerprint);
    covey_status status = build(&self);
    json_decref(self.node_types);
    json_decref(self.edge_types);
    cv_arena_free(&self.arena);
    return status;
}
