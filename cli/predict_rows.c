/* `covey predict` for the models of rows: boosted trees and linear models. */
#include "console.h"
#include "prediction.h"

#include <math.h>

static covey_status read_rows(const prediction *request, const cv_schema *schema, cv_rows *rows)
{
    const char *folder = getenv("TMPDIR");
    cv_read_options options = {
        .header = request->header, .scratch_folder = folder ? folder : "/tmp", .note = say_note};
    if (request->pairs || request->embeddings)
        return cv_fail(COVEY_ERR_ARGUMENT, "--pairs and --embeddings are for models of graphs");
    CV_TRY(cv_rows_create(options.scratch_folder, NULL, rows));
    return cv_read_other_file(request->data, &options, schema, false, rows);
}

static void print_boosted(const cv_boost_model *model, const cv_floats *values, size_t rows,
                          csv_output *out)
{
    const cv_schema *schema = &model->schema;
    size_t outputs = values->count / rows;
    fputs(schema->classes.count ? (model->is_hinge ? "id,label,score" : "id,label,probability")
          : outputs == 1        ? "id,prediction"
                                : "id",
          stdout);
    for (size_t k = 0; !schema->classes.count && outputs > 1 && k < outputs; k++)
        printf(",prediction%zu", k);
    putchar('\n');
    for (size_t row = 0; row < rows; row++) {
        const float *own = values->data + row * outputs;
        double probability;
        csv_number(out, 15, (double)row);
        if (schema->classes.count) {
            size_t best = cv_boost_class(own, outputs, &probability);
            csv_text(out, best < schema->classes.count ? schema->classes.data[best] : "");
            csv_number(out, 7, model->is_hinge ? fabsf(own[0]) : probability);
        }
        for (size_t k = 0; !schema->classes.count && k < outputs; k++)
            csv_number(out, 9, own[k]);
        csv_end_row(out);
    }
}

covey_status predict_boost(prediction *request, const char *path)
{
    cv_boost_model model = {0};
    cv_rows read = {0};
    covey_rows rows;
    cv_floats values = {0};
    int threads = request->threads ? (int)request->threads : cv_cpu_cores();
    covey_status status = cv_boost_load(path, threads, &model);
    CV_THEN(status, read_rows(request, &model.schema, &read));
    CV_THEN(status, cv_boost_share(&model.schema, &read, false, 0, 1, &rows));
    CV_THEN(status,
            cv_predict_rows(model.handle, &rows, model.schema.classes.count > 0, threads, &values));
    if (status == COVEY_OK)
        print_boosted(&model, &values, read.count, &request->out);
    free(values.data);
    cv_rows_close(&read);
    cv_boost_model_free(&model);
    return status;
}

/* The probability of the chosen class, or for an SVM its output. */
static double confidence(const cv_linear_model *model, const double *outputs, size_t best)
{
    double top = model->outputs == 1 ? fabs(outputs[0]) : outputs[best];
    double sum = model->outputs == 1 ? 1 + exp(-top) : 0;
    for (size_t k = 0; model->outputs > 1 && k < model->outputs; k++)
        sum += exp(outputs[k] - top);
    return model->loss == CV_LOSS_HINGE ? top : 1 / sum;
}

static covey_status print_linear(cv_linear_model *model, const cv_rows *rows, csv_output *out)
{
    static const char *const headers[] = {"id,label,probability", "id,label,score",
                                          "id,prediction"};
    double *outputs;
    CV_TRY(CV_ARENA_NEW(&model->arena, outputs, model->outputs));
    puts(headers[model->loss]);
    for (size_t row = 0; row < rows->count; row++) {
        CV_TRY(cv_linear_score(model, rows, row, outputs));
        size_t best = cv_linear_class(model, outputs);
        csv_number(out, 15, (double)row);
        if (model->loss == CV_LOSS_SQUARED) {
            csv_number(out, 9, outputs[0]);
        } else {
            csv_text(out, model->schema.classes.data[best]);
            csv_number(out, 6, confidence(model, outputs, best));
        }
        csv_end_row(out);
    }
    return COVEY_OK;
}

covey_status predict_linear(prediction *request, const cv_safetensors *file)
{
    cv_linear_model model = {0};
    cv_rows rows = {0};
    covey_status status = cv_linear_load(file, &model);
    CV_THEN(status, read_rows(request, &model.schema, &rows));
    CV_THEN(status, print_linear(&model, &rows, &request->out));
    cv_rows_close(&rows);
    cv_linear_free(&model);
    return status;
}
