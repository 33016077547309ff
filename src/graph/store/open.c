/* Maps a graph's arrays, and answers questions about its nodes. */
#include "graph/store/open.h"

#include "control/control.h"
#include "io/io.h"

#include <assert.h>
#include <unistd.h>

#define VERIFY_BLOCK ((size_t)4 << 20)
#define MOST_MAPPED_BYTES ((size_t)16 << 20)
/* Paging this many bytes in takes about as long as one read from the file. */
#define BYTES_PER_READ 16384

covey_status covey_graph_open(covey_group *group, const char *folder, covey_graph **result)
{
    covey_graph *graph;
    CV_TRY(CV_NEW(graph, 1));
    graph->group = group;
    graph->most_mapped_bytes = MOST_MAPPED_BYTES;
    covey_status status = cv_path(graph->folder, "%s", folder);
    CV_THEN(status, cv_graph_read_manifest(graph));
    if (status == COVEY_OK)
        *result = graph;
    else
        covey_graph_close(graph);
    return status;
}

static void unmap_piece(cv_array *array, int piece)
{
    if (array->scalings && !array->mappings[piece].data)
        free((void *)array->bases[piece]);
    array->bases[piece] = NULL;
    cv_mapping_close(&array->mappings[piece]);
    if (array->is_looked_up)
        close(array->fd);
    array->is_looked_up = false;
}

void covey_graph_close(covey_graph *graph)
{
    if (!graph)
        return;
    for (size_t i = 0; i < graph->arrays.count; i++)
        for (int piece = 0; piece < graph->arrays.data[i]->pieces; piece++)
            unmap_piece(graph->arrays.data[i], piece);
    for (int type = 0; graph->nodes && type < graph->info.node_type_count; type++) {
        cv_row_cache_free(&graph->nodes[type].cache);
        cv_arena_free(&graph->nodes[type].sparse.arena);
    }
    free(graph->arrays.data);
    cv_arena_free(&graph->arena);
    json_decref(graph->manifest);
    free(graph);
}

const covey_graph_info *covey_graph_describe(const covey_graph *graph)
{
    return &graph->info;
}

const covey_node_type *covey_graph_node_type(const covey_graph *graph, int type)
{
    return type >= 0 && type < graph->info.node_type_count ? &graph->nodes[type].info : NULL;
}

const covey_edge_type *covey_graph_edge_type(const covey_graph *graph, int type)
{
    return type >= 0 && type < graph->info.edge_type_count ? &graph->edges[type].info : NULL;
}

covey_status cv_graph_check_node_type(const covey_graph *graph, int type)
{
    if (covey_graph_node_type(graph, type))
        return COVEY_OK;
    return cv_fail(COVEY_ERR_ARGUMENT, "%s has no node type %d", graph->folder, type);
}

covey_status cv_graph_check_edge_type(const covey_graph *graph, int type)
{
    if (covey_graph_edge_type(graph, type))
        return COVEY_OK;
    return cv_fail(COVEY_ERR_ARGUMENT, "%s has no edge type %d", graph->folder, type);
}

void cv_graph_release(const covey_graph *graph)
{
    for (size_t i = 0; i < graph->arrays.count; i++)
        for (int piece = 0; piece < graph->arrays.data[i]->pieces; piece++)
            cv_mapping_release(&graph->arrays.data[i]->mappings[piece]);
}

/* Reads a piece once, a block at a time, and returns what is wrong with its values or NULL. */
static const char *check_values(const covey_graph *graph, const cv_array *array, int piece)
{
    size_t row_bytes = cv_row_bytes(&array->kind);
    size_t block_rows = VERIFY_BLOCK / row_bytes + 1;
    bool in_range = true;
    cv_hasher hash;
    cv_hasher_begin(&hash);
    for (size_t begin = 0; begin < array->sizes[piece]; begin += block_rows) {
        size_t end = CV_MIN(begin + block_rows, array->sizes[piece]);
        cv_hasher_add(&hash, array->bases[piece] + begin * row_bytes, (end - begin) * row_bytes);
        in_range &= !array->check || array->check(graph, array, piece, begin, end);
        if (graph->is_streamed || array->is_looked_up)
            cv_mapping_release(&array->mappings[piece]);
        cv_control_report_progress();
    }
    if (cv_hasher_value(&hash) != array->checksums[piece])
        return "the checksum does not match";
    return in_range ? NULL : "a value is out of range";
}

