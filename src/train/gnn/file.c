#include "train/gnn/file.h"

#include "graph/graph.h"
#include "rows/rows.h"

/* A model has the lowest version that can use it: the first would not scale the features. */
#define PLAIN_VERSION "1"
#define VERSION "2"
#define EMBEDDINGS "embedding.weight"
#define PIECE_BYTES ((size_t)4 << 20)

#define FORMAT_PREFIX "covey-"
#define MOST_TENSORS (3 * COVEY_MAX_HOPS + 1)

static size_t tensors_per_layer(const cv_shape *shape)
{
    return shape->kind->matrices + 1;
}

/* Names and shapes one tensor, and returns where its transpose lies among the parameters. */
static size_t describe(const cv_shape *shape, size_t index, cv_tensor *tensor)
{
    size_t l = index / tensors_per_layer(shape);
    size_t which = index % tensors_per_layer(shape);
    const cv_layer *layer = &shape->layers[l];
    bool is_bias = which == shape->kind->matrices;
    snprintf(tensor->name, sizeof tensor->name, "convs.%zu.%s", l, shape->kind->tensors[which]);
    tensor->rows = layer->out;
    tensor->columns = is_bias ? 0 : layer->in;
    return is_bias ? layer->bias : layer->weights + which * layer->in * layer->out;
}

static json_t *metadata_of(const covey_graph *graph, const cv_gnn_weights *weights)
{
    const cv_shape *shape = weights->shape;
    const covey_node_type *nodes = covey_graph_node_type(graph, 0);
    json_t *classes = weights->task->has_classes ? json_array() : NULL;
    for (int i = 0; classes && i < nodes->classes; i++)
        json_array_append_new(classes, json_string(nodes->class_names[i]));
    char *classes_text = classes ? json_dumps(classes, JSON_COMPACT) : NULL;
    cv_hex checksum = cv_hex_of(cv_graph_nodes_checksum(graph, 0));
    char *columns_text = json_dumps(cv_graph_columns(graph, 0), JSON_COMPACT);
    json_t *metadata =
        json_pack("{ss+ ss ss ss* ss* ss*}", "covey_format", FORMAT_PREFIX, shape->kind->name,
                  "covey_version", cv_graph_scaled_columns(graph, 0) ? VERSION : PLAIN_VERSION,
                  "task", weights->task->name, "classes", classes_text, "nodes",
                  shape->embedding ? checksum.text : NULL, "columns", columns_text);
    free(columns_text);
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
                               const cv_gnn_weights *weights, cv_safetensors_writer *writer)
{
    const cv_shape *shape = weights->shape;
    cv_tensor tensors[MOST_TENSORS];
    size_t count = tensors_per_layer(shape) * (size_t)shape->depth;
    float *values;
    CV_TRY(check_finite(weights->parameters, shape->parameters));
    CV_TRY(CV_NEW(values, shape->parameters));
    for (size_t i = 0; i < count; i++) {
        size_t at = describe(shape, i, &tensors[i]);
        cv_tensor_transpose(weights->parameters + at, CV_MAX(tensors[i].columns, 1),
                            tensors[i].rows, values + at);
        tensors[i].values = values + at;
    }
    if (shape->embedding)
        tensors[count++] = (cv_tensor){.name = EMBEDDINGS,
                                       .rows = (size_t)covey_graph_node_type(graph, 0)->count,
                                       .columns = shape->embedding};
    json_t *metadata = metadata_of(graph, weights);
    covey_status status = cv_safetensors_begin(writer, path, metadata, tensors, count);
    json_decref(metadata);
    free(values);
    return status;
}

