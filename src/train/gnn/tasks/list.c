#include "train/gnn/task.h"

extern const cv_task cv_node_task;
extern const cv_task cv_link_task;

const cv_task *const cv_tasks[] = {&cv_node_task, &cv_link_task, NULL};
