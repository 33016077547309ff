/* `covey predict` for the models of rows: boosted trees and linear models. */
#include "predict/prediction.h"

#include <strings.h>

/* What both kinds of model share. It starts zeroed but for the first. */
typedef struct job {
    prediction *request;
    cv_rows rows;
    cv_row_ids ids;
    const char *next_id;
    bool replaces_count; /* the rows' own ids are named id too */
    class_columns classes;
    size_t outputs;
    double *values;
} job;

static covey_status read_rows(job *self, const cv_schema *schema)
{
    const prediction *request = self->request;
    cv_read_options options = {.reading = request->reading};
    self->ids.column = request->id_column;
    if (request->pairs || request->embeddings)
        return cv_fail(COVEY_ERR_ARGUMENT, "--pairs and --embeddings are for models of graphs");
    if (request->out.has_all_classes && !schema->classes.count)
        return cv_fail(COVEY_ERR_ARGUMENT, "--probabilities needs a model of classes");
    CV_TRY(cv_rows_create(options.reading.scratch_folder, NULL, &self->rows));
    return cv_read_for_prediction(request->data, &options, schema, &self->ids, &self->rows);
}

/* Some of Parquet's readers take ID and id for one name. */
static bool is_taken(const char *name)
{
    static const char *const own[] = {"id", "label", "probability", "score", "prediction"};
    for (size_t i = 0; i < CV_COUNT(own); i++)
        if (strcasecmp(name, own[i]) == 0)
            return true;
    return false;
}

static covey_status print_header(job *self)
{
    answers *out = &self->request->out;
    const char *name = self->ids.name;
    self->next_id = self->ids.texts.data;
    self->replaces_count = strcmp(name, "id") == 0;
    CV_TRY(CV_NEW(self->values, self->outputs + self->classes.count + 1));
    answers_column(out, CV_DUCKDB_INTEGER, "id");
    if (self->classes.count)
        answers_class_columns(out, &self->classes);
    for (size_t k = 0; !self->classes.count && k < self->outputs; k++)
        answers_column(out, CV_DUCKDB_REAL, self->outputs > 1 ? "prediction%zu" : "prediction", k);
    if (name[0] && !self->replaces_count)
        answers_column(out, CV_DUCKDB_INTEGER, "%s%s", is_taken(name) ? "input_" : "", name);
    answers_end_row(out);
    return COVEY_OK;
}

/* From `values`. */
static void print_row(job *self, size_t row)
{
    answers *out = &self->request->out;
    if (self->replaces_count)
        answers_text(out, self->next_id);
    else
        answers_number(out, 15, (double)row);
    if (self->classes.count)
        answers_margins(out, &self->classes, self->values, self->outputs);
    for (size_t k = 0; !self->classes.count && k < self->outputs; k++)
        answers_number(out, 9, self->values[k]);
    if (self->next_id && !self->replaces_count)
        answers_text(out, self->next_id);
    if (self->next_id)
        self->next_id += strlen(self->next_id) + 1;
    answers_end_row(out);
}

static void end_job(job *self)
{
    cv_rows_close(&self->rows);
    free(self->ids.texts.data);
    free(self->values);
}

static covey_status print_boosted(job *self, const cv_boost_model *model, const cv_floats *values)
{
    self->classes = (class_columns){model->schema.classes.data, model->schema.classes.count, 7,
                                    model->is_hinge};
    self->outputs = values->count / self->rows.count;
    CV_TRY(print_header(self));
    for (size_t row = 0; row < self->rows.count; row++) {
        for (size_t k = 0; k < self->outputs; k++)
            self->values[k] = values->data[row * self->outputs + k];
        print_row(self, row);
    }
    return COVEY_OK;
}

covey_status predict_boost(prediction *request, const char *path)
{
    job self = {request};
    cv_boost_model model = {0};
    covey_rows rows;
    cv_floats values = {0};
    int threads = request->reading.threads ? (int)request->reading.threads : cv_cpu_cores();
    covey_status status = cv_boost_load(path, threads, &model);
    CV_THEN(status, read_rows(&self, &model.schema));
    CV_THEN(status, cv_boost_share(&model.schema, &self.rows, false, 0, 1, &rows));
    CV_THEN(status,
            cv_predict_rows(model.handle, &rows, model.schema.classes.count > 0, threads, &values));
    CV_THEN(status, print_boosted(&self, &model, &values));
    free(values.data);
    end_job(&self);
    cv_boost_model_free(&model);
    return status;
}

static covey_status print_linear(job *self, cv_linear_model *model)
{
    self->classes = (class_columns){model->schema.classes.data, model->schema.classes.count, 6,
                                    model->loss == CV_LOSS_HINGE};
    self->outputs = model->outputs;
    CV_TRY(print_header(self));
    for (size_t row = 0; row < self->rows.count; row++) {
        CV_TRY(cv_linear_score(model, &self->rows, row, self->values));
        print_row(self, row);
    }
    return COVEY_OK;
}

covey_status predict_linear(prediction *request, const cv_safetensors *file)
{
    job self = {request};
    cv_linear_model model = {0};
    covey_status status = cv_linear_load(file, &model);
    CV_THEN(status, read_rows(&self, &model.schema));
    CV_THEN(status, print_linear(&self, &model));
    end_job(&self);
    cv_linear_free(&model);
    return status;
}
