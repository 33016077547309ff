/* What the workers of `covey train linear` train on. Features and quantities are standardised, so
 * that one learning rate and one penalty suit any data. */
#ifndef CV_TRAIN_LINEAR_PROBLEM_H
#define CV_TRAIN_LINEAR_PROBLEM_H

#include "train/data/read.h"
#include "train/linear/model.h"

#define CV_MOST_WHITENED 128

typedef struct cv_feature {
    float center;
    float factor;  /* of its distance from the centre */
    float mean;    /* where it is present */
    float rows;    /* in which it is off its centre */
    float penalty; /* the factor that keeps the L2 penalty that of the features before whitening */
} cv_feature;

/* Plain data, which passes from the command to its workers in a file. */
typedef struct cv_linear_summary {
    cv_loss loss;
    uint64_t fingerprint;
    double label_mean;
    double label_deviation;
    double mean_square;    /* of a row's length */
    double typical_length; /* its root, or for classes the geometric mean of the lengths */
    double largest;        /* value in any row */
    uint64_t whitened;     /* all the centred features, or 0 */
} cv_linear_summary;

/* Starts zeroed, and needs freeing even after a failure. */
typedef struct cv_linear_problem {
    cv_linear_summary summary;
    cv_linear_model model; /* without weights */
    cv_feature *features;  /* and then the bias's */
    float *axes;           /* a row for each centred feature, and a column for each axis */
    float *first_biases;   /* the best without any feature */
    size_t bytes;          /* of those three, which share one block */
    cv_rows train; /* standardised, with the features' numbers and the bias; the mean weight is 1 */
    cv_rows valid; /* these two are as read, and may have no rows */
    cv_rows test;
} cv_linear_problem;

/* Reads the files into `folder`. `loss` is CV_LOSSES to follow the labels. `valid` and `test` may
 * be NULL. */
covey_status cv_linear_problem_make(const char *train, const char *valid, const char *test,
                                    cv_read_options options, cv_loss loss, const char *folder,
                                    cv_linear_problem *problem);
covey_status cv_linear_problem_open(const char *folder, cv_linear_problem *problem);
void cv_linear_problem_free(cv_linear_problem *problem);

/* For cv_linear_problem_make: the first allocates what follows from the schema, and the second
 * writes all but the rows into `folder`. `checksum` is that of the rows as they were read. */
covey_status cv_linear_problem_lay_out(const char *name, cv_linear_problem *problem);
covey_status cv_linear_problem_save(const char *folder, uint64_t checksum,
                                    cv_linear_problem *problem);

/* Sets the model's weights from those for standardised rows. */
covey_status cv_linear_problem_solve(cv_linear_problem *problem, const float *weights);

#endif
