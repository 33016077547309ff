/* Steps of Adagrad that cost in proportion to the nonzeros of their rows.
 *
 * Gradients are added up in 64-bit fixed point, so their sum does not depend on who adds what. The
 * L2 penalty reaches a weight only in the steps that touch it, raised by how rare those are. */
#ifndef CV_TRAIN_LINEAR_DESCENT_H
#define CV_TRAIN_LINEAR_DESCENT_H

#include "group/group.h"
#include "train/linear/problem.h"

/* One thread's sum of its rows' gradients. */
typedef struct cv_gradient {
    _Alignas(64) int64_t *sums; /* by weight */
    bool *is_touched;           /* by feature */
    uint32_t *touched;
    size_t count;
    double loss;
    float *slopes; /* by output */
} cv_gradient;

/* Starts zeroed but for the first four, and needs freeing even after a failure. */
typedef struct cv_descent {
    const cv_linear_problem *problem;
    covey_group *group;
    double learning_rate;
    double weight_decay;

    size_t count;   /* of weights */
    float *weights; /* and after them, each one's sum of squared gradients */
    float *penalties;
    int threads;
    cv_gradient *gradients; /* by thread; the first ends up with their sum */
    const int64_t *rows;
    size_t row_count;
    size_t tasks;
    bool lists_later; /* there are so few features that a pass over them finds the touched ones */
    double most_slope;
    cv_bytes message;
    CV_VECTOR(cv_bytes) outgoing; /* `message` for each worker, not owned */
    CV_VECTOR(cv_bytes) incoming;
    cv_arena arena;
} cv_descent;

covey_status cv_descent_set_up(cv_descent *descent);
/* Says how many rows there are in a step over all workers, and how many reach each update. It also
 * drops any gradient that was not applied. */
void cv_descent_plan(cv_descent *descent, double batch, double rows_per_update);
void cv_descent_free(cv_descent *descent);

/* Local: adds these rows' gradients, and their losses to `loss`, as multiples of 2^-24. */
covey_status cv_descent_add(cv_descent *descent, const int64_t *rows, size_t count, double *loss);
/* Collective: makes each worker's gradient the sum of all, or shares a failure in `status`. */
covey_status cv_descent_share(cv_descent *descent, covey_status status);
/* Local: updates by the gradient over `batch` rows, as one of `copies` whose weights will be
 * averaged. */
void cv_descent_apply(cv_descent *descent, int64_t batch, int copies);

#endif
