#include "prediction.h"

#include "base/base.h"
#include "train/train.h"

#include <math.h>

static void print_rows(const cv_boost_model *model, const cv_floats *values, size_t rows,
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
    CV_THEN(status, prediction_read_rows(request, &model.schema, &read));
    CV_THEN(status, cv_boost_share(&model.schema, &read, false, 0, 1, &rows));
    CV_THEN(status,
            cv_predict_rows(model.handle, &rows, model.schema.classes.count > 0, threads, &values));
    if (status == COVEY_OK)
        print_rows(&model, &values, read.count, &request->out);
    free(values.data);
    cv_rows_close(&read);
    cv_boost_model_free(&model);
    return status;
}
