/* The area under the ROC curve of scores that are spread over a group. */
#ifndef CV_TRAIN_AUC_H
#define CV_TRAIN_AUC_H

#include <covey/group.h>

/* Collective: the exact chance that a positive scores above a negative, with a tie as a half, or
 * NAN without both. It does not depend on who holds which score. Fails on all workers with
 * COVEY_ERR_NUMERIC if a score is not finite. */
covey_status cv_auc(covey_group *group, const float *scores, const bool *is_positive, size_t count,
                    double *auc);

#endif
