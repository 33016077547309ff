/* Reads graph.json, and refuses one that contradicts itself. */
#include "graph/store/structs.h"

#include "io/io.h"

#include <math.h>
#include <sys/stat.h>

static covey_status damaged(const covey_graph *graph, const char *what)
{
    return cv_fail(COVEY_ERR_INPUT, "%s/" CV_GRAPH_MANIFEST ": damaged: %s is malformed",
                   graph->folder, what);
}

static bool is_place(const covey_graph *graph, int type, uint32_t place)
{
    uint32_t part = cv_place_part(place, graph->part_bits);
    return part < (uint32_t)graph->info.parts &&
           cv_place_row(place, graph->part_bits) <
               graph->nodes[type].arrays[CV_NODE_IDS].sizes[part];
}

static bool is_label_set(const covey_graph *graph, int type, const uint32_t *words)
{
    size_t labels = graph->nodes[type].labels.count;
    return labels % 32 == 0 || words[labels / 32] >> labels % 32 == 0;
}

#define DEFINE_CHECK(name, type, condition)                                                        \
    static bool name(const covey_graph *graph, const cv_array *array, int piece, size_t begin,     \
                     size_t end)                                                                   \
    {                                                                                              \
        const type *values = (const type *)array->bases[piece];                                    \
        const covey_node_type *nodes = &graph->nodes[array->node_type].info;                       \
        size_t count = array->sizes[piece];                                                        \
        bool sound = true;                                                                         \
        (void)nodes;                                                                               \
        (void)count;                                                                               \
        for (size_t i = begin; i < end; i++)                                                       \
            sound &= (condition);                                                                  \
        return sound;                                                                              \
    }

DEFINE_CHECK(check_ids, uint32_t, values[i] < nodes->count)
DEFINE_CHECK(check_labels, int32_t, values[i] >= -1 && values[i] < nodes->classes)
DEFINE_CHECK(check_splits, uint8_t, values[i] <= COVEY_SPLIT_TEST)
DEFINE_CHECK(check_quantities, float, !isinf(values[i]))
DEFINE_CHECK(check_label_sets, uint32_t,
             is_label_set(graph, array->node_type, values + i * (size_t)array->kind.columns))
DEFINE_CHECK(check_places, uint32_t, is_place(graph, array->node_type, values[i]))
DEFINE_CHECK(check_text, char, i + 1 < count || values[i] == '\0')
DEFINE_CHECK(check_name_offsets, uint64_t, values[i] < array->measured->sizes[0])
DEFINE_CHECK(check_offsets, uint64_t,
             values[i] <= (i + 1 < count ? values[i + 1] : array->measured->sizes[piece]))
DEFINE_CHECK(check_neighbors, uint64_t,
             cv_handle_id(values[i]) < nodes->count &&
                 is_place(graph, array->node_type, (uint32_t)values[i]))
DEFINE_CHECK(check_edge_ids, uint64_t, values[i] < array->bound)

/* Leaves an array that the manifest does not list without pieces. */
static covey_status read_array(covey_graph *graph, cv_array *array, cv_array_kind kind, bool common)
{
    json_t *member = json_object_get(json_object_get(graph->manifest, "arrays"), kind.name);
    array->kind = kind;
    array->common = common;
    if (!member)
        return COVEY_OK;
    size_t pieces = common ? 1 : (size_t)graph->info.parts;
    CV_TRY(CV_ARENA_NEW(&graph->arena, array->sizes, pieces));
    CV_TRY(CV_ARENA_NEW(&graph->arena, array->checksums, pieces));
    CV_TRY(CV_ARENA_NEW(&graph->arena, array->bases, pieces));
    CV_TRY(CV_ARENA_NEW(&graph->arena, array->mappings, pieces));
    for (size_t i = 0; i < pieces; i++) {
        json_int_t rows;
        const char *checksum;
        if (json_unpack(json_array_get(member, i), "[Is]", &rows, &checksum) != 0 || rows < 0 ||
            (uint64_t)rows > (UINT64_C(1) << 60) / cv_row_bytes(&kind))
            return damaged(graph, kind.name);
        array->sizes[i] = (uint64_t)rows;
        array->checksums[i] = strtoull(checksum, NULL, 16);
    }
    array->pieces = (int)pieces;
    return CV_PUSH(graph->arrays, array);
}

static uint64_t total_rows(const cv_array *array)
{
    uint64_t total = 0;
    for (int i = 0; i < array->pieces; i++)
        total += array->sizes[i];
    return total;
}