/* Returns what is wrong with a mapped piece, or NULL. */
static const char *find_fault(const covey_graph *graph, cv_array *array, int piece)
{
    const cv_array_kind *kind = &array->kind;
    const cv_mapping *file = &array->mappings[piece];
    size_t bytes = array->sizes[piece] * cv_row_bytes(kind);
    char header[CV_NPY_HEADER_BYTES];
    cv_npy_header(kind->kind, kind->item_bytes, array->sizes[piece], (uint64_t)kind->columns,
                  header);
    if (file->bytes != sizeof header + bytes)
        return file->bytes < sizeof header + bytes ? "it is truncated" : "it is too long";
    if (memcmp(file->data, header, sizeof header) != 0)
        return "its header has changed";
    array->bases[piece] = file->data + sizeof header;
    return check_values(graph, array, piece);
}

static covey_status scale_piece(cv_array *array, int piece)
{
    size_t width = (size_t)array->kind.columns;
    const float *from = (const float *)array->bases[piece];
    float *to = cv_allocate(array->sizes[piece], width * sizeof *to);
    for (size_t at = 0; to && at < array->sizes[piece] * width; at += width)
        for (size_t i = 0; i < width; i++)
            to[at + i] =
                (float)((from[at + i] - array->scalings[i].center) / array->scalings[i].scale);
    unmap_piece(array, piece);
    array->bases[piece] = (const char *)to;
    return to ? COVEY_OK : COVEY_ERR_MEMORY;
}

covey_status cv_graph_scale_features(covey_graph *graph, int type, size_t feature,
                                     cv_scaling scaling)
{
    cv_array *array = &graph->nodes[type].arrays[CV_NODE_FEATURES];
    assert(feature < (size_t)array->kind.columns);
    if (!array->scalings) {
        CV_TRY(CV_ARENA_NEW(&graph->arena, array->scalings, (size_t)array->kind.columns));
        for (int i = 0; i < array->kind.columns; i++)
            array->scalings[i].scale = 1;
    }
    array->scalings[feature] = scaling;
    return COVEY_OK;
}

static covey_status map_piece(covey_graph *graph, cv_array *array, int piece)
{
    char path[CV_PATH_MAX];
    CV_TRY(cv_array_path(path, graph->folder, array->common ? CV_NO_PART : piece, &array->kind));
    CV_TRY(cv_file_open(path, &array->fd));
    covey_status status = cv_mapping_open_fd(array->fd, path, &array->mappings[piece]);
    array->is_looked_up = array->common && array->mappings[piece].bytes > graph->most_mapped_bytes;
    if (!array->is_looked_up)
        close(array->fd);
    CV_TRY(status);
    const char *fault = find_fault(graph, array, piece);
    if (!fault)
        return array->scalings ? scale_piece(array, piece) : COVEY_OK;
    unmap_piece(array, piece);
    return cv_fail(COVEY_ERR_INPUT, "%s: damaged: %s; copy or import the graph again", path, fault);
}

