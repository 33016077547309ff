/* What follows from a graph network's options and a graph, before any training. */
#ifndef CV_TRAIN_GNN_PLAN_H
#define CV_TRAIN_GNN_PLAN_H

#include "train/gnn/task.h"

/* It starts zeroed. */
typedef struct cv_gnn_plan {
    cv_shape shape;
    cv_settings settings;
    int64_t samples;
} cv_gnn_plan;

/* Fails unless the graph has one type of node and edge. `name` is for errors. */
covey_status cv_gnn_check_graph(const covey_graph *graph, const char *name,
                                const cv_layer_kind *kind);

/* Local. Also fails if there is nothing to learn from. Counting edges takes the whole graph, so
 * that is left out if `plan->samples` has the number already. */
covey_status cv_gnn_plan_make(covey_graph *graph, const char *name, const cv_loop_options *loop,
                              const cv_gnn_options *options, cv_gnn_plan *plan);

#endif
