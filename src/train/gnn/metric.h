/* The scores by which an epoch of a graph network can be chosen. */
#ifndef CV_TRAIN_GNN_METRIC_H
#define CV_TRAIN_GNN_METRIC_H

#include "base/base.h"

#define CV_MOST_RANKS 10000

typedef enum cv_metric_kind {
    CV_NO_METRIC,
    CV_ACCURACY,
    CV_AUC,
    CV_MACRO_F1,
    CV_RMSE,
    CV_MRR,
    CV_RECALL
} cv_metric_kind;

typedef struct cv_metric {
    cv_metric_kind kind;
    int64_t ranks; /* the K of recall at K */
} cv_metric;

typedef struct cv_metric_name {
    char text[32];
} cv_metric_name;

covey_status cv_metric_parse(const char *text, cv_metric *metric);
/* As --metric takes it, after `prefix`. */
cv_metric_name cv_metric_title(const char *prefix, cv_metric metric);

static inline bool cv_metric_ranks(cv_metric metric)
{
    return metric.kind == CV_MRR || metric.kind == CV_RECALL;
}

/* A score that is not defined gives way to any later one. */
static inline bool cv_metric_improves(cv_metric metric, double score, double best)
{
    return metric.kind == CV_RMSE ? !(score >= best) : !(score <= best);
}

#endif
