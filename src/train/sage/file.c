#include "train/sage/file.h"

#include "graph/graph.h"
#include "rows/rows.h"

#define VERSION "1"
#define EMBEDDINGS "embedding.weight"
#define PIECE_BYTES ((size_t)4 << 20)

enum {
    OWN_WEIGHTS,
    NEIGHBOR_WEIGHTS,
    BIAS,
    TENSORS_PER_LAYER
};

/* Names and shapes one tensor, and returns where its transpose lies among the parameters. */
static size_t describe(const cv_sage_shape *shape, int index, cv_tensor *tensor)
{
    static const char *const names[] = {"lin_r.weight", "lin_l.weight", "lin_l.bias"};
    const cv_sage_layer *layer = &shape->layers[index / TENSORS_PER_LAYER];
    int kind = index % TENSORS_PER_LAYER;
    snprintf(tensor->name, sizeof tensor->name, "convs.%d.%s", index / TENSORS_PER_LAYER,
             names[kind]);
    tensor->rows = layer->out;
    tensor->columns = kind == BIAS ? 0 : layer->in;
    return kind == BIAS ? layer->bias : layer->weights + (size_t)kind * layer->in * layer->out;
}

static json_t *metadata_of(const covey_graph *graph, const cv_sage_shape *shape)
{
    const covey_node_type *nodes = covey_graph_node_type(graph, 0);
    json_t *classes = shape->task == CV_SAGE_NODE ? json_array() : NULL;
    for (int i = 0; classes && i < nodes->classes; i++)
        json_array_append_new(classes, json_string(nodes->class_names[i]));
    char *classes_text = classes ? json_dumps(classes, JSON_COMPACT) : NULL;
    cv_hex checksum = cv_hex_of(cv_graph_nodes_checksum(graph, 0));
    json_t *metadata =
        json_pack("{ss ss ss ss* ss*}", "covey_format", CV_SAGE_FORMAT, "covey_version", VERSION,
                  "task", cv_sage_task_names[shape->task], "classes", classes_text, "nodes",
                  shape->embedding ? checksum.text : NULL);
    json_decref(classes);
    free(classes_text);
    return metadata;
}

static covey_status check_finite(const float *values, size_t count)
{
    if (cv_all_finite(COVEY_FLOAT32, values, count))
        return COVEY_OK;
    return cv_fail(COVEY_ERR_NUMERIC, "a weight of the model is not finite; lower --lr");
}

static covey_status begin_file(const char *path, const covey_graph *graph,
                               const cv_sage_weights *weights, cv_safetensors_writer *writer)
{
    const cv_sage_shape *shape = weights->shape;
    cv_tensor tensors[TENSORS_PER_LAYER * COVEY_MAX_HOPS + 1];
    int count = TENSORS_PER_LAYER * shape->depth;
    float *values;
    CV_TRY(check_finite(weights->parameters, shape->parameters));
    CV_TRY(CV_NEW(values, shape->parameters));
    for (int i = 0; i < count; i++) {
        size_t at = describe(shape, i, &tensors[i]);
        cv_tensor_transpose(weights->parameters + at, CV_MAX(tensors[i].columns, 1),
                            tensors[i].rows, values + at);
        tensors[i].values = values + at;
    }
    if (shape->embedding)
        tensors[count++] = (cv_tensor){EMBEDDINGS, (size_t)covey_graph_node_type(graph, 0)->count,
                                       shape->embedding};
    json_t *metadata = metadata_of(graph, shape);
    covey_status status = cv_safetensors_begin(writer, path, metadata, tensors, (size_t)count);
    json_decref(metadata);
    free(values);
    return status;
}

