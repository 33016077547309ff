#include "train/linear/problem.h"

#include "base/base.h"
#include "train/linear/whiten.h"

#define MOST_NUMERIC_CLASSES 32

/* The features, the first biases and the axes share one block. */
static covey_status allocate(const char *name, cv_linear_problem *self, size_t *bytes)
{
    cv_linear_model *model = &self->model;
    CV_TRY(cv_linear_lay_out(model, name));
    size_t most = CV_MIN(model->features, CV_MOST_WHITENED);
    *bytes = (model->features + 1) * sizeof *self->features +
             (model->outputs + most * most) * sizeof(float);
    self->features = cv_arena_allocate(&model->arena, *bytes, 1);
    if (!self->features)
        return COVEY_ERR_MEMORY;
    self->first_biases = (float *)(self->features + model->features + 1);
    self->axes = self->first_biases + model->outputs;
    return COVEY_OK;
}

/* The summary, the schema's text, and then that block, of `bytes`. */
static covey_status write_description(const char *folder, uint64_t checksum, size_t bytes,
                                      cv_linear_problem *self)
{
    char path[CV_PATH_MAX];
    cv_scratch *file = NULL;
    json_t *schema = cv_schema_to_json(&self->model.schema);
    char *text = schema ? json_dumps(schema, JSON_COMPACT) : NULL;
    json_decref(schema);
    if (!text)
        return cv_fail(COVEY_ERR_MEMORY, "out of memory for the description of the data");
    self->summary.fingerprint = cv_draw(checksum, cv_hash(text, strlen(text)));
    covey_status status = cv_path(path, "%s/problem", folder);
    CV_THEN(status, cv_scratch_create_named(path, &file));
    CV_THEN(status, cv_scratch_append(file, &self->summary, sizeof self->summary));
    CV_THEN(status, cv_scratch_append(file, text, strlen(text) + 1));
    CV_THEN(status, cv_scratch_append(file, self->features, bytes));
    CV_THEN(status, cv_scratch_map(file, &(const void *){NULL}));
    cv_scratch_destroy(file);
    free(text);
    return status;
}

static covey_status standardise_all(const char *path, const cv_rows *rows, const char *folder,
                                    cv_linear_problem *self)
{
    cv_linear_model *model = &self->model;
    if (model->loss == CV_LOSSES)
        model->loss = model->schema.classes.count ? CV_LOSS_LOGISTIC : CV_LOSS_SQUARED;
    self->summary.loss = model->loss;
    size_t bytes;
    CV_TRY(allocate(path, self, &bytes));
    CV_TRY(cv_rows_create(folder, "train", &self->train));
    CV_TRY(cv_linear_standardize(rows, self));
    return write_description(folder, cv_rows_checksum(rows), bytes, self);
}

covey_status cv_linear_problem_make(const char *train, const char *test, cv_read_options options,
                                    cv_loss loss, const char *folder, cv_linear_problem *self)
{
    cv_rows rows = {0};
    cv_schema *schema = &self->model.schema;
    options.labels = loss == CV_LOSSES         ? CV_LABELS_AUTO
                     : loss == CV_LOSS_SQUARED ? CV_LABELS_NUMBERS
                                               : CV_LABELS_CLASSES;
    options.most_numeric_classes = MOST_NUMERIC_CLASSES;
    options.scratch_folder = folder;
    self->model.loss = loss;
    self->summary.has_test = test != NULL;
    covey_status status = cv_rows_create(folder, NULL, &rows);
    CV_THEN(status, cv_read_training_file(train, &options, schema, &rows));
    if (test) {
        CV_THEN(status, cv_rows_create(folder, "test", &self->test));
        CV_THEN(status, cv_read_other_file(test, &options, schema, true, &self->test));
    }
    CV_THEN(status, standardise_all(train, &rows, folder, self));
    cv_rows_close(&rows);
    return status;
}

static covey_status read_description(const char *path, cv_mapping file, cv_linear_problem *self)
{
    cv_linear_model *model = &self->model;
    size_t at = CV_MIN(sizeof self->summary, file.bytes);
    size_t length = strnlen(file.data + at, file.bytes - at);
    json_t *schema = json_loadb(file.data + at, length, 0, NULL);
    covey_status status = cv_schema_from_json(schema, path, &model->schema);
    json_decref(schema);
    CV_TRY(status);
    memcpy(&self->summary, file.data, at);
    model->loss = self->summary.loss;
    size_t bytes;
    CV_TRY(allocate(path, self, &bytes));
    if (file.bytes != at + length + 1 + bytes)
        return cv_fail(COVEY_ERR_IO, "%s: the file has changed; run the command again", path);
    memcpy(self->features, file.data + at + length + 1, bytes);
    for (size_t feature = 0; feature < model->features; feature++)
        model->centers[feature] = self->features[feature].center;
    return cv_linear_list_centered(model);
}

covey_status cv_linear_problem_open(const char *folder, cv_linear_problem *self)
{
    char path[CV_PATH_MAX];
    cv_mapping file;
    CV_TRY(cv_path(path, "%s/problem", folder));
    CV_TRY(cv_mapping_open(path, &file));
    covey_status status = read_description(path, file, self);
    cv_mapping_close(&file);
    CV_TRY(status);
    CV_TRY(cv_rows_open(folder, "train", &self->train));
    return self->summary.has_test ? cv_rows_open(folder, "test", &self->test) : COVEY_OK;
}

void cv_linear_problem_free(cv_linear_problem *self)
{
    cv_linear_free(&self->model);
    cv_rows_close(&self->train);
    cv_rows_close(&self->test);
}
