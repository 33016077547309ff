/* A mixer's whole cycle in the background. */
#ifndef CV_MIX_MIXER_H
#define CV_MIX_MIXER_H

#include <covey/mixer.h>

/* Starts to replace the mixer's one vector by the sum of all workers', with the same bits on each.
 * covey_mixer_progress moves that along, and the vector must be left alone until the wait. `add`
 * is optional, and is given pieces of the vectors. */
covey_status cv_mixer_start_sum(covey_mixer *mixer, covey_combine_fn *add, void *vector);
/* Does nothing if no sum is under way, as after a recovery. */
covey_status cv_mixer_wait(covey_mixer *mixer);

#endif
