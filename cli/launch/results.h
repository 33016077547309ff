/* Checks what a trainer's attempt has written, and deletes what cannot be trusted. */
#ifndef CV_CLI_LAUNCH_RESULTS_H
#define CV_CLI_LAUNCH_RESULTS_H

#include "launch/attempt.h"

/* Fails with COVEY_ERR_RESTART unless the run folder has the very model that the workers wrote. */
covey_status results_check(const attempt *job);
/* Deletes the attempt's model, and the checkpoints after `step`. */
covey_status results_discard(const attempt *job, int64_t step);

/* A launcher may be killed before it has checked the data behind the latest checkpoints. So it
 * notes up to which step they are sound, and the summary of the data, while an attempt runs. */
void results_note_sound(const run_folder *folder, uint64_t data, int64_t step);
void results_forget_note(const run_folder *folder);
/* Acts on an earlier launcher's note: if the data has changed since, the later checkpoints go. */
covey_status results_heed_note(const run_folder *folder, uint64_t data);

#endif