/* A piece that does not fit the manifest may belong to a graph that has taken this one's place. */
static covey_status explain_misfit(const covey_graph *graph, covey_status status)
{
    char path[CV_PATH_MAX];
    json_t *present = NULL;
    cv_failure misfit = {0};
    cv_failure_keep(&misfit, status);
    if (cv_path(path, "%s/" CV_GRAPH_MANIFEST, graph->folder) == COVEY_OK)
        cv_manifest_read(path, CV_GRAPH_FORMAT, CV_GRAPH_VERSION, &present);
    bool is_replaced = present && !json_equal(present, graph->manifest);
    bool has_same_content = json_equal(json_object_get(present, "fingerprint"),
                                       json_object_get(graph->manifest, "fingerprint"));
    json_decref(present);
    if (!is_replaced)
        return cv_failure_raise(&misfit);
    if (!has_same_content)
        return cv_fail(COVEY_ERR_MISMATCH,
                       "%s was replaced by other data while it was open; put the first graph back",
                       graph->folder);
    cv_control_ask_restart();
    return cv_fail(COVEY_ERR_RESTART, "%s was partitioned anew, and has to be opened again",
                   graph->folder);
}

covey_status cv_graph_use(covey_graph *graph, cv_array *array)
{
    const covey_group *group = graph->group;
    if (array->generation == cv_group_generation(group))
        return COVEY_OK;
    for (int part = 0; part < graph->info.parts; part++)
        graph->owners[part] = part % covey_group_workers(group);
    for (int piece = 0; piece < array->pieces; piece++) {
        covey_status status = COVEY_OK;
        if (!array->common && graph->owners[piece] != covey_group_rank(group))
            unmap_piece(array, piece);
        else if (!array->bases[piece])
            status = map_piece(graph, array, piece);
        if (status != COVEY_OK)
            return explain_misfit(graph, status);
    }
    array->generation = cv_group_generation(group);
    return COVEY_OK;
}

covey_status cv_graph_look_up(const covey_graph *graph, const cv_array *array, size_t count,
                              int64_t *values)
{
    bool reads = array->is_looked_up && count <= array->mappings[0].bytes / BYTES_PER_READ + 1;
    for (size_t i = 0; i < count; i++) {
        uint32_t value;
        if (reads)
            CV_TRY(cv_read_at(array->fd, graph->folder, &value, sizeof value,
                              CV_NPY_HEADER_BYTES + (uint64_t)values[i] * sizeof value));
        else
            value = ((const uint32_t *)array->bases[0])[values[i]];
        values[i] = value;
    }
    if (array->is_looked_up && !reads)
        cv_mapping_release(&array->mappings[0]);
    return COVEY_OK;
}

cv_column cv_graph_column(const covey_graph *graph, const cv_array *array)
{
    return (cv_column){.bases = array->bases,
                       .sizes = array->sizes,
                       .owners = graph->owners,
                       .parts = graph->info.parts,
                       .part_bits = graph->part_bits,
                       .key_mask = UINT32_MAX,
                       .row_bytes = cv_row_bytes(&array->kind)};
}

cv_column cv_graph_own_column(const covey_graph *graph, int type, const void *rows,
                              size_t row_bytes, const char **bases)
{
    cv_column column = cv_graph_column(graph, &graph->nodes[type].arrays[CV_NODE_IDS]);
    const char *base = rows;
    for (int part = covey_group_rank(graph->group); part < graph->info.parts;
         part += covey_group_workers(graph->group)) {
        bases[part] = base;
        base += column.sizes[part] * row_bytes;
    }
    column.bases = bases;
    column.row_bytes = row_bytes;
    return column;
}

size_t cv_graph_own_count(const covey_graph *graph, int type)
{
    size_t count = 0;
    for (int part = covey_group_rank(graph->group); part < graph->info.parts;
         part += covey_group_workers(graph->group))
        count += graph->nodes[type].arrays[CV_NODE_IDS].sizes[part];
    return count;
}

uint64_t cv_graph_nodes_checksum(const covey_graph *graph, int type)
{
    const cv_array *names = &graph->nodes[type].arrays[CV_NAME_TEXT];
    return cv_draw(names->pieces ? names->checksums[0] : 0,
                   (uint64_t)graph->nodes[type].info.count);
}

