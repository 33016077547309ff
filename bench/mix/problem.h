/* The linear problem that the benchmarks of mixing train on. */
#ifndef CV_BENCH_MIX_PROBLEM_H
#define CV_BENCH_MIX_PROBLEM_H

#include "train/train.h"

/* Collective. The paths are the training rows, the test rows and an empty folder. */
static inline covey_status open_problem(char **paths, covey_group **group,
                                        cv_linear_problem *problem)
{
    cv_linear_problem made = {0};
    covey_status status = COVEY_OK;
    CV_TRY(covey_group_create(&(covey_group_options){sizeof(covey_group_options), .threads = 1},
                              group));
    if (covey_group_rank(*group) == 0)
        status =
            cv_linear_problem_make(paths[0], NULL, paths[1], (cv_read_options){.index_base = -1},
                                   CV_LOSS_LOGISTIC, paths[2], &made);
    cv_linear_problem_free(&made);
    CV_TRY(cv_group_share_failure(*group, status));
    return cv_linear_problem_open(paths[2], problem);
}

/* Collective: the mean loss of these weights on the test rows. */
static inline covey_status measure_loss(covey_group *group, cv_linear_problem *problem,
                                        const float *weights, double *loss)
{
    const cv_rows *test = &problem->test;
    CV_TRY(cv_linear_problem_solve(problem, weights));
    *loss = 0;
    for (size_t row = (size_t)covey_group_rank(group); row < test->count;
         row += (size_t)covey_group_workers(group)) {
        double output;
        CV_TRY(cv_linear_score(&problem->model, test, row, &output));
        *loss += log1p(exp(test->labels[row] == 1 ? -output : output)) / (double)test->count;
    }
    return covey_group_allreduce(group, COVEY_SUM, COVEY_FLOAT64, 1, loss);
}

#endif
