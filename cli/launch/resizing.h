/* Takes the requests of `covey resize`, and changes the demand. */
#ifndef CV_CLI_LAUNCH_RESIZING_H
#define CV_CLI_LAUNCH_RESIZING_H

#include "launch/attempt.h"
#include "launch/demand.h"

/* Starts zeroed but for the first. */
typedef struct resizing {
    demand *need;
    int64_t asked; /* by the latest request that changed the count, or 0 */
    int64_t wanted_before;
    int64_t workers_before;
} resizing;

/* Looks for a new request in the run folder, and answers it. */
void resizing_take_request(resizing *self, const attempt *job);
/* For workers that cannot save their step, and so cannot make way for others. Returns whether that
 * has undone a resize. */
bool resizing_undo(resizing *self);

#endif
