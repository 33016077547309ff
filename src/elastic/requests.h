/* What a commit does for those who wait for one: it stops the run, lets workers leave, or makes way
 * for others. */
#ifndef CV_ELASTIC_REQUESTS_H
#define CV_ELASTIC_REQUESTS_H

#include "elastic/state.h"

/* Local: whether this worker knows of a reason to commit soon. */
bool cv_requests_are_waiting(covey_state *state);
/* Local, before a commit: this worker's flags for the agreement. */
uint32_t cv_requests_flags(covey_state *state);
/* Collective, after it: acts on all workers' flags. It does not return on a worker that leaves. */
covey_status cv_requests_heed(covey_state *state, uint32_t flags);

/* From here on, SIGTERM asks this worker to leave, and a second one ends it. Returns false, and
 * does nothing, without a launcher or if the signal is spoken for. */
bool cv_notice_begin(void);
void cv_notice_end(void);

#endif
