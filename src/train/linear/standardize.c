/* Makes a problem from the user's files, by standardising their rows. */
#include "train/linear/problem.h"

#include "group/group.h"

#include <float.h>
#include <math.h>

/* The covariance is taken from about this many rows. */
#define COVARIANCE_ROWS 50000
#define MEDIAN_ROWS 255
#define MOST_NUMERIC_CLASSES 32
#define MOST_SWEEPS 30
#define NEGLIGIBLE 1e-9
/* Added to each axis's variance, so that one without any is not blown up. */
#define LEAST_VARIANCE 1e-4

/* Of a feature's values that are not 0. The first is subtracted in the sums, for precision. */
typedef struct moments {
    double count;
    double zeros; /* that the file spells out */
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
static cv_feature feature_of(const moments *self, double present)
{
    if (self->count == 0)
        return (cv_feature){.factor = 1};
    double zeros = present - self->count;
    double offset = (self->sum - zeros * self->first) / present;
    double mean = self->first + offset;
    bool centers = 2 * self->count > present && self->squares > 0;
    double square =
        centers ? (self->squares + zeros * self->first * self->first) / present - offset * offset
                : (self->squares + 2 * self->first * self->sum) / self->count +
                      self->first * self->first;
    return (cv_feature){.center = centers ? (float)mean : 0,
                        .factor = (float)fmin(1 / sqrt(fmax(square, 0)), FLT_MAX),
                        .mean = (float)mean};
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
        add_value(&columns[rows->nonzeros[i].index], rows->nonzeros[i].value);
    for (size_t feature = 0; feature <= model->features; feature++)
        self->features[feature].factor = 1;
    for (size_t c = schema->index_base; c < schema->width; c++) {
        if (!schema->is_libsvm && schema->fields.data[c].kind == CV_KIND_TEXT)
            continue;
        size_t feature = schema->is_libsvm ? c - schema->index_base : model->firsts[c];
        double present =
            schema->is_libsvm ? (double)rows->count : columns[c].count + columns[c].zeros;
        self->features[feature] = feature_of(&columns[c], present);
        model->centers[feature] = self->features[feature].center;
    }
    free(columns);
    return cv_linear_list_centered(model);
}

static void measure_quantities(const cv_rows *rows, cv_linear_summary *summary)
{
    double count = (double)rows->count;
    double squares = 0;
    for (size_t row = 0; summary->loss == CV_LOSS_SQUARED && row < rows->count; row++)
        summary->label_mean += rows->labels[row] / count;
    for (size_t row = 0; summary->loss == CV_LOSS_SQUARED && row < rows->count; row++)
        squares += pow(rows->labels[row] - summary->label_mean, 2);
    summary->label_deviation = squares > 0 ? sqrt(squares / count) : 1;
}

static covey_status measure_classes(const cv_rows *rows, cv_linear_problem *self)
{
    cv_linear_model *model = &self->model;
    double *counts;
    CV_TRY(CV_ARENA_NEW(&model->arena, counts, model->schema.classes.count));
    for (size_t row = 0; model->loss == CV_LOSS_LOGISTIC && row < rows->count; row++)
        counts[(size_t)rows->labels[row]]++;
    for (size_t k = 0; model->loss == CV_LOSS_LOGISTIC && k < model->outputs; k++)
        self->first_biases[k] = (float)log(
            model->outputs == 1 ? counts[1] / counts[0]
                                : counts[k] * (double)model->outputs / (double)rows->count);
    return COVEY_OK;
}

/* Classes are told apart where most rows lie, and a long tail takes the mean far from there. The
 * bias makes up for any centre, so this changes only how fast the optimum is reached. */
static covey_status center_on_medians(const cv_rows *rows, cv_linear_problem *self)
{
    cv_linear_model *model = &self->model;
    const uint32_t *centered = model->centered.data;
    size_t count = model->centered.count - 1;
    size_t taken = CV_MIN(rows->count, MEDIAN_ROWS);
    float *distances;
    CV_TRY(CV_NEW(distances, count * taken));
    covey_status status = COVEY_OK;
    for (size_t i = 0; status == COVEY_OK && i < taken; i++) {
        status = cv_linear_expand(model, rows, cv_share_start(rows->count, i, taken));
        for (size_t at = 0, place = 0; status == COVEY_OK && at < model->expanded.count; at++) {
            while (centered[place] < model->expanded.data[at].index)
                place++;
            if (centered[place] == model->expanded.data[at].index)
                distances[place * taken + i] = model->expanded.data[at].value;
        }
    }
    for (size_t place = 0; place < count; place++) {
        qsort(distances + place * taken, taken, sizeof *distances, cv_compare_float);
        float median = model->centers[centered[place]] + distances[place * taken + taken / 2];
        if (isnormal(median))
            self->features[centered[place]].center = model->centers[centered[place]] = median;
    }
    free(distances);
    return status;
}

/* Leaves the row in the model's `expanded`, less the features to be whitened, which go into
 * `dense`. */
static covey_status scale_row(const cv_rows *rows, size_t row, cv_linear_problem *self,
                              float *dense)
{
    cv_linear_model *model = &self->model;
    CV_TRY(cv_linear_expand(model, rows, row));
    cv_row_nonzero *nonzeros = model->expanded.data;
    size_t kept = 0;
    memset(dense, 0, self->summary.whitened * sizeof *dense);
    for (size_t i = 0, place = 0; i < model->expanded.count; i++) {
        nonzeros[i].value *= self->features[nonzeros[i].index].factor;
        while (self->summary.whitened && model->centered.data[place] < nonzeros[i].index)
            place++;
        if (self->summary.whitened && model->centered.data[place] == nonzeros[i].index)
            dense[place] = nonzeros[i].value;
        else
            nonzeros[kept++] = nonzeros[i];
    }
    model->expanded.count = kept;
    return COVEY_OK;
}

static void rotate(double *first, double *second, size_t count, size_t stride, double cosine,
                   double sine)
{
    for (size_t i = 0; i < count * stride; i += stride) {
        double turned = cosine * first[i] - sine * second[i];
        second[i] = sine * first[i] + cosine * second[i];
        first[i] = turned;
    }
}

/* Jacobi's method rotates two axes at a time, until the covariance is diagonal. This does so for
 * each pair, and returns whether it changed anything. */
static bool sweep(size_t count, double *covariance, double *axes)
{
    bool changed = false;
    for (size_t p = 0; p < count; p++) {
        for (size_t q = p + 1; q < count; q++) {
            if (fabs(covariance[p * count + q]) < NEGLIGIBLE)
                continue;
            double ratio = (covariance[q * count + q] - covariance[p * count + p]) /
                           (2 * covariance[p * count + q]);
            double tangent = copysign(1, ratio) / (fabs(ratio) + sqrt(1 + ratio * ratio));
            double cosine = 1 / sqrt(1 + tangent * tangent);
            rotate(covariance + p, covariance + q, count, count, cosine, tangent * cosine);
            rotate(covariance + p * count, covariance + q * count, count, 1, cosine,
                   tangent * cosine);
            rotate(axes + p, axes + q, count, count, cosine, tangent * cosine);
            changed = true;
        }
    }
    return changed;
}

/* Finds the principal axes of correlated features, each scaled to a variance of 1. Adagrad scales
 * each weight by itself, and so would crawl along the axes in which such features differ. */
static covey_status find_axes(const cv_rows *rows, cv_linear_problem *self)
{
    cv_linear_model *model = &self->model;
    size_t count = self->summary.whitened;
    size_t taken = CV_MIN(rows->count, COVARIANCE_ROWS);
    float dense[CV_MOST_WHITENED];
    double *matrix;
    double *axes;
    CV_TRY(CV_ARENA_NEW(&model->arena, axes, count * count));
    CV_TRY(CV_ARENA_NEW(&model->arena, matrix, count * count));
    for (size_t i = 0; count && i < taken; i++) {
        CV_TRY(scale_row(rows, cv_share_start(rows->count, i, taken), self, dense));
        for (size_t p = 0; p < count; p++)
            for (size_t q = 0; q < count; q++)
                matrix[p * count + q] += (double)dense[p] * dense[q];
    }
    for (size_t i = 0; i < count * count; i++)
        matrix[i] /= (double)taken;
    /* Each variance is about 1 over all rows, so a far lower one means that the sample missed a few
     * large values. */
    for (size_t p = 0; p < count; p++) {
        matrix[p * count + p] = matrix[p * count + p] < 0.5 ? 1 : matrix[p * count + p];
        axes[p * count + p] = 1;
    }
    for (int sweeps = 0; sweeps < MOST_SWEEPS && sweep(count, matrix, axes); sweeps++)
        continue;
    for (size_t axis = 0; axis < count; axis++) {
        double factor = 1 / sqrt(fmax(matrix[axis * count + axis], 0) + LEAST_VARIANCE);
        for (size_t p = 0; p < count; p++)
            self->axes[p * count + axis] = (float)(axes[p * count + axis] * factor);
        self->features[model->centered.data[axis]].penalty = (float)(factor * factor);
    }
    return COVEY_OK;
}

static covey_status standardize_row(const cv_rows *rows, size_t row, cv_linear_problem *self)
{
    cv_linear_model *model = &self->model;
    size_t count = self->summary.whitened;
    float dense[CV_MOST_WHITENED];
    float turned[CV_MOST_WHITENED];
    CV_TRY(scale_row(rows, row, self, dense));
    memset(turned, 0, count * sizeof *turned);
    for (size_t p = 0; p < count; p++)
        for (size_t axis = 0; axis < count; axis++)
            turned[axis] += dense[p] * self->axes[p * count + axis];
    for (size_t axis = 0; axis < count; axis++)
        CV_TRY(CV_PUSH(model->expanded, ((cv_row_nonzero){.index = model->centered.data[axis],
                                                          .value = turned[axis]})));
    return COVEY_OK;
}

static covey_status write_rows(const cv_rows *rows, cv_linear_problem *self)
{
    cv_linear_summary *summary = &self->summary;
    cv_linear_model *model = &self->model;
    double logarithms[2] = {0}; /* their sum, and how many */
    uint64_t *counts;
    CV_TRY(CV_ARENA_NEW(&model->arena, counts, model->features + 1));
    for (size_t row = 0; row < rows->count; row++) {
        CV_TRY(standardize_row(rows, row, self));
        const cv_row_nonzero *nonzeros = model->expanded.data;
        float square = 0;
        for (size_t i = 0; i < model->expanded.count; i++) {
            counts[nonzeros[i].index]++;
            square += nonzeros[i].value * nonzeros[i].value;
        }
        summary->largest = CV_MAX(summary->largest, square);
        summary->mean_square += square / (double)rows->count;
        /* The 1 is the bias's. */
        logarithms[0] += square > 1 ? logf(square - 1) : 0;
        logarithms[1] += square > 1;
        float label = (float)((rows->labels[row] - summary->label_mean) / summary->label_deviation);
        CV_TRY(cv_rows_append(&self->train, CV_ROW_LABELS, &label, sizeof label));
        CV_TRY(cv_rows_add(&self->train, nonzeros, model->expanded.count));
    }
    summary->largest = sqrt(summary->largest);
    summary->typical_length =
        sqrt(model->loss == CV_LOSS_SQUARED ? summary->mean_square
                                            : exp(logarithms[0] / fmax(logarithms[1], 1)));
    for (size_t feature = 0; feature <= model->features; feature++)
        self->features[feature].rows = (float)counts[feature];
    return cv_rows_seal(&self->train);
}

static covey_status standardize(const cv_rows *rows, cv_linear_problem *self)
{
    cv_linear_model *model = &self->model;
    CV_TRY(measure_features(rows, self));
    measure_quantities(rows, &self->summary);
    CV_TRY(measure_classes(rows, self));
    if (model->loss != CV_LOSS_SQUARED)
        CV_TRY(center_on_medians(rows, self));
    size_t centered = model->centered.count - 1;
    self->summary.whitened =
        centered > 1 && centered <= CV_MOST_WHITENED && rows->count > centered ? centered : 0;
    for (size_t feature = 0; feature < model->features; feature++)
        self->features[feature].penalty = 1;
    CV_TRY(find_axes(rows, self));
    return write_rows(rows, self);
}

/* So that the rate and the penalty mean what they do without weights. */
static covey_status scale_weights(const char *name, const cv_rows *rows, cv_rows *to)
{
    double mean = 0;
    for (size_t row = 0; row < rows->count; row++)
        mean += rows->weights[row] / (double)rows->count;
    if (mean == 0)
        return cv_fail(COVEY_ERR_INPUT, "%s: every row has the weight 0", name);
    for (size_t row = 0; row < rows->count; row++)
        CV_TRY(cv_rows_append(to, CV_ROW_WEIGHTS, &(float){(float)(rows->weights[row] / mean)},
                              sizeof(float)));
    return COVEY_OK;
}

covey_status cv_linear_problem_make(const char *train, const char *valid, const char *test,
                                    cv_read_options options, cv_loss loss, const char *folder,
                                    cv_linear_problem *self)
{
    cv_rows rows = {0};
    cv_schema *schema = &self->model.schema;
    if (loss != CV_LOSSES)
        CV_TRY(cv_read_require_labels(
            &options, loss == CV_LOSS_SQUARED ? CV_LABELS_QUANTITIES : CV_LABELS_CLASSES,
            "--loss"));
    options.most_numeric_classes = MOST_NUMERIC_CLASSES;
    options.reading.scratch_folder = folder;
    covey_status status = cv_rows_create(folder, NULL, &rows);
    CV_THEN(status, cv_read_training_file(train, &options, schema, &rows));
    CV_THEN(status, cv_rows_create(folder, "valid", &self->valid));
    CV_THEN(status,
            cv_read_held_out(valid, train, COVEY_SPLIT_VAL, &options, schema, &self->valid));
    CV_THEN(status, cv_rows_create(folder, "test", &self->test));
    CV_THEN(status, cv_read_held_out(test, train, COVEY_SPLIT_TEST, &options, schema, &self->test));
    if (loss == CV_LOSSES)
        loss = schema->classes.count ? CV_LOSS_LOGISTIC : CV_LOSS_SQUARED;
    self->summary.loss = self->model.loss = loss;
    CV_THEN(status, cv_linear_problem_lay_out(train, self));
    CV_THEN(status, cv_rows_create(folder, "train", &self->train));
    if (rows.weights)
        CV_THEN(status, scale_weights(train, &rows, &self->train));
    CV_THEN(status, standardize(&rows, self));
    CV_THEN(status, cv_linear_problem_save(folder, cv_rows_checksum(&rows), self));
    cv_rows_close(&rows);
    return status;
}