static covey_status check_id(const covey_graph *graph, int type, int64_t id)
{
    const covey_node_type *info = &graph->nodes[type].info;
    if (id >= 0 && id < info->count)
        return COVEY_OK;
    return cv_fail(COVEY_ERR_RANGE, "%s has no %s %" PRId64 "; there are %" PRId64, graph->folder,
                   info->name, id, info->count);
}

covey_status cv_graph_handles(covey_graph *graph, int type, const int64_t *ids, size_t count,
                              uint64_t *handles)
{
    cv_array *array = &graph->nodes[type].arrays[CV_PLACES];
    CV_TRY(cv_graph_use(graph, array));
    for (size_t i = 0; i < count; i++) {
        CV_TRY(check_id(graph, type, ids[i]));
        handles[i] = (uint64_t)ids[i];
    }
    CV_TRY(cv_graph_look_up(graph, array, count, (int64_t *)handles));
    for (size_t i = 0; i < count; i++)
        handles[i] = cv_handle((uint32_t)ids[i], (uint32_t)handles[i]);
    return COVEY_OK;
}

covey_status covey_graph_split_nodes(covey_graph *graph, int type, covey_split split, size_t count,
                                     int64_t *values)
{
    CV_TRY(cv_graph_check_node_type(graph, type));
    if (split < COVEY_SPLIT_TRAIN || split > COVEY_SPLIT_TEST)
        return cv_fail(COVEY_ERR_ARGUMENT, "only the train, val and test splits list their nodes");
    cv_nodes *nodes = &graph->nodes[type];
    cv_array *array = &nodes->arrays[CV_PLACES + split];
    CV_TRY(cv_graph_use(graph, array));
    for (size_t i = 0; i < count; i++)
        if (values[i] < 0 || values[i] >= nodes->info.split_counts[split])
            return cv_fail(COVEY_ERR_RANGE, "the split has no node %" PRId64 "; there are %" PRId64,
                           values[i], nodes->info.split_counts[split]);
    return cv_graph_look_up(graph, array, count, values);
}

covey_status covey_graph_node_name(covey_graph *graph, int type, int64_t id, const char **name)
{
    CV_TRY(cv_graph_check_node_type(graph, type));
    CV_TRY(check_id(graph, type, id));
    cv_array *text = &graph->nodes[type].arrays[CV_NAME_TEXT];
    cv_array *offsets = &graph->nodes[type].arrays[CV_NAME_OFFSETS];
    CV_TRY(cv_graph_use(graph, text));
    CV_TRY(cv_graph_use(graph, offsets));
    *name = text->pieces ? text->bases[0] + ((const int64_t *)offsets->bases[0])[id] : NULL;
    return COVEY_OK;
}

covey_status covey_graph_own_nodes(covey_graph *graph, int type, const covey_part_nodes **parts,
                                   size_t *count)
{
    covey_status status = cv_graph_check_node_type(graph, type);
    for (cv_node_array a = CV_NODE_IDS; a <= CV_NODE_SPLITS; a++)
        CV_THEN(status, cv_graph_use(graph, &graph->nodes[type].arrays[a]));
    CV_TRY(cv_group_share_failure(graph->group, status));
    cv_nodes *nodes = &graph->nodes[type];
    const cv_array *arrays = nodes->arrays;
    *parts = nodes->own;
    *count = 0;
    for (int part = covey_group_rank(graph->group); part < graph->info.parts;
         part += covey_group_workers(graph->group))
        nodes->own[(*count)++] =
            (covey_part_nodes){.count = arrays[CV_NODE_IDS].sizes[part],
                               .ids = cv_array_piece(&arrays[CV_NODE_IDS], part),
                               .features = cv_array_piece(&arrays[CV_NODE_FEATURES], part),
                               .labels = cv_array_piece(&arrays[CV_NODE_LABELS], part),
                               .splits = cv_array_piece(&arrays[CV_NODE_SPLITS], part)};
    return COVEY_OK;
}