/* `writer` is NULL on the workers that only serve their rows. */
static covey_status append_embeddings(covey_graph *graph, const cv_sage_weights *weights,
                                      cv_safetensors_writer *writer)
{
    size_t width = weights->shape->embedding;
    size_t nodes = (size_t)covey_graph_node_type(graph, 0)->count;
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

covey_status cv_sage_save(const char *path, covey_graph *graph, const cv_sage_weights *weights)
{
    cv_safetensors_writer room;
    cv_safetensors_writer *writer = covey_group_rank(graph->group) == 0 ? &room : NULL;
    covey_status begun = writer ? begin_file(path, graph, weights, writer) : COVEY_OK;
    covey_status status = cv_group_share_failure(graph->group, begun);
    if (weights->shape->embedding)
        CV_THEN(status, append_embeddings(graph, weights, writer));
    return writer && begun == COVEY_OK ? cv_safetensors_end(writer, status) : status;
}

static covey_status read_shape(cv_sage_model *model, size_t classes)
{
    const cv_safetensors *file = &model->file;
    cv_sage_shape *shape = &model->shape;
    bool links =
        strcmp(cv_safetensors_text(&model->file, "task"), cv_sage_task_names[CV_SAGE_LINK]) == 0;
    bool has_embeddings = json_object_get(file->header, EMBEDDINGS);
    size_t tensors = json_object_size(file->header) - 1 - has_embeddings;
    cv_tensor first = {.name = "convs.0.lin_l.weight"};
    model->embeddings = (cv_tensor){.name = EMBEDDINGS};
    CV_TRY(cv_safetensors_find(file, &first));
    if (has_embeddings)
        CV_TRY(cv_safetensors_find(file, &model->embeddings));
    if (tensors % TENSORS_PER_LAYER || tensors / TENSORS_PER_LAYER > COVEY_MAX_HOPS ||
        first.rows == 0 || first.columns == 0 || first.columns < model->embeddings.columns ||
        (!links && classes == 0))
        return cv_fail(COVEY_ERR_INPUT, "%s: these are not the tensors of a GraphSAGE model",
                       file->path);
    *shape =
        (cv_sage_shape){links ? CV_SAGE_LINK : CV_SAGE_NODE, (int)(tensors / TENSORS_PER_LAYER),
                        first.columns - model->embeddings.columns, model->embeddings.columns};
    return cv_sage_shape_lay_out(shape, first.rows, links ? first.rows : classes);
}

static covey_status read_embeddings(void *context, covey_ids ids, float *rows)
{
    const cv_tensor *embeddings = context;
    size_t row_bytes = embeddings->columns * sizeof *rows;
    CV_TRY(cv_ids_check(ids, (int64_t)embeddings->rows));
    for (size_t i = 0; i < ids.count; i++)
        memcpy(rows + i * embeddings->columns,
               (const char *)embeddings->values + (size_t)cv_id_at(ids, i) * row_bytes, row_bytes);
    return COVEY_OK;
}

static covey_status read_model(cv_sage_model *model, const json_t *classes)
{
    float *parameters;
    CV_TRY(read_shape(model, json_array_size(classes)));
    CV_TRY(CV_ARENA_NEW(&model->arena, parameters, model->shape.parameters));
    CV_TRY(CV_ARENA_NEW(&model->arena, model->class_names, json_array_size(classes)));
    for (size_t i = 0; i < json_array_size(classes); i++) {
        const char *name = json_string_value(json_array_get(classes, i));
        CV_TRY(CV_ARENA_COPY(&model->arena, model->class_names[i], name ? name : ""));
    }
    for (int i = 0; i < TENSORS_PER_LAYER * model->shape.depth; i++) {
        cv_tensor found;
        size_t at = describe(&model->shape, i, &found);
        CV_TRY(cv_safetensors_expect(&model->file, &found));
        cv_tensor_transpose(found.values, found.rows, CV_MAX(found.columns, 1), parameters + at);
    }
    model->weights =
        (cv_sage_weights){&model->shape, parameters, read_embeddings, &model->embeddings};
    return COVEY_OK;
}

covey_status cv_sage_load(cv_safetensors *file, cv_sage_model *model)
{
    model->file = *file;
    *file = (cv_safetensors){0};
    CV_TRY(cv_safetensors_check_format(&model->file, CV_SAGE_FORMAT, VERSION));
    json_t *classes = json_loads(cv_safetensors_text(&model->file, "classes"), 0, NULL);
    covey_status status = read_model(model, classes);
    json_decref(classes);
    return status;
}

void cv_sage_model_free(cv_sage_model *model)
{
    cv_safetensors_close(&model->file);
    cv_arena_free(&model->arena);
}

covey_status cv_sage_model_check(const cv_sage_model *model, const covey_graph *graph,
                                 const char *name)
{
    const covey_node_type *nodes = covey_graph_node_type(graph, 0);
    if ((size_t)nodes->features != model->shape.features)
        return cv_fail(COVEY_ERR_MISMATCH,
                       "%s: the nodes have %d features, and the model takes %zu (for LIBSVM, see "
                       "import's --feature-count)",
                       name, nodes->features, model->shape.features);
    if (model->shape.embedding && strcmp(cv_safetensors_text(&model->file, "nodes"),
                                         cv_hex_of(cv_graph_nodes_checksum(graph, 0)).text) != 0)
        return cv_fail(COVEY_ERR_MISMATCH,
                       "%s: the model's embeddings are for other nodes; give a graph with the same "
                       "%zu ids, in the order that it was trained on",
                       name, model->embeddings.rows);
    return COVEY_OK;
}
