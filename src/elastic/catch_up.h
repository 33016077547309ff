/* Where commits are made without an agreement, a loss may leave some workers a commit behind. */
#ifndef CV_ELASTIC_CATCH_UP_H
#define CV_ELASTIC_CATCH_UP_H

#include "elastic/state.h"

/* Collective, in a sync: gives the commit of `step`, the newest, to each synced worker that lacks
 * it. If it fails, each worker has that commit or its own, and never a mixture. */
covey_status cv_state_catch_up(covey_state *state, int64_t step);

#endif
