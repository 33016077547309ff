/* Takes the requests of `covey resize` during one attempt. A resize is an orderly stop and a
 * restart. */
#ifndef CV_CLI_LAUNCH_RESIZING_H
#define CV_CLI_LAUNCH_RESIZING_H

#include "launch/attempt.h"
#include "launch/monitor.h"

/* Starts zeroed but for the first two. */
typedef struct resizing {
    attempt *job;
    monitor *events;
    int64_t settled; /* by a request that needed no restart, or 0 */
    int64_t asked;   /* of the resize under way, or 0 */
} resizing;

/* Looks for a new request in the run folder, and answers it. */
void resizing_take_request(resizing *self, bool is_stopping);
/* Sees whether the workers have declined the resize under way. */
void resizing_follow(resizing *self);

#endif