/* Whether `array` is there just when `wanted`, with `more` rows than `like` in every piece. */
static bool matches(const cv_array *array, bool wanted, const cv_array *like, uint64_t more)
{
    bool same = array->pieces == (wanted ? like->pieces : 0);
    for (int i = 0; same && i < array->pieces; i++)
        same = array->sizes[i] == like->sizes[i] + more;
    return same;
}

static covey_status read_label_names(covey_graph *graph, const json_t *list, cv_labelling *labels)
{
    const char *what = labels->array == CV_NODE_LABELS ? "a list of classes" : "a list of labels";
    const char **names;
    labels->count = json_array_size(list);
    if (labels->count > COVEY_MAX_CLASSES || (labels->array != CV_NODE_LABELS && !labels->count))
        return damaged(graph, what);
    CV_TRY(CV_ARENA_NEW(&graph->arena, names, labels->count));
    for (size_t i = 0; i < labels->count; i++) {
        names[i] = json_string_value(json_array_get(list, i));
        if (!names[i])
            return damaged(graph, what);
    }
    labels->names = names;
    return COVEY_OK;
}

static covey_status read_labelling(covey_graph *graph, const json_t *member, cv_nodes *nodes)
{
    cv_labelling *labels = &nodes->labels;
    json_t *quantities = json_object_get(member, "quantities");
    const json_t *sets = json_object_get(member, "label_sets");
    *labels = (cv_labelling){.array = CV_NODE_LABELS};
    CV_TRY(read_label_names(graph, json_object_get(member, "classes"), labels));
    nodes->info.classes = (int)labels->count;
    nodes->info.class_names = labels->names;
    if ((labels->count > 0) + (quantities != NULL) + (sets != NULL) > 1)
        return damaged(graph, "a node type");
    if (sets) {
        labels->array = CV_NODE_LABEL_SETS;
        return read_label_names(graph, sets, labels);
    }
    if (!quantities)
        return COVEY_OK;
    *labels = (cv_labelling){.array = CV_NODE_QUANTITIES, .count = 1};
    if (json_unpack(quantities, "{sF sF}", "center", &labels->scaling.center, "scale",
                    &labels->scaling.scale) != 0 ||
        labels->scaling.scale <= 0)
        return damaged(graph, "the scaling of quantities");
    return COVEY_OK;
}

/* Whether a type has the array for its kind of labels and no other, and splits with any labels. */
static bool has_label_arrays(const cv_nodes *nodes)
{
    static const cv_node_array kinds[] = {CV_NODE_LABELS, CV_NODE_QUANTITIES, CV_NODE_LABEL_SETS};
    const cv_array *ids = &nodes->arrays[CV_NODE_IDS];
    bool has_labels = nodes->labels.count > 0;
    bool sound = matches(&nodes->arrays[CV_NODE_SPLITS], has_labels, ids, 0);
    for (size_t i = 0; i < CV_COUNT(kinds); i++)
        sound &= matches(&nodes->arrays[kinds[i]], has_labels && nodes->labels.array == kinds[i],
                         ids, 0);
    return sound;
}

