/* What a trainer's attempt has written, as the launcher vouches for it. */
#ifndef CV_CLI_LAUNCH_RESULTS_H
#define CV_CLI_LAUNCH_RESULTS_H

#include "launch/attempt.h"

/* Fails with COVEY_ERR_RESTART unless the run folder has the very model that the workers wrote. */
covey_status results_check(const attempt *job);
/* Deletes the attempt's model, and the checkpoints after `step`. */
covey_status results_discard(const attempt *job, int64_t step);

#endif
