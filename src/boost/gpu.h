/* Has XGBoost grow its trees on a GPU. The device is no parameter of the model's, so a run may move
 * between CPU and GPU. */
#ifndef CV_BOOST_GPU_H
#define CV_BOOST_GPU_H

#include "boost/params.h"
#include "group/group.h"

#include <covey/boost.h>

/* Local, and needs no GPU. Fails with COVEY_ERR_ARGUMENT unless the loaded XGBoost could train with
 * these parameters on the GPUs of so many workers. */
covey_status cv_boost_check_gpu_support(const cv_params *params, int workers);

/* Collective, before the first round. Fails on all workers with COVEY_ERR_ARGUMENT if some share a
 * GPU, or where XGBoost would fall back to the CPU. */
covey_status cv_booster_use_gpu(covey_booster *booster, cv_gpu_choice choice);

#endif
