#include "train/scores.h"

#include "control/control.h"
#include "train/auc.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

covey_status cv_scores_add(cv_scores *scores, float label, size_t predicted_class, double value)
{
    if ((size_t)scores->sums[0]++ % 4096 == 0)
        cv_control_report_progress();
    scores->sums[1] +=
        scores->classes ? label == (float)predicted_class : (value - label) * (value - label);
    if (scores->classes != 2)
        return COVEY_OK;
    CV_TRY(CV_PUSH(scores->values, (float)fmax(fmin(value, FLT_MAX), -FLT_MAX)));
    return CV_PUSH(scores->is_positive, label == 1);
}

static void report(const char *split, const char *score, double value, json_t *metrics)
{
    char name[64];
    snprintf(name, sizeof name, "%s_%s", split, score);
    if (isfinite(value))
        json_object_set_new(metrics, name, json_real(value));
}

covey_status cv_scores_end(cv_scores *scores, covey_group *group, covey_status status,
                           const char *split, json_t *metrics)
{
    double auc = NAN;
    status = cv_group_share_failure(group, status);
    CV_THEN(status, covey_group_allreduce(group, COVEY_SUM, COVEY_FLOAT64, 2, scores->sums));
    if (scores->classes == 2)
        CV_THEN(status, cv_auc(group, scores->values.data, scores->is_positive.data,
                               scores->values.count, &auc));
    free(scores->values.data);
    free(scores->is_positive.data);
    CV_TRY(status);
    double mean = scores->sums[1] / scores->sums[0];
    report(split, scores->classes ? "accuracy" : "rmse", scores->classes ? mean : sqrt(mean),
           metrics);
    report(split, "auc", auc, metrics);
    return COVEY_OK;
}
