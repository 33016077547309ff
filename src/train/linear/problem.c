#include "train/linear/problem.h"

#include "base/hash.h"
#include "group/group.h"

#include <float.h>
#include <math.h>

#define MOST_NUMERIC_CLASSES 32

/* Of a feature's values that are not 0. Sums are taken about the first, which keeps their digits.
 */
typedef struct moments {
    double count;
    double zeros; /* that a column has in writing */
    double first;
    double sum;
    double squares;
} moments;

static void add_value(moments *self, double value)
{
    if (value == 0) {
        self->zeros++;
        return;
    }
    self->first = self->count++ == 0 ? value : self->first;
    self->sum += value - self->first;
    self->squares += (value - self->first) * (value - self->first);
}

/* A sparse feature, or one that is 0 or one other value, keeps its zeros, and its other values get
 * a mean square of 1. The rest get a mean of 0 and a deviation of 1. */
static cv_feature standardise(const moments *self, double present)
{
    if (self->count == 0)
        return (cv_feature){0, 1};
    double zeros = present - self->count;
    double offset = (self->sum - zeros * self->first) / present;
    double mean = self->first + offset;
    bool centers = 2 * self->count > present && self->squares > 0;
    double square =
        centers ? (self->squares + zeros * self->first * self->first) / present - offset * offset
                : (self->squares + 2 * self->first * self->sum) / self->count +
                      self->first * self->first;
    return (cv_feature){centers ? (float)mean : 0, (float)fmin(1 / sqrt(fmax(square, 0)), FLT_MAX),
                        (float)mean};
}

static covey_status measure_features(const cv_rows *rows, cv_linear_problem *self)
{
    cv_linear_model *model = &self->model;
    const cv_schema *schema = &model->schema;
    /* Pages of a wide and sparse array that stay zero cost nothing. */
    moments *columns = calloc(schema->width, sizeof *columns);
    if (!columns)
        return cv_fail(COVEY_ERR_MEMORY, "out of memory for %zu features", schema->width);
    for (size_t i = 0; i < rows->starts[rows->count]; i++)
        add_value(&columns[rows->entries[i].index], rows->entries[i].value);
    for (size_t feature = 0; feature <= model->features; feature++)
        self->features[feature].factor = 1;
    for (size_t c = schema->index_base; c < schema->width; c++) {
        if (!schema->is_libsvm && schema->fields.data[c].kind == CV_FIELD_TEXT)
            continue;
        size_t feature = schema->is_libsvm ? c - schema->index_base : model->firsts[c];
        double present =
            schema->is_libsvm ? (double)rows->count : columns[c].count + columns[c].zeros;
        self->features[feature] = standardise(&columns[c], present);
        model->centers[feature] = self->features[feature].center;
    }
    free(columns);
    return cv_linear_list_centered(model);
}

static void measure_labels(const cv_rows *rows, cv_linear_summary *summary)
{
    double count = (double)rows->count;
    double squares = 0;
    for (size_t row = 0; summary->loss == CV_LOSS_SQUARED && row < rows->count; row++)
        summary->label_mean += rows->labels[row] / count;
    for (size_t row = 0; summary->loss == CV_LOSS_SQUARED && row < rows->count; row++)
        squares += pow(rows->labels[row] - summary->label_mean, 2);
    summary->label_deviation = squares > 0 ? sqrt(squares / count) : 1;
}

static covey_status write_standardised(const cv_rows *rows, cv_linear_problem *self)
{
    cv_linear_summary *summary = &self->summary;
    cv_linear_model *model = &self->model;
    uint64_t *counts;
    CV_TRY(CV_ARENA_NEW(&model->arena, counts, model->features + 1));
    float largest = 0;
    for (size_t row = 0; row < rows->count; row++) {
        CV_TRY(cv_linear_expand(model, rows, row));
        cv_sparse_entry *entries = model->expanded.data;
        float square = 0;
        for (size_t i = 0; i < model->expanded.count; i++) {
            entries[i].value *= self->features[entries[i].index].factor;
            counts[entries[i].index]++;
            square += entries[i].value * entries[i].value;
        }
        largest = CV_MAX(largest, square);
        summary->mean_square += square / (double)rows->count;
        float label = (float)((rows->labels[row] - summary->label_mean) / summary->label_deviation);
        CV_TRY(cv_rows_append(&self->train, CV_ROW_LABELS, &label, sizeof label));
        CV_TRY(cv_rows_add(&self->train, entries, model->expanded.count));
    }
    summary->largest = sqrt((double)largest);
    for (size_t feature = 0; feature <= model->features; feature++)
        self->features[feature].rows = (float)counts[feature];
    return cv_rows_seal(&self->train);
}

/* The summary, the schema's text, and then the features. */
static covey_status write_description(const char *folder, uint64_t checksum,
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
    CV_THEN(status, cv_scratch_append(file, self->features,
                                      (self->model.features + 1) * sizeof *self->features));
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
    CV_TRY(cv_linear_lay_out(model, path));
    CV_TRY(CV_ARENA_NEW(&model->arena, self->features, model->features + 1));
    CV_TRY(measure_features(rows, self));
    measure_labels(rows, &self->summary);
    CV_TRY(cv_rows_create(folder, "train", &self->train));
    CV_TRY(write_standardised(rows, self));
    return write_description(folder, cv_rows_checksum(rows), self);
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
    CV_TRY(cv_linear_lay_out(model, path));
    size_t bytes = (model->features + 1) * sizeof *self->features;
    if (file.bytes != at + length + 1 + bytes)
        return cv_fail(COVEY_ERR_IO, "%s: the file has changed; run the command again", path);
    CV_TRY(CV_ARENA_NEW(&model->arena, self->features, model->features + 1));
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

covey_status cv_linear_problem_solve(cv_linear_problem *self, const float *weights)
{
    cv_linear_model *model = &self->model;
    size_t outputs = model->outputs;
    size_t count = (model->features + 1) * outputs;
    if (!model->weights)
        CV_TRY(CV_ARENA_NEW(&model->arena, model->weights, count));
    for (size_t i = 0; i < count; i++)
        model->weights[i] =
            (float)((double)weights[i] * self->features[i / outputs].factor *
                        self->summary.label_deviation +
                    (i / outputs == model->features ? self->summary.label_mean : 0));
    /* A number that was never missing in training counts as its mean where it is. */
    for (size_t field = 0; field < model->schema.fields.count; field++) {
        const cv_feature *value = &self->features[model->firsts[field]];
        float *pair = model->weights + model->firsts[field] * outputs;
        bool is_number = model->schema.fields.data[field].kind != CV_FIELD_TEXT;
        for (size_t k = 0; is_number && value[1].rows == 0 && k < outputs; k++)
            pair[outputs + k] = pair[k] * (value->mean - value->center) + 0.0f;
    }
    if (!cv_all_finite(COVEY_FLOAT32, model->weights, count))
        return cv_fail(COVEY_ERR_NUMERIC, "a weight of the model is not finite; lower --lr");
    return COVEY_OK;
}
