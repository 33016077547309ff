/* What other folders need from a state beyond its public calls. */
#ifndef CV_ELASTIC_ELASTIC_H
#define CV_ELASTIC_ELASTIC_H

#include "elastic/component.h"
#include "elastic/events.h"
#include "elastic/requests.h"
#include "elastic/state.h"

/* Local: a commit without an agreement, for a state without components. Each worker's values must
 * do for all workers, since a sync gives everyone the newest commit that any of them has made. It
 * begins checkpoints, but heeds no request; cv_requests_are_waiting says when one needs heeding. */
covey_status cv_state_commit_alone(covey_state *state, int64_t steps, double loss);

/* The halves of a turn of covey_state_run, around its body. The first recovers and syncs. The
 * second takes the outcome of both, and returns COVEY_ERR_WORKER_LOST if another turn is due. */
covey_status cv_state_enter(covey_state *state);
covey_status cv_state_leave(covey_state *state, covey_status outcome);
/* Local: saves the latest commit unless another worker has, and waits for the disk. With components
 * it can only wait. Any thread may call it, even while another is stuck in a collective call. */
void cv_state_salvage(covey_state *state);

#endif
