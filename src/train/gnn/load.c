#include "train/gnn/file.h"

#include "rows/rows.h"

/* A file without a description has one type of node and of edge, and its tensors say the rest. */
static covey_status describe_by_tensors(cv_gnn_model *model, size_t classes)
{
    const cv_safetensors *file = &model->file;
    const cv_layer_kind *kind = model->shape.kind;
    cv_tensor first = {0};
    size_t tensors = json_object_size(file->header) - 1 - (model->embeddings.values != NULL);
    size_t per_layer = kind->matrices + 1;
    snprintf(first.name, sizeof first.name, "convs.0.%s", kind->matrices ? kind->tensors[1] : "");
    CV_TRY(cv_safetensors_find(file, &first));
    int embedding = (int)model->embeddings.columns;
    int hidden = (int)first.rows;
    model->description =
        json_pack("{si si si si si s[{sI si si ss so*}] s[{si si}]}", "layers",
                  tensors % per_layer ? 0 : (int)(tensors / per_layer), "hidden", hidden, "heads",
                  1, "outputs", model->weights.task->learns_edges ? hidden : (int)classes, "target",
                  0, "node_types", "count", (json_int_t)model->embeddings.rows, "features",
                  (int)first.columns - embedding, "embedding", embedding, "nodes",
                  cv_safetensors_text(file, "nodes"), "columns",
                  json_loads(cv_safetensors_text(file, "columns"), 0, NULL), "edge_types", "source",
                  0, "target", 0);
    return COVEY_OK;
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

static covey_status read_shape(cv_gnn_model *model, size_t classes)
{
    const cv_safetensors *file = &model->file;
    const char *network = cv_safetensors_text(file, "network");
    int64_t rows;
    model->embeddings = (cv_tensor){.name = CV_EMBEDDINGS_TENSOR};
    if (json_object_get(file->header, CV_EMBEDDINGS_TENSOR))
        CV_TRY(cv_safetensors_find(file, &model->embeddings));
    if (network[0])
        model->description = json_loads(network, 0, NULL);
    else
        CV_TRY(describe_by_tensors(model, classes));
    CV_TRY(cv_description_read(model->description, file->path, model->weights.task, &model->shape,
                               &model->weights.type, &rows));
    CV_TRY(cv_shape_lay_out(&model->shape));
    model->embeddings.rows = (size_t)rows;
    model->embeddings.columns = model->shape.embedding;
    return model->shape.embedding ? cv_safetensors_expect(file, &model->embeddings) : COVEY_OK;
}

static covey_status read_labels(cv_gnn_model *model, const json_t *classes)
{
    const cv_task *task = model->weights.task;
    size_t count = json_array_size(classes);
    cv_scaling *scaling = &model->scaling;
    if (task->labels == CV_NODE_QUANTITIES)
        count =
            cv_parse_number(cv_safetensors_text(&model->file, "center"), '.', &scaling->center) &&
            cv_parse_number(cv_safetensors_text(&model->file, "scale"), '.', &scaling->scale);
    if (!task->learns_edges && count != model->shape.outputs)
        return cv_fail(COVEY_ERR_INPUT, "%s: damaged: the labels do not fit the outputs",
                       model->file.path);
    CV_TRY(CV_ARENA_NEW(&model->arena, model->class_names, json_array_size(classes)));
    for (size_t i = 0; i < json_array_size(classes); i++) {
        const char *name = json_string_value(json_array_get(classes, i));
        CV_TRY(CV_ARENA_COPY(&model->arena, model->class_names[i], name ? name : ""));
    }
    return COVEY_OK;
}

/* The tensors are all found first, so that a file cannot ask for memory that it does not fill. */
static covey_status read_parameters(cv_gnn_model *model, const cv_pieces *pieces)
{
    cv_tensor *tensors;
    float *parameters;
    CV_TRY(CV_ARENA_NEW(&model->arena, tensors, pieces->count));
    for (size_t i = 0; i < pieces->count; i++) {
        tensors[i] = cv_tensor_of(&pieces->data[i]);
        CV_TRY(cv_safetensors_expect(&model->file, &tensors[i]));
    }
    CV_TRY(CV_ARENA_NEW(&model->arena, parameters, model->shape.parameters));
    for (size_t i = 0; i < pieces->count; i++) {
        const char *value = tensors[i].values;
        for (size_t row = 0; row < tensors[i].rows; row++)
            for (size_t k = 0; k < CV_MAX(tensors[i].columns, 1); k++, value += sizeof(float))
                memcpy(&parameters[cv_piece_place(&pieces->data[i], row, k)], value, sizeof(float));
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
    if (strncmp(format, CV_GNN_FORMAT_PREFIX, strlen(CV_GNN_FORMAT_PREFIX)) == 0)
        model->shape.kind = cv_layer_kind_named(format + strlen(CV_GNN_FORMAT_PREFIX));
    while (name[0] && *task && strcmp((*task)->name, name) != 0)
        task++;
    if (!model->shape.kind || !*task)
        return cv_fail(COVEY_ERR_MISMATCH,
                       "%s: this Covey does not know the model's %s \"%s\"; upgrade Covey",
                       model->file.path, model->shape.kind ? "task" : "format",
                       model->shape.kind ? name : format);
    if (strcmp(cv_safetensors_text(&model->file, "covey_version"), CV_GNN_PLAIN_VERSION) != 0)
        CV_TRY(cv_safetensors_check_format(&model->file, format, CV_GNN_VERSION));
    model->weights = (cv_gnn_weights){.task = *task,
                                      .shape = &model->shape,
                                      .pull = read_embeddings,
                                      .context = &model->embeddings};
    json_t *classes = json_loads(cv_safetensors_text(&model->file, "classes"), 0, NULL);
    cv_pieces pieces = {0};
    covey_status status = read_shape(model, json_array_size(classes));
    CV_THEN(status, read_labels(model, classes));
    CV_THEN(status, cv_pieces_list(&model->shape, &pieces));
    CV_THEN(status, read_parameters(model, &pieces));
    free(pieces.data);
    json_decref(classes);
    return status;
}

void cv_gnn_model_free(cv_gnn_model *model)
{
    json_decref(model->description);
    cv_shape_free(&model->shape);
    cv_safetensors_close(&model->file);
    cv_arena_free(&model->arena);
}
