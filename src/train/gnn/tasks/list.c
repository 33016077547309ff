#include "train/gnn/task.h"

const cv_task *const cv_tasks[] = {&cv_class_task, &cv_quantity_task, &cv_label_set_task,
                                   &cv_link_task,  &cv_ranking_task,  NULL};
