/* Checks a matrix's rows, and works out their id. */
#include "boost/matrix.h"

#include "control/control.h"

#include <math.h>

#define MAX_COLUMNS ((size_t)1 << 30)

/* What the workers add up about their rows. */
enum {
    ID,
    WEIGHTED,
    GROUPED,
    BOUNDED,
    CONTENT,
    SUMS
};

static uint64_t bits_of(float value)
{
    uint32_t bits;
    value += 0.0f; /* which makes -0 plain 0 */
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static bool is_category(float value)
{
    return value >= 0 && value < 0x1p24f && value == floorf(value);
}

/* Checks a row's labels after the first, and their bounds, and adds them to its checksum. */
static covey_status hash_further_labels(const covey_matrix *matrix, size_t row, uint64_t *sum)
{
    const covey_rows *rows = &matrix->rows;
    for (size_t i = 1; i < rows->targets; i++) {
        float label = rows->labels[row * rows->targets + i];
        if (!isfinite(label))
            return cv_fail(COVEY_ERR_NUMERIC, "row %" PRIu64 " has the label %g",
                           matrix->first + row, (double)label);
        *sum = cv_draw(*sum, bits_of(label));
    }
    if (!rows->lower_bounds)
        return COVEY_OK;
    float lower = rows->lower_bounds[row];
    float upper = rows->upper_bounds[row];
    if (!(lower <= upper))
        return cv_fail(COVEY_ERR_NUMERIC, "row %" PRIu64 " has a label from %g to %g",
                       matrix->first + row, (double)lower, (double)upper);
    *sum = cv_draw(*sum, bits_of(lower) << 32 | bits_of(upper));
    return COVEY_OK;
}

/* Checks a row, adds it to the id, and gives the checksum of its content. The nonzeros' hashes are
 * summed and not chained, which lets the processor overlap them. */
static covey_status hash_row(const covey_matrix *matrix, size_t row, uint64_t *id,
                             uint64_t *content)
{
    const covey_rows *rows = &matrix->rows;
    uint64_t sum = 0;
    int64_t previous = -1;
    for (size_t at = cv_row_start(rows, row); at < cv_row_start(rows, row + 1); at++) {
        uint32_t column = cv_nonzero_column(rows, row, at);
        float value = cv_nonzero_value(rows, at);
        if (column <= previous || column >= rows->columns)
            return cv_fail(COVEY_ERR_RANGE,
                           "row %" PRIu64 ": index %" PRIu32
                           " is out of order, or not among %zu columns",
                           matrix->first + row, column, rows->columns);
        previous = column;
        if (isnan(value))
            continue;
        if (isinf(value) ||
            (rows->is_categorical && rows->is_categorical[column] && !is_category(value)))
            return cv_fail(COVEY_ERR_NUMERIC, "row %" PRIu64 ": column %" PRIu32 " cannot hold %g",
                           matrix->first + row, column, (double)value);
        sum += cv_mix(((uint64_t)column << 32 | bits_of(value)) + CV_GOLDEN);
    }
    float weight = rows->weights ? rows->weights[row] : 1;
    float label = rows->labels[row * cv_row_targets(rows)];
    if (!isfinite(label) || !isfinite(weight) || weight < 0)
        return cv_fail(COVEY_ERR_NUMERIC, "row %" PRIu64 " has the label %g and the weight %g",
                       matrix->first + row, (double)label, (double)weight);
    CV_TRY(hash_further_labels(matrix, row, &sum));
    for (size_t i = 0; rows->base_margins && i < rows->outputs; i++) {
        float margin = rows->base_margins[row * rows->outputs + i];
        if (!isfinite(margin))
            return cv_fail(COVEY_ERR_NUMERIC, "row %" PRIu64 " has the base margin %g",
                           matrix->first + row, (double)margin);
        sum = cv_draw(sum, bits_of(margin));
    }
    bool opens_group = rows->groups && (row == 0 || rows->groups[row] != rows->groups[row - 1]);
    uint64_t target = bits_of(label) << 32 | bits_of(weight);
    *id += cv_draw(cv_draw(sum + opens_group, target), matrix->first + row);
    *content = cv_draw(sum, target);
    return COVEY_OK;
}

static covey_status check_arrays(const covey_rows *rows)
{
    if (rows->columns < 1 || rows->columns > MAX_COLUMNS || rows->stride % 4)
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "a matrix needs 1 to 2^30 columns, and a stride of whole floats");
    for (size_t row = 0; rows->starts && row < rows->count; row++)
        if (rows->starts[row + 1] < rows->starts[row])
            return cv_fail(COVEY_ERR_ARGUMENT, "this worker's row %zu ends before it starts", row);
    if (rows->base_margins && rows->outputs == 0)
        return cv_fail(COVEY_ERR_ARGUMENT, "base margins need their number in a row, `outputs`");
    if (!rows->lower_bounds != !rows->upper_bounds)
        return cv_fail(COVEY_ERR_ARGUMENT, "labels need both their bounds, or neither");
    bool has_nonzeros = rows->count && cv_row_start(rows, rows->count) > cv_row_start(rows, 0);
    if ((rows->count && !rows->labels) ||
        (has_nonzeros && (!rows->values || (rows->starts && !rows->indices))))
        return cv_fail(COVEY_ERR_ARGUMENT, "a matrix needs its rows' labels, values and indices");
    return COVEY_OK;
}

