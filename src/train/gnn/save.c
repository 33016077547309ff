#include "train/gnn/file.h"

#include "graph/graph.h"
#include "rows/rows.h"

#define PIECE_BYTES ((size_t)4 << 20)

/* The values of the metadata are all text. This takes `value` over, and skips it if it is NULL. */
static void add_text(json_t *metadata, const char *name, json_t *value)
{
    char *text = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
    if (text)
        json_object_set_new(metadata, name, json_string(text));
    free(text);
    json_decref(value);
}

static void add_labels(json_t *metadata, const cv_labelling *labels)
{
    if (labels->array == CV_NODE_QUANTITIES) {
        add_text(metadata, "center", json_real(labels->scaling.center));
        add_text(metadata, "scale", json_real(labels->scaling.scale));
        return;
    }
    json_t *classes = json_array();
    for (size_t i = 0; i < labels->count; i++)
        json_array_append_new(classes, json_string(labels->names[i]));
    add_text(metadata, "classes", classes);
}

static json_t *metadata_of(const covey_graph *graph, const cv_gnn_weights *weights)
{
    const cv_shape *shape = weights->shape;
    const cv_task *task = weights->task;
    bool is_plain = shape->is_fused && (task == &cv_class_task || task == &cv_link_task);
    bool is_first = is_plain && !cv_graph_scaled_columns(graph, 0);
    json_t *metadata = json_pack(
        "{ss+ ss ss}", "covey_format", CV_GNN_FORMAT_PREFIX, shape->kind->name, "covey_version",
        is_first ? CV_GNN_PLAIN_VERSION : CV_GNN_VERSION, "task", task->name);
    if (!task->learns_edges)
        add_labels(metadata, &graph->nodes[weights->type].labels);
    if (!is_plain) {
        add_text(metadata, "network", cv_description_make(graph, shape, weights->type));
        return metadata;
    }
    if (shape->embedding)
        json_object_set_new(metadata, "nodes",
                            json_string(cv_hex_of(cv_graph_nodes_checksum(graph, 0)).text));
    add_text(metadata, "columns", json_deep_copy(cv_graph_columns(graph, 0)));
    return metadata;
}

static covey_status check_finite(const float *values, size_t count)
{
    if (cv_all_finite(COVEY_FLOAT32, values, count))
        return COVEY_OK;
    return cv_fail(COVEY_ERR_NUMERIC, "a weight of the model is not finite; lower --lr");
}

static covey_status list_tensors(const cv_gnn_weights *weights, const cv_pieces *pieces,
                                 cv_arena *arena, cv_tensor **tensors)
{
    float *values;
    CV_TRY(CV_ARENA_NEW(arena, *tensors, pieces->count + 1));
    CV_TRY(CV_ARENA_NEW(arena, values, weights->shape->parameters));
    for (size_t i = 0; i < pieces->count; i++) {
        const cv_piece *piece = &pieces->data[i];
        (*tensors)[i] = cv_tensor_of(piece);
        (*tensors)[i].values = values;
        for (size_t row = 0; row < piece->rows; row++)
            for (size_t k = 0; k < CV_MAX(piece->columns, 1); k++)
                *values++ = weights->parameters[cv_piece_place(piece, row, k)];
    }
    return COVEY_OK;
}

static covey_status begin_file(const char *path, const covey_graph *graph,
                               const cv_gnn_weights *weights, cv_safetensors_writer *writer)
{
    const cv_shape *shape = weights->shape;
    cv_pieces pieces = {0};
    cv_arena arena = {0};
    cv_tensor *tensors = NULL;
    json_t *metadata = metadata_of(graph, weights);
    covey_status status = check_finite(weights->parameters, shape->parameters);
    CV_THEN(status, cv_pieces_list(shape, &pieces));
    CV_THEN(status, list_tensors(weights, &pieces, &arena, &tensors));
    size_t count = pieces.count;
    if (status == COVEY_OK && shape->embedding)
        tensors[count++] = (cv_tensor){.name = CV_EMBEDDINGS_TENSOR,
                                       .rows = (size_t)cv_embedding_rows(graph, shape),
                                       .columns = shape->embedding};
    CV_THEN(status, cv_safetensors_begin(writer, path, metadata, tensors, count));
    json_decref(metadata);
    free(pieces.data);
    cv_arena_free(&arena);
    return status;
}

/* `writer` is NULL on the workers that only serve their rows. */
static covey_status append_embeddings(covey_graph *graph, const cv_gnn_weights *weights,
                                      cv_safetensors_writer *writer)
{
    size_t width = weights->shape->embedding;
    size_t nodes = (size_t)cv_embedding_rows(graph, weights->shape);
    size_t piece_rows = PIECE_BYTES / (width * sizeof(float) + sizeof(int64_t));
    int64_t *ids = NULL;
    float *rows = NULL;
    covey_status status = CV_NEW(ids, writer ? piece_rows : 0);
    CV_THEN(status, CV_NEW(rows, writer ? piece_rows * width : 0));
    for (size_t first = 0; status == COVEY_OK && first < nodes; first += piece_rows) {
        size_t count = writer ? CV_MIN(nodes - first, piece_rows) : 0;
        for (size_t i = 0; i < count; i++)
            ids[i] = (int64_t)(first + i);
        status = weights->pull(weights->context, cv_ids_of(ids, count), rows);
        CV_THEN(status, check_finite(rows, count * width));
        if (writer)
            CV_THEN(status, cv_safetensors_append(writer, rows, count * width * sizeof *rows));
        status = cv_group_share_failure(graph->group, status);
    }
    free(ids);
    free(rows);
    return status;
}

covey_status cv_gnn_save(const char *path, covey_graph *graph, const cv_gnn_weights *weights)
{
    cv_safetensors_writer room;
    cv_safetensors_writer *writer = covey_group_rank(graph->group) == 0 ? &room : NULL;
    covey_status begun = writer ? begin_file(path, graph, weights, writer) : COVEY_OK;
    covey_status status = cv_group_share_failure(graph->group, begun);
    if (weights->shape->embedding)
        CV_THEN(status, append_embeddings(graph, weights, writer));
    return writer && begun == COVEY_OK ? cv_safetensors_end(writer, status) : status;
}
