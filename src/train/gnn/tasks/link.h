/* What the two tasks that learn edges share. */
#ifndef CV_TRAIN_GNN_TASKS_LINK_H
#define CV_TRAIN_GNN_TASKS_LINK_H

#include "train/gnn/task.h"

/* As cv_task's `find_seeds`. */
covey_status cv_find_seed_edges(cv_gnn_run *run, cv_batch *batch, int64_t *targets);

#endif
