/* `covey train sage`: node classification and link prediction with GraphSAGE. */
#ifndef CV_TRAIN_SAGE_TRAINER_H
#define CV_TRAIN_SAGE_TRAINER_H

#include "train/sage/plan.h"

/* Collective: trains or resumes, and writes the model and the metrics. */
covey_status cv_sage_train(covey_group *group, covey_graph *graph, const cv_loop_options *loop,
                           const cv_sage_options *options, const cv_sage_plan *plan);

#endif
