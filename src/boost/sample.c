/* Samples of a matrix that are the same on every worker however its rows are dealt, from which
 * XGBoost takes its cuts and its base score.
 *
 * Each column is sampled by itself, and its zeros are counted apart, so that a column which is
 * rarely present or rarely not 0 keeps its values. Its least and greatest are always kept, since a
 * value outside the cuts would train in one bin and be predicted in another. */
#include "boost/library.h"
#include "boost/matrix.h"

#include <math.h>

#define VALUES_PER_BIN 64
#define MIN_COLUMN_VALUES 16
#define MOST_VALUES 8e6 /* in all columns, unless each has only its minimum */
#define MOST_LABELS 262144.0

typedef struct column_sample {
    const covey_matrix *matrix;
    size_t columns;
    int64_t (*counts)[2]; /* of values that are not 0, and of zeros */
    float (*extremes)[2]; /* of the former: the greatest, and the least negated */
    double quota;
    cv_uint64s keys; /* column << 32 | the value's bits, changed so as to sort like it */
    cv_arena arena;
} column_sample;

static uint64_t key_of(size_t column, float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return (uint64_t)column << 32 | (bits >> 31 ? ~bits : bits | UINT32_C(1) << 31);
}

static float value_of(uint64_t key)
{
    uint32_t bits = key >> 31 & 1 ? (uint32_t)key & INT32_MAX : ~(uint32_t)key;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static double chance_of(const covey_matrix *matrix, size_t row)
{
    return cv_unit(cv_draw(cv_key(0, CV_STREAM_CUTS), matrix->first + row));
}

/* Replaces this worker's bytes by all workers', in rank order. */
static covey_status gather(covey_group *group, covey_status status, cv_bytes *bytes)
{
    size_t workers = (size_t)covey_group_workers(group);
    size_t rank = (size_t)covey_group_rank(group);
    cv_bytes *lists;
    cv_bytes all = {0};
    CV_TRY(CV_NEW(lists, 2 * workers));
    for (size_t w = 0; w < workers; w++)
        lists[w] = *bytes;
    status = cv_group_exchange(group, status, lists, lists + workers);
    lists[workers + rank] = *bytes;
    for (size_t w = workers; w < 2 * workers; w++) {
        CV_THEN(status, cv_bytes_append(&all, lists[w].data, lists[w].count));
        free(lists[w].data);
    }
    free(lists);
    *bytes = all;
    return status;
}

static covey_status survey(column_sample *self)
{
    const covey_rows *rows = &self->matrix->rows;
    CV_TRY(CV_ARENA_NEW(&self->arena, self->counts, self->columns));
    CV_TRY(CV_ARENA_NEW(&self->arena, self->extremes, self->columns));
    for (size_t column = 0; column < self->columns; column++)
        self->extremes[column][0] = self->extremes[column][1] = -INFINITY;
    for (size_t row = 0; row < rows->count; row++) {
        for (size_t at = cv_row_start(rows, row); at < cv_row_start(rows, row + 1); at++) {
            uint32_t column = cv_nonzero_column(rows, row, at);
            float value = cv_nonzero_value(rows, at);
            self->counts[column][value == 0] += !isnan(value);
            if (value == 0)
                continue;
            self->extremes[column][0] = CV_MAX(value, self->extremes[column][0]);
            self->extremes[column][1] = CV_MAX(-value, self->extremes[column][1]);
        }
    }
    covey_group *group = self->matrix->group;
    CV_TRY(covey_group_allreduce(group, COVEY_SUM, COVEY_INT64, 2 * self->columns, self->counts));
    return covey_group_allreduce(group, COVEY_MAX, COVEY_FLOAT32, 2 * self->columns,
                                 self->extremes);
}

/* How many of a column's values are wanted beside its extremes. */
static double wanted(const column_sample *self, size_t column)
{
    bool varies = self->extremes[column][0] > -self->extremes[column][1];
    return varies ? fmin((double)self->counts[column][0], self->quota) : 0;
}

static void set_quota(column_sample *self, int64_t bins)
{
    self->quota = fmin((double)bins * VALUES_PER_BIN, MOST_VALUES);
    while (self->quota > MIN_COLUMN_VALUES) {
        double total = 0;
        for (size_t column = 0; column < self->columns; column++)
            total += wanted(self, column);
        if (total <= MOST_VALUES)
            return;
        self->quota /= 2;
    }
}

static covey_status draw_values(const column_sample *self, cv_bytes *drawn)
{
    const covey_rows *rows = &self->matrix->rows;
    for (size_t row = 0; row < rows->count; row++) {
        double chance = chance_of(self->matrix, row);
        for (size_t at = cv_row_start(rows, row); at < cv_row_start(rows, row + 1); at++) {
            uint32_t column = cv_nonzero_column(rows, row, at);
            float value = cv_nonzero_value(rows, at);
            if (chance * (double)self->counts[column][0] < self->quota && value != 0 &&
                !isnan(value) && wanted(self, column) > 0)
                CV_TRY(
                    cv_bytes_append(drawn, &(uint64_t){key_of(column, value)}, sizeof(uint64_t)));
        }
    }
    return COVEY_OK;
}

/* Zeros get their share of the sample, up to a fifth, which is enough for a bin of their own. */
static covey_status complete(column_sample *self, const cv_bytes *drawn)
{
    CV_TRY(CV_RESIZE(self->keys, drawn->count / sizeof(uint64_t)));
    if (drawn->count)
        memcpy(self->keys.data, drawn->data, drawn->count);
    for (size_t column = 0; column < self->columns; column++) {
        const int64_t *counts = self->counts[column];
        if (counts[0] && wanted(self, column) < (double)counts[0]) {
            CV_TRY(CV_PUSH(self->keys, key_of(column, self->extremes[column][0])));
            CV_TRY(CV_PUSH(self->keys, key_of(column, -self->extremes[column][1])));
        }
        double share = counts[0] ? fmin((double)counts[1] / (double)counts[0], 0.25) : 0;
        for (size_t i = 0; counts[1] && i < (size_t)fmax(share * wanted(self, column), 1); i++)
            CV_TRY(CV_PUSH(self->keys, key_of(column, 0)));
    }
    qsort(self->keys.data, self->keys.count, sizeof *self->keys.data, cv_compare_uint64);
    return COVEY_OK;
}

/* Row i has the i-th value of each column that has so many. */
static covey_status build_reference(column_sample *self, int64_t bins, void **handle)
{
    const uint64_t *keys = self->keys.data;
    size_t count = self->keys.count;
    uint64_t *starts;
    uint32_t *indices;
    float *values;
    CV_TRY(CV_ARENA_NEW(&self->arena, starts, count + 3));
    CV_TRY(CV_ARENA_NEW(&self->arena, indices, count));
    CV_TRY(CV_ARENA_NEW(&self->arena, values, count));
    size_t rows = 1;
    for (size_t i = 0, row = 0; i < count; i++) {
        row = i && keys[i] >> 32 == keys[i - 1] >> 32 ? row + 1 : 0;
        rows = CV_MAX(rows, row + 1);
        starts[row + 2]++;
    }
    for (size_t row = 0; row < rows; row++)
        starts[row + 2] += starts[row + 1];
    for (size_t i = 0, row = 0; i < count; i++) {
        row = i && keys[i] >> 32 == keys[i - 1] >> 32 ? row + 1 : 0;
        indices[starts[row + 1]] = (uint32_t)(keys[i] >> 32);
        values[starts[row + 1]++] = value_of(keys[i]);
    }
    covey_rows sample = {.size = sizeof sample,
                         .count = rows,
                         .columns = self->columns,
                         .starts = starts,
                         .indices = indices,
                         .values = values,
                         .is_categorical = self->matrix->rows.is_categorical};
    return cv_binned_matrix(&sample, NULL, bins, 1, handle);
}

covey_status cv_reference_matrix(const covey_matrix *matrix, int64_t bins, void **handle)
{
    column_sample self = {.matrix = matrix, .columns = matrix->rows.columns};
    cv_bytes drawn = {0};
    covey_status status = survey(&self);
    if (status == COVEY_OK) {
        set_quota(&self, bins);
        status = gather(matrix->group, draw_values(&self, &drawn), &drawn);
    }
    CV_THEN(status, complete(&self, &drawn));
    free(drawn.data);
    CV_THEN(status, build_reference(&self, bins, handle));
    free(self.keys.data);
    cv_arena_free(&self.arena);
    return status;
}

/* A row is sent as its weight, its two bounds and its labels. */
covey_status cv_sample_labels(const covey_matrix *matrix, cv_label_sample *sample)
{
    const covey_rows *rows = &matrix->rows;
    size_t targets = cv_row_targets(rows);
    cv_bytes drawn = {0};
    covey_status status = COVEY_OK;
    for (size_t row = 0; status == COVEY_OK && row < rows->count; row++) {
        if (chance_of(matrix, row) * (double)matrix->total >= MOST_LABELS)
            continue;
        float head[] = {rows->weights ? rows->weights[row] : 1,
                        rows->lower_bounds ? rows->lower_bounds[row] : 0,
                        rows->upper_bounds ? rows->upper_bounds[row] : 0};
        status = cv_bytes_append(&drawn, head, sizeof head);
        CV_THEN(status,
                cv_bytes_append(&drawn, rows->labels + row * targets, targets * sizeof(float)));
    }
    status = gather(matrix->group, status, &drawn);
    for (size_t at = 0; status == COVEY_OK && at < drawn.count / sizeof(float); at += 3 + targets) {
        const float *row = (const float *)drawn.data + at;
        status = CV_PUSH(sample->weights, row[0]);
        CV_THEN(status, CV_PUSH(sample->lower_bounds, row[1]));
        CV_THEN(status, CV_PUSH(sample->upper_bounds, row[2]));
        for (size_t i = 0; i < targets; i++)
            CV_THEN(status, CV_PUSH(sample->labels, row[3 + i]));
    }
    free(drawn.data);
    return status;
}

void cv_label_sample_free(cv_label_sample *sample)
{
    free(sample->labels.data);
    free(sample->weights.data);
    free(sample->lower_bounds.data);
    free(sample->upper_bounds.data);
}
