#include "train/linear/problem.h"

#include "group/group.h"

covey_status cv_linear_problem_lay_out(const char *name, cv_linear_problem *self)
{
    cv_linear_model *model = &self->model;
    CV_TRY(cv_linear_lay_out(model, name));
    size_t most = CV_MIN(model->features, CV_MOST_WHITENED);
    self->bytes = (model->features + 1) * sizeof *self->features +
                  (model->outputs + most * most) * sizeof(float);
    self->features = cv_arena_allocate(&model->arena, self->bytes, 1);
    if (!self->features)
        return COVEY_ERR_MEMORY;
    self->first_biases = (float *)(self->features + model->features + 1);
    self->axes = self->first_biases + model->outputs;
    return COVEY_OK;
}

/* The file has the summary, the schema's text, and then the block of features. */
covey_status cv_linear_problem_save(const char *folder, uint64_t checksum, cv_linear_problem *self)
{
    char path[CV_PATH_MAX];
    const char *text;
    cv_new_file file;
    CV_TRY(cv_schema_describe(&self->model.schema, &text));
    self->summary.fingerprint = cv_draw(checksum, cv_hash(text, strlen(text)));
    CV_TRY(cv_path(path, "%s/problem", folder));
    CV_TRY(cv_new_file_open(&file, path));
    covey_status status = cv_new_file_write(&file, &self->summary, sizeof self->summary);
    CV_THEN(status, cv_new_file_write(&file, text, strlen(text) + 1));
    CV_THEN(status, cv_new_file_write(&file, self->features, self->bytes));
    return cv_new_file_close(&file, status);
}

static covey_status read_description(const char *path, cv_mapping file, cv_linear_problem *self)
{
    cv_linear_model *model = &self->model;
    size_t at = CV_MIN(sizeof self->summary, file.bytes);
    size_t length = strnlen(file.data + at, file.bytes - at);
    CV_TRY(cv_schema_parse(at + length < file.bytes ? file.data + at : "", path, &model->schema));
    memcpy(&self->summary, file.data, at);
    model->loss = self->summary.loss;
    CV_TRY(cv_linear_problem_lay_out(path, self));
    if (file.bytes != at + length + 1 + self->bytes)
        return cv_fail(COVEY_ERR_IO, "%s: the file has changed; run the command again", path);
    memcpy(self->features, file.data + at + length + 1, self->bytes);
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
    CV_TRY(cv_rows_open(folder, "valid", &self->valid));
    return cv_rows_open(folder, "test", &self->test);
}

void cv_linear_problem_free(cv_linear_problem *self)
{
    cv_linear_free(&self->model);
    cv_rows_close(&self->train);
    cv_rows_close(&self->valid);
    cv_rows_close(&self->test);
}

covey_status cv_linear_problem_solve(cv_linear_problem *self, const float *weights)
{
    cv_linear_model *model = &self->model;
    size_t outputs = model->outputs;
    size_t count = (model->features + 1) * outputs;
    if (!model->weights)
        CV_TRY(CV_ARENA_NEW(&model->arena, model->weights, count));
    memcpy(model->weights, weights, count * sizeof *weights);
    size_t whitened = self->summary.whitened;
    for (size_t i = 0; i < whitened * outputs; i++) {
        double sum = 0;
        for (size_t axis = 0; axis < whitened; axis++)
            sum += (double)self->axes[i / outputs * whitened + axis] *
                   weights[model->centered.data[axis] * outputs + i % outputs];
        model->weights[model->centered.data[i / outputs] * outputs + i % outputs] = (float)sum;
    }
    for (size_t i = 0; i < count; i++)
        model->weights[i] =
            (float)((double)model->weights[i] * self->features[i / outputs].factor *
                        self->summary.label_deviation +
                    (i / outputs == model->features ? self->summary.label_mean : 0));
    /* A number that was never missing in training counts as its mean where it is. */
    for (size_t field = 0; field < model->schema.fields.count; field++) {
        const cv_feature *value = &self->features[model->firsts[field]];
        float *pair = model->weights + model->firsts[field] * outputs;
        bool is_number = model->schema.fields.data[field].kind != CV_KIND_TEXT;
        for (size_t k = 0; is_number && value[1].rows == 0 && k < outputs; k++)
            pair[outputs + k] = pair[k] * (value->mean - value->center) + 0.0f;
    }
    if (!cv_all_finite(COVEY_FLOAT32, model->weights, count))
        return cv_fail(COVEY_ERR_NUMERIC, "a weight of the model is not finite; lower --lr");
    return COVEY_OK;
}
