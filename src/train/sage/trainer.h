/* `covey train sage`: node classification with GraphSAGE. */
#ifndef CV_TRAIN_SAGE_TRAINER_H
#define CV_TRAIN_SAGE_TRAINER_H

#include "train/loop.h"
#include "train/sage/model.h"

typedef struct cv_sage_options {
    int depth;
    int fanouts[COVEY_MAX_HOPS];
    int64_t hidden;
    double dropout;
    double learning_rate;
    double weight_decay;
} cv_sage_options;

/* What follows from a graph and the options, before any training. It starts zeroed. */
typedef struct cv_sage_plan {
    cv_sage_shape shape;
    cv_settings settings;
    int64_t samples;
} cv_sage_plan;

/* Fails unless the graph has one type of node and edge, and features. `name` is for errors. */
covey_status cv_sage_check_graph(const covey_graph *graph, const char *name);

/* Local. Also fails without labels or training nodes. */
covey_status cv_sage_plan_make(const covey_graph *graph, const char *name,
                               const cv_loop_options *loop, const cv_sage_options *options,
                               cv_sage_plan *plan);

/* Collective: trains or resumes, and writes the model and the metrics. */
covey_status cv_sage_train(covey_group *group, covey_graph *graph, const cv_loop_options *loop,
                           const cv_sage_options *options, const cv_sage_plan *plan);

#endif
