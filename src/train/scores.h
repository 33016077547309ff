/* A model's scores on labelled rows that are spread over a group. */
#ifndef CV_TRAIN_SCORES_H
#define CV_TRAIN_SCORES_H

#include "group/group.h"

#include <jansson.h>

/* Starts zeroed but for `classes`, which is 0 where the labels are quantities. */
typedef struct cv_scores {
    size_t classes;
    double sums[2]; /* of rows, and of right answers or squared errors */
    cv_floats values;
    CV_VECTOR(bool) is_positive;
} cv_scores;

/* `value` is the predicted quantity, or for two classes anything that rises with the second's odds.
 */
covey_status cv_scores_add(cv_scores *scores, float label, size_t predicted_class, double value);

/* Collective: adds SPLIT_accuracy and for two classes SPLIT_auc to `metrics`, or else SPLIT_rmse,
 * and frees the scores. A failure in `status` is shared instead. */
covey_status cv_scores_end(cv_scores *scores, covey_group *group, covey_status status,
                           const char *split, json_t *metrics);

#endif
