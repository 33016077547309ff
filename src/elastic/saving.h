/* When and how a state is saved.
 *
 * Worker 0 writes the buffers and the manifest. With components, every worker first writes its
 * pieces in the background. The commits' agreements tell when all are through, and only then is the
 * manifest written; a checkpoint that falls due meanwhile waits. */
#ifndef CV_ELASTIC_SAVING_H
#define CV_ELASTIC_SAVING_H

#include "elastic/state.h"

/* What a commit's agreement carries, beside the flags of requests.h. */
#define CV_FLAG_SAVE 2u    /* worker 0 wants a checkpoint */
#define CV_FLAG_WRITING 4u /* some worker's pieces are not on disk yet */

/* Local, before the commit of `step`: this worker's flags about checkpoints. */
uint32_t cv_saving_flags(covey_state *state, int64_t step, double now);
/* Collective, after it: acts on all workers' flags. */
covey_status cv_saving_advance(covey_state *state, uint32_t flags);
/* Collective: saves the latest commit, and says whether it is on disk. */
covey_status cv_saving_secure(covey_state *state, bool *is_durable);
/* Local, under the state's lock, for a state without components: has the latest commit written in
 * the background. */
covey_status cv_saving_start_alone(covey_state *state);
/* Local: drops a checkpoint whose pieces are being written, without waiting for the disk. */
void cv_saving_abandon(covey_state *state);

#endif
