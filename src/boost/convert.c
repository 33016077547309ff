/* Hands rows to XGBoost, a bounded batch at a time where it allows. */
#include "boost/library.h"
#include "boost/matrix.h"
#include "control/control.h"

#include <math.h>

#define BATCH_NONZEROS ((size_t)1 << 21)
/* Predicting with many trees is slow, and each batch counts as progress. */
#define PREDICTED_ROWS ((size_t)1 << 15)

typedef struct batch {
    cv_uint64s starts;
    cv_uint32s indices;
    cv_floats values;
    cv_interface arrays[3];
} batch;

static void free_batch(batch *self)
{
    free(self->starts.data);
    free(self->indices.data);
    free(self->values.data);
}

static covey_status fill_batch(batch *self, const covey_rows *rows, size_t first, size_t count)
{
    size_t most = count ? cv_row_start(rows, first + count) - cv_row_start(rows, first) : 0;
    CV_TRY(CV_RESERVE(self->starts, count + 1));
    CV_TRY(CV_RESERVE(self->indices, most));
    CV_TRY(CV_RESERVE(self->values, most));
    size_t kept = 0;
    self->starts.data[0] = 0;
    for (size_t row = first; row < first + count; row++) {
        for (size_t at = cv_row_start(rows, row), end = cv_row_start(rows, row + 1); at < end;
             at++) {
            self->indices.data[kept] = cv_nonzero_column(rows, row, at);
            self->values.data[kept] = cv_nonzero_value(rows, at);
            kept += !isnan(self->values.data[kept]);
        }
        self->starts.data[row - first + 1] = kept;
    }
    self->arrays[0] = cv_interface_of(self->starts.data, "<u8", count + 1, 0);
    self->arrays[1] = cv_interface_of(self->indices.data, "<u4", kept, 0);
    self->arrays[2] = cv_interface_of(self->values.data, "<f4", kept, 0);
    cv_control_report_progress();
    return COVEY_OK;
}

static size_t batch_rows(const covey_rows *rows, size_t first, size_t most)
{
    size_t count = 0;
    while (first + count < rows->count && count < most &&
           cv_row_start(rows, first + count) - cv_row_start(rows, first) < BATCH_NONZEROS)
        count++;
    return count;
}

static covey_status mark_categories(const covey_rows *rows, void *handle)
{
    if (!rows->is_categorical || !memchr(rows->is_categorical, true, rows->columns))
        return COVEY_OK;
    const char **types;
    CV_TRY(CV_NEW(types, rows->columns));
    for (size_t column = 0; column < rows->columns; column++)
        types[column] = rows->is_categorical[column] ? "c" : "q";
    covey_status status =
        CV_XGB(XGDMatrixSetStrFeatureInfo(handle, "feature_type", types, rows->columns));
    free(types);
    return status;
}

static covey_status set_base_margins(const covey_rows *rows, size_t first, size_t count,
                                     void *handle)
{
    if (!rows->base_margins || count == 0)
        return COVEY_OK;
    cv_interface array =
        cv_interface_of(rows->base_margins + first * rows->outputs, "<f4", count, rows->outputs);
    return CV_XGB(XGDMatrixSetInfoFromInterface(handle, "base_margin", array.text));
}

covey_status cv_plain_matrix(const covey_rows *rows, size_t first, size_t count, int threads,
                             void **handle)
{
    char config[64];
    batch all = {0};
    snprintf(config, sizeof config, "{\"missing\":NaN,\"nthread\":%d}", threads);
    covey_status status = fill_batch(&all, rows, first, count);
    CV_THEN(status,
            CV_XGB(XGDMatrixCreateFromCSR(all.arrays[0].text, all.arrays[1].text,
                                          all.arrays[2].text, rows->columns, config, handle)));
    free_batch(&all);
    CV_THEN(status, mark_categories(rows, *handle));
    CV_THEN(status, set_base_margins(rows, first, count, *handle));
    return status;
}

typedef struct feeder {
    const covey_rows *rows;
    void *proxy;
    size_t next_row;
    bool has_begun; /* XGBoost needs a batch even of no rows */
    batch present;
    cv_failure failure;
} feeder;

static void start_over(void *context)
{
    feeder *self = context;
    self->next_row = 0;
    self->has_begun = false;
}

static int feed(void *context)
{
    feeder *self = context;
    if (self->has_begun && self->next_row == self->rows->count)
        return 0;
    const cv_interface *arrays = self->present.arrays;
    size_t count = batch_rows(self->rows, self->next_row, BATCH_NONZEROS);
    covey_status status = fill_batch(&self->present, self->rows, self->next_row, count);
    CV_THEN(status, CV_XGB(XGProxyDMatrixSetDataCSR(self->proxy, arrays[0].text, arrays[1].text,
                                                    arrays[2].text, self->rows->columns)));
    CV_THEN(status, mark_categories(self->rows, self->proxy));
    cv_failure_keep(&self->failure, status);
    self->next_row += count;
    self->has_begun = true;
    return status == COVEY_OK;
}

