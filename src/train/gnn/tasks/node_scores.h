/* The metrics of the tasks that learn the labels of nodes. */
#ifndef CV_TRAIN_GNN_TASKS_NODE_SCORES_H
#define CV_TRAIN_GNN_TASKS_NODE_SCORES_H

#include "train/gnn/task.h"

/* As cv_task's `score`. */
covey_status cv_score_nodes(const cv_gnn_run *run, const cv_outputs *outputs, cv_metric metric,
                            double scores[2]);

#endif
