/* What follows from a graph network's options and a graph, before any training. */
#ifndef CV_TRAIN_GNN_PLAN_H
#define CV_TRAIN_GNN_PLAN_H

#include "train/gnn/task.h"

/* The setting that records `steps_version`. Runs of version 1 lack it. */
#define CV_STEPS_SETTING "the version of the steps"
#define CV_LATEST_STEPS_VERSION 2

/* It starts zeroed, and ends with cv_shape_free. */
typedef struct cv_gnn_plan {
    cv_gnn_options options; /* with every choice made */
    const cv_task *task;
    int type; /* of the nodes or edges to predict */
    cv_shape shape;
    cv_settings settings;
    int64_t samples;
    int64_t held_out[2]; /* for validation and for the test, if the samples were counted */
} cv_gnn_plan;

/* Local. Also fails if there is nothing to learn from. Counting edges takes a group of one, so it
 * is left out if `plan->samples` has the number already. `name` is for errors. */
covey_status cv_gnn_plan_make(covey_graph *graph, const char *name, const cv_loop_options *loop,
                              const cv_gnn_options *options, cv_gnn_plan *plan);

/* Chooses the epoch by another metric of the same task. */
void cv_gnn_plan_set_metric(cv_gnn_plan *plan, cv_metric metric);
/* A plan is made with the latest. */
void cv_gnn_plan_set_steps_version(cv_gnn_plan *plan, int version);

#endif