static uint64_t shape_of(const covey_rows *rows)
{
    uint64_t shape = cv_mix(rows->columns);
    for (size_t column = 0; rows->is_categorical && column < rows->columns; column++)
        shape = rows->is_categorical[column] ? cv_draw(shape, column) : shape;
    for (size_t column = 0; rows->feature_weights && column < rows->columns; column++)
        shape = cv_draw(shape, bits_of(rows->feature_weights[column]));
    return rows->targets > 1 ? cv_draw(shape, ~(uint64_t)rows->targets) : shape;
}

static covey_status count_rows(covey_matrix *matrix, covey_status status)
{
    covey_group *group = matrix->group;
    size_t workers = (size_t)covey_group_workers(group);
    size_t rank = (size_t)covey_group_rank(group);
    size_t *counts;
    CV_TRY(CV_NEW(counts, 2 * workers));
    for (size_t w = 0; w < workers; w++)
        counts[w] = matrix->rows.count;
    status = cv_group_swap_counts(group, status, status == COVEY_OK ? shape_of(&matrix->rows) : 0,
                                  counts, counts + workers);
    for (size_t w = 0; status == COVEY_OK && w < workers; w++) {
        matrix->first += w < rank ? counts[workers + w] : 0;
        matrix->total += counts[workers + w];
    }
    free(counts);
    if (status == COVEY_OK && matrix->total == 0)
        return cv_fail(COVEY_ERR_ARGUMENT, "a matrix needs a row on some worker");
    return status;
}

static covey_status set_up(covey_matrix *matrix, const covey_rows *given)
{
    const covey_rows *rows = &matrix->rows;
    covey_status status = cv_options_read(given, sizeof *rows, &matrix->rows);
    CV_THEN(status, check_arrays(rows));
    CV_TRY(count_rows(matrix, status));
    uint64_t sums[SUMS] = {[WEIGHTED] = rows->weights ? rows->count : 0,
                           [GROUPED] = rows->groups ? rows->count : 0,
                           [BOUNDED] = rows->lower_bounds ? rows->count : 0};
    uint64_t shape = shape_of(rows);
    uint64_t group = 0;
    for (size_t row = 0; status == COVEY_OK && row < rows->count; row++) {
        uint64_t content = 0;
        status = hash_row(matrix, row, &sums[ID], &content);
        group += content;
        if (!rows->groups || row + 1 == rows->count || rows->groups[row + 1] != rows->groups[row]) {
            sums[CONTENT] += cv_draw(group, shape);
            group = 0;
        }
        if (row % 65536 == 0)
            cv_control_report_progress();
    }
    CV_TRY(cv_group_share_failure(matrix->group, status));
    CV_TRY(covey_group_allreduce(matrix->group, COVEY_SUM, COVEY_INT64, SUMS, sums));
    if (sums[WEIGHTED] % matrix->total || sums[GROUPED] % matrix->total ||
        sums[BOUNDED] % matrix->total)
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "some workers' rows have weights, groups or bounds, and others' have not");
    matrix->id = cv_draw(sums[ID], shape);
    matrix->content = sums[CONTENT];
    matrix->has_weights = sums[WEIGHTED] > 0;
    matrix->has_groups = sums[GROUPED] > 0;
    matrix->has_bounds = sums[BOUNDED] > 0;
    return COVEY_OK;
}

covey_status covey_matrix_create(covey_group *group, const covey_rows *rows, covey_matrix **result)
{
    covey_matrix *matrix;
    CV_TRY(CV_NEW(matrix, 1));
    matrix->group = group;
    covey_status status = set_up(matrix, rows);
    if (status == COVEY_OK)
        *result = matrix;
    else
        free(matrix);
    return status;
}

void covey_matrix_destroy(covey_matrix *matrix)
{
    free(matrix);
}

uint64_t covey_matrix_id(const covey_matrix *matrix)
{
    return matrix->id;
}
