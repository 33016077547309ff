/* An attempt, with the options that it was started with and the data that it found. Two of them run
 * side by side during a handover. */
#ifndef CV_CLI_LAUNCH_SHIFT_H
#define CV_CLI_LAUNCH_SHIFT_H

#include "launch/attempt.h"
#include "launch/demand.h"
#include "launch/inputs.h"

/* What lasts for the whole command. */
typedef struct launch {
    launch_options options;
    run_folder folder;
    monitor events;
    demand need;
    uint64_t own_data; /* the summary of its copy of the data, as the command wrote it */
} launch;

typedef struct shift {
    launch_options options;
    attempt job;
    inputs data;
    uint64_t version; /* of the demand that it meets */
} shift;

/* Starts as many workers as are in demand. With `succession`, they wait for their turn, and then
 * call it that in their `recover` event. COVEY_ERR_RESTART means that another try may succeed. */
covey_status shift_start(launch *run, const char *succession, shift **result);
/* For one whose attempt has been ended. */
void shift_free(shift *self);

#endif
