#include "train/gnn/metric.h"

#include "io/io.h"

#include <stdio.h>

static const char *const names[] = {
    [CV_ACCURACY] = "accuracy", [CV_AUC] = "auc", [CV_MACRO_F1] = "macro_f1",
    [CV_RMSE] = "rmse",         [CV_MRR] = "mrr", [CV_RECALL] = "recall_at_"};

covey_status cv_metric_parse(const char *text, cv_metric *metric)
{
    size_t length = strlen(names[CV_RECALL]);
    *metric = (cv_metric){.kind = CV_RECALL};
    if (strncmp(text, names[CV_RECALL], length) == 0 &&
        cv_parse_integer(text + length, &metric->ranks) && metric->ranks >= 1 &&
        metric->ranks <= CV_MOST_RANKS)
        return COVEY_OK;
    for (*metric = (cv_metric){.kind = CV_ACCURACY}; metric->kind < CV_RECALL; metric->kind++)
        if (strcmp(text, names[metric->kind]) == 0)
            return COVEY_OK;
    return cv_fail(COVEY_ERR_ARGUMENT,
                   "--metric is \"%.60s\"; it takes accuracy, auc, macro_f1, rmse, mrr, or "
                   "recall_at_K with a K from 1 to %d",
                   text, CV_MOST_RANKS);
}

cv_metric_name cv_metric_title(const char *prefix, cv_metric metric)
{
    cv_metric_name name;
    snprintf(name.text, sizeof name.text, "%.5s%.10s%.8s", prefix, names[metric.kind],
             metric.kind == CV_RECALL ? cv_decimal_of(metric.ranks).text : "");
    return name;
}
