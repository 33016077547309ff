/* Finds out why an attempt has failed. */
#ifndef CV_CLI_LAUNCH_CAUSE_H
#define CV_CLI_LAUNCH_CAUSE_H

#include "launch/attempt.h"

/* Whether the fault is in starting MPI or a keeper, and not in the workers' own work. */
bool failed_to_start(const attempt *job);
/* Whether it all began with a kill from outside. */
bool was_struck(const attempt *job, bool was_up);
const char *manner_of_death(const reports *found);
/* Adds to the thread's error text what MPI has complained of, and any limit that is too low. */
void add_start_cause(const attempt *job);

#endif
