/* A linear model: its features, its answers and its file.
 *
 * A LIBSVM index is one feature. A column of numbers is two, its value and whether it is missing,
 * and a column of text has one per category and then one for missing. An output is the sum of each
 * feature's weight times its distance from the feature's centre, plus a bias. */
#ifndef CV_TRAIN_LINEAR_MODEL_H
#define CV_TRAIN_LINEAR_MODEL_H

#include "io/io.h"
#include "train/data/rows.h"

#define CV_LINEAR_FORMAT "covey-linear"
#define CV_LINEAR_MAX_PARAMETERS ((size_t)1 << 28)

typedef enum cv_loss {
    CV_LOSS_LOGISTIC,
    CV_LOSS_HINGE,
    CV_LOSS_SQUARED,
    CV_LOSSES
} cv_loss;

extern const char *const cv_loss_names[CV_LOSSES];

/* Starts zeroed, and needs freeing even after a failure. */
typedef struct cv_linear_model {
    cv_schema schema;
    cv_loss loss;

    size_t features;
    size_t outputs;   /* one for two classes, where it is the second one's */
    uint32_t *firsts; /* each field's first feature */
    float *centers;
    float *weights; /* by feature and then by output; the bias is the last feature */

    cv_uint32s centered; /* the features whose centre is not 0, and then UINT32_MAX */
    CV_VECTOR(cv_row_nonzero) expanded;
    cv_arena arena;
} cv_linear_model;

/* Works out the features from the schema, with zeros as centres. `name` is for errors. */
covey_status cv_linear_lay_out(cv_linear_model *model, const char *name);
/* Call it once the centres are set. */
covey_status cv_linear_list_centered(cv_linear_model *model);
void cv_linear_free(cv_linear_model *model);

/* Fills `expanded` with the row's features that are off their centre, and with the bias. */
covey_status cv_linear_expand(cv_linear_model *model, const cv_rows *rows, size_t row);
covey_status cv_linear_score(cv_linear_model *model, const cv_rows *rows, size_t row,
                             double *outputs);
/* The class with the highest output, and of equals the first. */
size_t cv_linear_class(const cv_linear_model *model, const double *outputs);

covey_status cv_linear_save(cv_linear_model *model, const char *path);
covey_status cv_linear_load(const cv_safetensors *file, cv_linear_model *model);

#endif
