#include "graph/import/scaling.h"

#include "graph/store/format.h"

#include <math.h>

#define LARGEST 10
#define LEAST_DEVIATION 1e-3

/* The first row's value is subtracted in the sums, for precision. */
typedef struct moments {
    double nonzeros;
    double sum;
    double squares;
} moments;

/* A column that is mostly 0 keeps its zeros, and its other values get a mean square of 1. */
static json_t *scaling_of(const moments *self, double first, double count)
{
    double mean = first + self->sum / count;
    double variance = fmax(self->squares / count - pow(self->sum / count, 2), 0);
    bool is_dense = 2 * self->nonzeros > count;
    double center = is_dense ? mean : 0;
    double scale =
        sqrt(is_dense ? variance : (variance + mean * mean) * count / fmax(self->nonzeros, 1));
    scale = scale > 1e-30 ? scale : 1;
    if (fabs(center) <= LARGEST && scale <= LARGEST && (scale >= LEAST_DEVIATION || !is_dense))
        return json_object();
    return json_pack("{sf sf}", "center", (double)(float)center, "scale", scale);
}

covey_status cv_describe_scaling(const cv_node_source *nodes, json_t *columns, bool *has_any)
{
    size_t width = (size_t)nodes->feature_count;
    moments *all;
    CV_TRY(CV_NEW(all, width));
    for (const float *row = nodes->features; row < nodes->features + nodes->count * width;
         row += width) {
        for (size_t i = 0; i < width; i++) {
            double distance = (double)row[i] - nodes->features[i];
            all[i].nonzeros += row[i] != 0;
            all[i].sum += distance;
            all[i].squares += distance * distance;
        }
    }
    int failed = 0;
    for (size_t c = 0, at = 0; c < json_array_size(columns); c++) {
        json_t *column = json_array_get(columns, c);
        if (!json_object_get(column, "categories"))
            failed |= json_object_update_new(
                column, scaling_of(&all[at], nodes->features[at], (double)nodes->count));
        *has_any |= json_object_get(column, "scale") != NULL;
        at += cv_column_width(column);
    }
    free(all);
    return failed ? cv_fail(COVEY_ERR_MEMORY, "out of memory for a manifest") : COVEY_OK;
}
