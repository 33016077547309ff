#include "prediction.h"

#include "train/train.h"

#include <math.h>

/* The probability of the chosen class, or for an SVM its output. */
static double confidence(const cv_linear_model *model, const double *outputs, size_t best)
{
    double top = model->outputs == 1 ? fabs(outputs[0]) : outputs[best];
    double sum = model->outputs == 1 ? 1 + exp(-top) : 0;
    for (size_t k = 0; model->outputs > 1 && k < model->outputs; k++)
        sum += exp(outputs[k] - top);
    return model->loss == CV_LOSS_HINGE ? top : 1 / sum;
}

static covey_status print_rows(cv_linear_model *model, const cv_rows *rows, csv_output *out)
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
    CV_THEN(status, prediction_read_rows(request, &model.schema, &rows));
    CV_THEN(status, print_rows(&model, &rows, &request->out));
    cv_rows_close(&rows);
    cv_linear_free(&model);
    return status;
}
