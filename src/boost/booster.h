/* The parts of covey_booster_next_steps, for a caller with objectives or metrics of its own. */
#ifndef CV_BOOST_BOOSTER_H
#define CV_BOOST_BOOSTER_H

#include "boost/rounds.h"

/* A training matrix and evaluations, with each matrix once. It borrows them, and starts zeroed. */
typedef struct cv_request {
    const covey_matrix *matrices[CV_MAX_VIEWS];
    size_t count;
    size_t views[COVEY_MAX_EVALUATIONS]; /* of the evaluations */
    const char *names[COVEY_MAX_EVALUATIONS];
    size_t evaluations;
} cv_request;

/* Local. Fails with COVEY_ERR_ARGUMENT if the matrices do not suit the booster. */
covey_status cv_request_read(const covey_booster *booster, const covey_matrix *train,
                             const covey_evaluation *evaluations, size_t count,
                             cv_request *request);

/* Collective, and a failure of either leaves the booster unusable. The first makes ready for a
 * round. The second grows it, and gives the line for cv_booster_add_round. `gradients` is NULL, or
 * has `outputs` for each row and then as many hessians. */
covey_status cv_booster_prepare(covey_booster *booster, const cv_request *request);
covey_status cv_booster_grow(covey_booster *booster, cv_request *request, const float *gradients,
                             const char **line);

#endif