static covey_status read_node_type(covey_graph *graph, int type, json_t *member)
{
    static cv_check_fn *const checks[CV_NODE_ARRAYS] = {[CV_NODE_IDS] = check_ids,
                                                        [CV_NODE_LABELS] = check_labels,
                                                        [CV_NODE_SPLITS] = check_splits,
                                                        [CV_NODE_QUANTITIES] = check_quantities,
                                                        [CV_NODE_LABEL_SETS] = check_label_sets,
                                                        [CV_PLACES] = check_places,
                                                        [CV_TRAIN_NODES] = check_ids,
                                                        [CV_VAL_NODES] = check_ids,
                                                        [CV_TEST_NODES] = check_ids,
                                                        [CV_NAME_TEXT] = check_text,
                                                        [CV_NAME_OFFSETS] = check_name_offsets,
                                                        [CV_HOT_NODES] = check_ids,
                                                        [CV_NODES_BY_TIME] = check_ids};
    cv_nodes *nodes = &graph->nodes[type];
    covey_node_type *info = &nodes->info;
    cv_array *arrays = nodes->arrays;
    json_int_t count;
    json_t *classes;
    if (json_unpack(member, "{ss sI si so}", "name", &info->name, "count", &count, "features",
                    &info->features, "classes", &classes) != 0 ||
        count < 0 || count > COVEY_MAX_NODES || info->features < 0 ||
        info->features > COVEY_MAX_FEATURES)
        return damaged(graph, "a node type");
    info->count = count;
    CV_TRY(read_labelling(graph, member, nodes));
    for (cv_node_array a = 0; a < CV_NODE_ARRAYS; a++) {
        int width = a == CV_NODE_LABEL_SETS ? (int)nodes->labels.count : info->features;
        CV_TRY(read_array(graph, &arrays[a], cv_node_array_kind(type, a, width), a >= CV_PLACES));
        arrays[a].check = checks[a];
        arrays[a].node_type = type;
    }
    arrays[CV_NAME_OFFSETS].measured = &arrays[CV_NAME_TEXT];
    info->has_times = arrays[CV_NODE_TIMES].pieces > 0;
    info->split_counts[COVEY_SPLIT_NONE] = count;
    for (int split = COVEY_SPLIT_TRAIN; split <= COVEY_SPLIT_TEST; split++) {
        info->split_counts[split] = (int64_t)total_rows(&arrays[CV_PLACES + split]);
        info->split_counts[COVEY_SPLIT_NONE] -= info->split_counts[split];
    }
    const cv_array *ids = &arrays[CV_NODE_IDS];
    if (!ids->pieces || total_rows(ids) != (uint64_t)count || !arrays[CV_PLACES].pieces ||
        total_rows(&arrays[CV_PLACES]) != (uint64_t)count ||
        !matches(&arrays[CV_NODE_FEATURES], info->features > 0, ids, 0) ||
        !has_label_arrays(nodes) || !matches(&arrays[CV_NODE_TIMES], info->has_times, ids, 0) ||
        !matches(&arrays[CV_NODES_BY_TIME], info->has_times, &arrays[CV_PLACES], 0) ||
        !matches(&arrays[CV_SORTED_TIMES], info->has_times, &arrays[CV_PLACES], 0) ||
        !matches(&arrays[CV_NAME_OFFSETS], arrays[CV_NAME_TEXT].pieces > 0, &arrays[CV_PLACES], 0))
        return damaged(graph, "the list of node arrays");
    return CV_ARENA_NEW(&graph->arena, nodes->own, (size_t)graph->info.parts);
}

static covey_status read_lists(covey_graph *graph, int type, bool out)
{
    cv_edges *edges = &graph->edges[type];
    CV_TRY(CV_ARENA_NEW(&graph->arena, edges->lists[out], 1));
    cv_lists *lists = edges->lists[out];
    cv_array *arrays = lists->arrays;
    lists->node_type = out ? edges->info.source : edges->info.target;
    lists->neighbor_type = out ? edges->info.target : edges->info.source;
    for (cv_list_array a = 0; a < CV_LIST_ARRAYS; a++) {
        CV_TRY(read_array(graph, &arrays[a], cv_list_array_kind(type, out, a), false));
        arrays[a].node_type = lists->neighbor_type;
    }
    const cv_array *neighbors = &arrays[CV_NEIGHBORS];
    arrays[CV_OFFSETS].check = check_offsets;
    arrays[CV_OFFSETS].measured = neighbors;
    arrays[CV_NEIGHBORS].check = check_neighbors;
    arrays[CV_EDGE_IDS].check = check_edge_ids;
    arrays[CV_EDGE_IDS].bound = (uint64_t)edges->ids;
    edges->info.count = (int64_t)total_rows(neighbors);
    bool timed = edges->info.has_times || graph->nodes[lists->neighbor_type].info.has_times;
    if (!neighbors->pieces ||
        !matches(&arrays[CV_OFFSETS], true, &graph->nodes[lists->node_type].arrays[CV_NODE_IDS],
                 1) ||
        !matches(&arrays[CV_EDGE_IDS], true, neighbors, 0) ||
        !matches(&arrays[CV_EDGE_TIMES], timed, neighbors, 0) ||
        !matches(&arrays[CV_WEIGHTS], edges->info.has_weights, neighbors, 0) ||
        !matches(&arrays[CV_WEIGHT_SUMS], edges->info.has_weights, neighbors, 0))
        return damaged(graph, "the list of edge arrays");
    return COVEY_OK;
}

static covey_status read_edge_features(covey_graph *graph, int type)
{
    cv_edges *edges = &graph->edges[type];
    int64_t parts = graph->info.parts;
    CV_TRY(CV_ARENA_NEW(&graph->arena, edges->features, 1));
    CV_TRY(read_array(graph, edges->features, cv_edge_features_kind(type, edges->info.features),
                      false));
    bool sound = (edges->features->pieces > 0) == (edges->info.features > 0);
    for (int part = 0; part < edges->features->pieces; part++)
        sound &= (int64_t)edges->features->sizes[part] == (edges->ids + parts - 1 - part) / parts;
    return sound ? COVEY_OK : damaged(graph, edges->features->kind.name);
}

