/* A matrix, and XGBoost's forms of its rows, whose handles the caller frees. Close this thread's
 * connection before making one, or XGBoost waits for the other workers to do the same. */
#ifndef CV_BOOST_MATRIX_H
#define CV_BOOST_MATRIX_H

#include "group/group.h"

#include <covey/boost.h>

struct covey_matrix {
    covey_group *group;
    covey_rows rows;
    uint64_t first; /* this worker's first row among all */
    uint64_t total;
    uint64_t id;
    uint64_t content; /* a sum over the rows or their groups, whatever their order */
    bool has_weights; /* on any worker, since one without rows may give none */
    bool has_groups;
    bool has_bounds;
};

static inline size_t cv_row_targets(const covey_rows *rows)
{
    return CV_MAX(rows->targets, 1);
}

static inline size_t cv_row_start(const covey_rows *rows, size_t row)
{
    return rows->starts ? rows->starts[row] : row * rows->columns;
}

static inline float cv_nonzero_value(const covey_rows *rows, size_t nonzero)
{
    return *(const float *)((const char *)rows->values +
                            nonzero * (rows->stride ? rows->stride : 4));
}

static inline uint32_t cv_nonzero_column(const covey_rows *rows, size_t row, size_t nonzero)
{
    if (!rows->starts)
        return (uint32_t)(nonzero - row * rows->columns);
    return *(const uint32_t *)((const char *)rows->indices +
                               nonzero * (rows->stride ? rows->stride : 4));
}

/* Local: the rows as they are, with any base margins and without labels. */
covey_status cv_plain_matrix(const covey_rows *rows, size_t first, size_t count, int threads,
                             void **handle);
/* Local: the rows as bins, by the cuts of `reference`, or without that by their own. */
covey_status cv_binned_matrix(const covey_rows *rows, void *reference, int64_t bins, int threads,
                              void **handle);
/* Local: adds the labels, their bounds, the groups, and the weights of rows and columns. */
covey_status cv_label_matrix(const covey_rows *rows, void *handle);

/* Local: appends a booster's margins for the rows to `out`, or else what its objective makes of
 * them. */
covey_status cv_predict_rows(void *booster, const covey_rows *rows, bool margins, int threads,
                             cv_floats *out);

typedef enum cv_prediction {
    CV_VALUES,
    CV_MARGINS,
    CV_TRAINING_MARGINS /* without the trees that DART drops in this round */
} cv_prediction;

/* Local: the booster's own array, which lasts until this thread's next prediction. */
covey_status cv_predict(void *booster, void *handle, cv_prediction kind, const float **values,
                        size_t *count);

/* Collective: a matrix whose cuts stand for the whole of this one, and do not depend on how its
 * rows are dealt. */
covey_status cv_reference_matrix(const covey_matrix *matrix, int64_t bins, void **handle);

/* Starts zeroed, and needs freeing even after a failure. */
typedef struct cv_label_sample {
    cv_floats labels;
    cv_floats weights;
    cv_floats lower_bounds;
    cv_floats upper_bounds;
} cv_label_sample;

/* Collective: a bounded sample of all rows, in their order. */
covey_status cv_sample_labels(const covey_matrix *matrix, cv_label_sample *sample);
void cv_label_sample_free(cv_label_sample *sample);

#endif
