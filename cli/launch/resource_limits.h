/* The limits that the shell has set on this process, as far as they can keep MPI from working. */
#ifndef CV_CLI_LAUNCH_RESOURCE_LIMITS_H
#define CV_CLI_LAUNCH_RESOURCE_LIMITS_H

#include "base/base.h"

/* Raises the limit on open files to what so many workers need, as far as that is allowed. */
void allow_open_files(int64_t workers);
/* Whether System V has shared memory enough for so many workers. */
bool has_room_for_segments(int64_t workers);
/* Fails, naming the remedy, if a limit is too low for so many workers. */
covey_status check_limits(int64_t workers);

#endif