covey_status cv_binned_matrix(const covey_rows *rows, void *reference, int64_t bins, int threads,
                              void **handle)
{
    char config[96];
    feeder self = {.rows = rows};
    snprintf(config, sizeof config, "{\"missing\":NaN,\"nthread\":%d,\"max_bin\":%" PRId64 "}",
             threads, bins);
    CV_TRY(CV_XGB(XGProxyDMatrixCreate(&self.proxy)));
    int result = cv_xgb.XGQuantileDMatrixCreateFromCallback(&self, self.proxy, reference,
                                                            start_over, feed, config, handle);
    cv_failure_keep(&self.failure, cv_xgboost_check(result));
    cv_xgb.XGDMatrixFree(self.proxy);
    free_batch(&self.present);
    CV_TRY(cv_failure_raise(&self.failure));
    return set_base_margins(rows, 0, rows->count, *handle);
}

static covey_status set_array(void *handle, const char *field, const void *values, const char *type,
                              size_t count)
{
    return CV_XGB(
        XGDMatrixSetInfoFromInterface(handle, field, cv_interface_of(values, type, count, 0).text));
}

static covey_status list_groups(const covey_rows *rows, cv_uint32s *sizes, cv_floats *weights)
{
    for (size_t row = 0; row < rows->count; row++) {
        if (row == 0 || rows->groups[row] != rows->groups[row - 1]) {
            CV_TRY(CV_PUSH(*sizes, 0));
            CV_TRY(CV_PUSH(*weights, rows->weights ? rows->weights[row] : 1));
        }
        sizes->data[sizes->count - 1]++;
    }
    return COVEY_OK;
}

covey_status cv_label_matrix(const covey_rows *rows, void *handle)
{
    cv_interface labels = cv_interface_of(rows->labels, "<f4", rows->count, rows->targets);
    CV_TRY(CV_XGB(XGDMatrixSetInfoFromInterface(handle, "label", labels.text)));
    if (rows->lower_bounds) {
        CV_TRY(set_array(handle, "label_lower_bound", rows->lower_bounds, "<f4", rows->count));
        CV_TRY(set_array(handle, "label_upper_bound", rows->upper_bounds, "<f4", rows->count));
    }
    if (rows->feature_weights)
        CV_TRY(set_array(handle, "feature_weights", rows->feature_weights, "<f4", rows->columns));
    if (!rows->groups || rows->count == 0)
        return rows->weights ? set_array(handle, "weight", rows->weights, "<f4", rows->count)
                             : COVEY_OK;
    cv_uint32s sizes = {0};
    cv_floats weights = {0};
    covey_status status = list_groups(rows, &sizes, &weights);
    CV_THEN(status, set_array(handle, "group", sizes.data, "<u4", sizes.count));
    if (rows->weights)
        CV_THEN(status, set_array(handle, "weight", weights.data, "<f4", weights.count));
    free(sizes.data);
    free(weights.data);
    return status;
}

covey_status cv_predict(void *booster, void *handle, cv_prediction kind, const float **values,
                        size_t *count)
{
    char config[128];
    const uint64_t *shape;
    uint64_t dimensions;
    snprintf(config, sizeof config,
             "{\"type\":%d,\"training\":%s,\"iteration_begin\":0,\"iteration_end\":0,"
             "\"strict_shape\":true}",
             kind != CV_VALUES, kind == CV_TRAINING_MARGINS ? "true" : "false");
    CV_TRY(
        CV_XGB(XGBoosterPredictFromDMatrix(booster, handle, config, &shape, &dimensions, values)));
    *count = 1;
    for (size_t i = 0; i < dimensions; i++)
        *count *= shape[i];
    return COVEY_OK;
}

covey_status cv_predict_rows(void *booster, const covey_rows *rows, bool margins, int threads,
                             cv_floats *out)
{
    covey_status status = COVEY_OK;
    for (size_t first = 0, count; status == COVEY_OK && first < rows->count; first += count) {
        void *handle = NULL;
        const float *values = NULL;
        size_t length = 0;
        size_t start = out->count;
        count = batch_rows(rows, first, PREDICTED_ROWS);
        status = cv_plain_matrix(rows, first, count, threads, &handle);
        CV_THEN(status,
                cv_predict(booster, handle, margins ? CV_MARGINS : CV_VALUES, &values, &length));
        CV_THEN(status, CV_RESIZE(*out, start + length));
        if (status == COVEY_OK && length)
            memcpy(out->data + start, values, length * sizeof *values);
        if (handle)
            cv_xgb.XGDMatrixFree(handle);
    }
    return status;
}
