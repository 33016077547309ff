/* `covey train sage` and its kin: trains a graph network on a task. */
#ifndef CV_TRAIN_GNN_TRAINER_H
#define CV_TRAIN_GNN_TRAINER_H

#include "train/gnn/plan.h"

/* Collective: trains or resumes, and writes the model and the metrics. */
covey_status cv_gnn_train(covey_group *group, covey_graph *graph, const cv_loop_options *loop,
                          const cv_gnn_plan *plan);

#endif
