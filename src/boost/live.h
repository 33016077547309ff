/* Starts and ends XGBoost's own booster, and the views that it trains on. */
#ifndef CV_BOOST_LIVE_H
#define CV_BOOST_LIVE_H

#include "boost/rounds.h"

/* Collective: makes the views those of these matrices, of which the first is for training. If any
 * worker's views change, every worker's live booster ends. */
covey_status cv_booster_set_views(covey_booster *booster, const covey_matrix *const *matrices,
                                  size_t count);
/* Collective: starts a live booster on the views' matrices, unless there is one. */
covey_status cv_booster_go_live(covey_booster *booster, const covey_matrix *const *matrices);
/* Local: a booster with rounds and no views takes over those of one with equal parameters. */
void cv_booster_adopt_views(covey_booster *booster, covey_booster *other);
/* Local: frees the live booster and the views. */
void cv_booster_drop_views(covey_booster *booster);

/* Local, and needs no GPU. Fails with COVEY_ERR_ARGUMENT unless the loaded XGBoost could train with
 * these parameters on the GPUs of so many workers. */
covey_status cv_boost_check_gpu_support(const cv_params *params, int workers);

/* Collective, before the first round. Fails on all workers with COVEY_ERR_ARGUMENT if some share a
 * GPU, or where XGBoost would fall back to the CPU. */
covey_status cv_booster_use_gpu(covey_booster *booster, cv_gpu_choice choice);

#endif
