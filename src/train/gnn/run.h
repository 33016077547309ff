/* What a graph network's trainer, its task and its stepper share. */
#ifndef CV_TRAIN_GNN_RUN_H
#define CV_TRAIN_GNN_RUN_H

#include "train/gnn/options.h"
#include "train/loop.h"

#include <covey/table.h>

/* What a task's loss needs beside a slice. */
typedef struct cv_loss_context {
    /* Of each class, or of each label where a node has it; NULL if all count the same. */
    float *class_weights;
    cv_scaling scaling; /* of quantities */
} cv_loss_context;

/* The trainer owns all of it. The vectors are in main memory and in the shape's layout, so a
 * checkpoint is the same whichever device wrote it. */
typedef struct cv_gnn_run {
    covey_group *group;
    covey_graph *graph;
    const cv_loop_options *loop;
    const cv_gnn_options *options;
    const struct cv_task *task;
    const cv_shape *shape;
    int type;        /* of the nodes or edges to predict */
    int64_t samples; /* in an epoch */
    cv_nn_loss loss;
    cv_loss_context loss_context;
    float *parameters;
    float *moments[2];
    covey_table *table; /* with embeddings */
    cv_holdout holdout; /* if the task learns edges */
} cv_gnn_run;

#endif