/* `writer` is NULL on the workers that only serve their rows. */
static covey_status append_embeddings(covey_graph *graph, const cv_gnn_weights *weights,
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

static covey_status read_shape(cv_gnn_model *model, size_t classes)
{
    const cv_safetensors *file = &model->file;
    cv_shape *shape = &model->shape;
    const cv_task *task = model->weights.task;
    bool has_embeddings = json_object_get(file->header, EMBEDDINGS);
    size_t tensors = json_object_size(file->header) - 1 - has_embeddings;
    size_t depth = tensors / tensors_per_layer(shape);
    cv_tensor first = {0};
    describe(shape, shape->kind->matrices - 1, &first);
    model->embeddings = (cv_tensor){.name = EMBEDDINGS};
    CV_TRY(cv_safetensors_find(file, &first));
    if (has_embeddings)
        CV_TRY(cv_safetensors_find(file, &model->embeddings));
    if (tensors % tensors_per_layer(shape) || depth == 0 || depth > COVEY_MAX_HOPS ||
        first.rows == 0 || first.columns == 0 || first.columns < model->embeddings.columns ||
        (task->has_classes && classes == 0))
        return cv_fail(COVEY_ERR_INPUT, "%s: these are not the tensors of a %s model", file->path,
                       shape->kind->title);
    shape->depth = (int)depth;
    shape->embedding = model->embeddings.columns;
    shape->features = first.columns - shape->embedding;
    return cv_shape_lay_out(shape, first.rows, task->has_classes ? classes : first.rows);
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

static covey_status read_model(cv_gnn_model *model, const json_t *classes)
{
    float *parameters;
    CV_TRY(read_shape(model, json_array_size(classes)));
    CV_TRY(CV_ARENA_NEW(&model->arena, parameters, model->shape.parameters));
    CV_TRY(CV_ARENA_NEW(&model->arena, model->class_names, json_array_size(classes)));
    for (size_t i = 0; i < json_array_size(classes); i++) {
        const char *name = json_string_value(json_array_get(classes, i));
        CV_TRY(CV_ARENA_COPY(&model->arena, model->class_names[i], name ? name : ""));
    }
    for (size_t i = 0; i < tensors_per_layer(&model->shape) * (size_t)model->shape.depth; i++) {
        cv_tensor found;
        size_t at = describe(&model->shape, i, &found);
        CV_TRY(cv_safetensors_expect(&model->file, &found));
        cv_tensor_transpose(found.values, found.rows, CV_MAX(found.columns, 1), parameters + at);
    }
    model->weights.parameters = parameters;
    return COVEY_OK;
}

covey_status cv_gnn_load(cv_safetensors *file, cv_gnn_model *model)
{
    model->file = *file;
    *file = (cv_safetensors){0};
    const char *format = cv_safetensors_text(&model->file, "covey_format");
    const char *name = cv_safetensors_text(&model->file, "task");
    const cv_task *const *task = cv_tasks;
    if (strncmp(format, FORMAT_PREFIX, strlen(FORMAT_PREFIX)) == 0)
        model->shape.kind = cv_layer_kind_named(format + strlen(FORMAT_PREFIX));
    while (name[0] && *task && strcmp((*task)->name, name) != 0)
        task++;
    if (!model->shape.kind || !*task)
        return cv_fail(COVEY_ERR_MISMATCH,
                       "%s: this Covey does not know the model's %s \"%s\"; upgrade Covey",
                       model->file.path, model->shape.kind ? "task" : "format",
                       model->shape.kind ? name : format);
    if (strcmp(cv_safetensors_text(&model->file, "covey_version"), PLAIN_VERSION) != 0)
        CV_TRY(cv_safetensors_check_format(&model->file, format, VERSION));
    model->weights = (cv_gnn_weights){.task = *task,
                                      .shape = &model->shape,
                                      .pull = read_embeddings,
                                      .context = &model->embeddings};
    json_t *classes = json_loads(cv_safetensors_text(&model->file, "classes"), 0, NULL);
    covey_status status = read_model(model, classes);
    json_decref(classes);
    return status;
}

void cv_gnn_model_free(cv_gnn_model *model)
{
    cv_safetensors_close(&model->file);
    cv_arena_free(&model->arena);
}

covey_status cv_gnn_model_check(const cv_gnn_model *model, const covey_graph *graph,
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