static covey_status read_edge_splits(covey_graph *graph, int type, bool is_wanted)
{
    cv_edges *edges = &graph->edges[type];
    CV_TRY(CV_ARENA_NEW(&graph->arena, edges->splits, 1));
    CV_TRY(read_array(graph, edges->splits, cv_edge_splits_kind(type), true));
    edges->splits->check = check_splits;
    if (edges->splits->pieces != is_wanted ||
        (is_wanted && total_rows(edges->splits) != (uint64_t)edges->ids))
        return damaged(graph, edges->splits->kind.name);
    return COVEY_OK;
}

static covey_status read_reverse_type(covey_graph *graph, int type, json_t *member)
{
    const char *name;
    int of;
    if (json_unpack(member, "{ss si}", "name", &name, "reverse_of", &of) != 0 || of < 0 ||
        of >= type)
        return damaged(graph, "an edge type");
    graph->edges[type] = cv_edges_reversed(graph, of, name);
    return COVEY_OK;
}

static covey_status read_edge_type(covey_graph *graph, int type, json_t *member)
{
    if (json_object_get(member, "reverse_of"))
        return read_reverse_type(graph, type, member);
    cv_edges *edges = &graph->edges[type];
    covey_edge_type *info = &edges->info;
    json_int_t ids;
    int symmetric;
    int times;
    int weights;
    if (json_unpack(member, "{ss si si sI si sb sb sb}", "name", &info->name, "source",
                    &info->source, "target", &info->target, "ids", &ids, "features",
                    &info->features, "symmetric", &symmetric, "times", &times, "weights",
                    &weights) != 0 ||
        (unsigned)info->source >= (unsigned)graph->info.node_type_count ||
        (unsigned)info->target >= (unsigned)graph->info.node_type_count || ids < 0 ||
        ids > CV_MAX_EDGES || info->features < 0 || info->features > COVEY_MAX_FEATURES ||
        (symmetric && info->source != info->target))
        return damaged(graph, "an edge type");
    edges->ids = ids;
    edges->symmetric = symmetric;
    edges->reverse_of = -1;
    info->has_times = times;
    info->has_weights = weights;
    CV_TRY(read_edge_splits(graph, type, json_is_true(json_object_get(member, "splits"))));
    CV_TRY(read_lists(graph, type, false));
    edges->lists[1] = edges->lists[0];
    if (!symmetric)
        CV_TRY(read_lists(graph, type, true));
    return read_edge_features(graph, type);
}

covey_status cv_graph_read_manifest(covey_graph *graph)
{
    char path[CV_PATH_MAX];
    struct stat folder;
    CV_TRY(cv_path(path, "%s/" CV_GRAPH_MANIFEST, graph->folder));
    if (stat(graph->folder, &folder) != 0)
        return cv_fail_errno(COVEY_ERR_INPUT, "%s", graph->folder);
    if (!cv_path_exists(path))
        return cv_fail(
            COVEY_ERR_INPUT,
            "%s: not a graph: %s; make one with `covey import` or `covey generate graph`",
            graph->folder,
            S_ISDIR(folder.st_mode) ? "it has no " CV_GRAPH_MANIFEST : "it is a file");
    CV_TRY(cv_manifest_read(path, CV_GRAPH_FORMAT, CV_GRAPH_VERSION, &graph->manifest));

    covey_graph_info *info = &graph->info;
    json_t *node_types;
    json_t *edge_types;
    if (json_unpack(graph->manifest, "{si ss so so}", "parts", &info->parts, "fingerprint",
                    &info->fingerprint, "node_types", &node_types, "edge_types",
                    &edge_types) != 0 ||
        info->parts < 1 || info->parts > COVEY_MAX_PARTS || json_array_size(node_types) < 1 ||
        json_array_size(node_types) > COVEY_MAX_TYPES || json_array_size(edge_types) < 1 ||
        json_array_size(edge_types) > COVEY_MAX_TYPES)
        return damaged(graph, "the top level");
    info->node_type_count = (int)json_array_size(node_types);
    info->edge_type_count = (int)json_array_size(edge_types);
    graph->part_bits = cv_part_bits(info->parts);
    CV_TRY(CV_ARENA_NEW(&graph->arena, graph->owners, (size_t)info->parts));
    CV_TRY(CV_ARENA_NEW(&graph->arena, graph->nodes, (size_t)info->node_type_count));
    CV_TRY(CV_ARENA_NEW(&graph->arena, graph->edges, (size_t)info->edge_type_count));
    for (int type = 0; type < info->node_type_count; type++)
        CV_TRY(read_node_type(graph, type, json_array_get(node_types, (size_t)type)));
    for (int type = 0; type < info->edge_type_count; type++)
        CV_TRY(read_edge_type(graph, type, json_array_get(edge_types, (size_t)type)));
    return COVEY_OK;
}
