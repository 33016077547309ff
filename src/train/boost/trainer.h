/* `covey train boost`: XGBoost in the loop that all trainers share, with a round as a step. */
#ifndef CV_TRAIN_BOOST_TRAINER_H
#define CV_TRAIN_BOOST_TRAINER_H

#include "group/group.h"
#include "train/boost/problem.h"
#include "train/loop.h"

/* Collective: trains or resumes, and writes the model and the metrics. The batch is all the rows.
 * `gpu` is NULL for the CPU. */
covey_status cv_boost_train(covey_group *group, cv_boost_problem *problem,
                            const cv_loop_options *loop, const cv_settings *settings,
                            const cv_gpu_choice *gpu);

#endif
