/* `covey train linear`: logistic regression, linear SVMs and least squares. */
#ifndef CV_TRAIN_LINEAR_TRAINER_H
#define CV_TRAIN_LINEAR_TRAINER_H

#include "train/linear/problem.h"
#include "train/loop.h"

typedef struct cv_linear_options {
    int64_t mix; /* the group size, or 0 to add up all workers' gradients in every step */
    bool mix_hosts;
    bool overlap;
    int64_t mix_every; /* the local steps between two exchanges, or 0 for a round in every step */
    int64_t commit_every;
    double learning_rate;
    double weight_decay;
} cv_linear_options;

/* Gives the defaults that depend on the data to `commit_every` and `epochs` where they are 0, and
 * to a negative `weight_decay`, and lists the settings. */
void cv_linear_settle(const cv_linear_problem *problem, cv_loop_options *loop,
                      cv_linear_options *options, cv_settings *settings);

/* Collective: trains or resumes, and writes the model and the metrics. */
covey_status cv_linear_train(covey_group *group, cv_linear_problem *problem,
                             const cv_loop_options *loop, const cv_linear_options *options,
                             const cv_settings *settings);

#endif
