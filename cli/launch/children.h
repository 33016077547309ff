/* The processes that a command starts. Several things run side by side, so one place waits for all.
 * Each child leads a session of its own, and so does not get the terminal's Ctrl-C. */
#ifndef CV_CLI_LAUNCH_CHILDREN_H
#define CV_CLI_LAUNCH_CHILDREN_H

#include "base/base.h"

#include <sys/types.h>

/* As fork. The child has no input, and is killed if this process ends. */
pid_t child_start(void);
/* Once it has ended, `outcome` gets its status as from waitpid. */
bool child_is_running(pid_t child, int *outcome);
/* Ends the caller's interest in it, and sets `*child` to 0. What is left of its session after so
 * many seconds is killed, during a later call of children_tidy. */
void child_discard(pid_t *child, double seconds);
/* Returns whether any that were discarded are left. */
bool children_tidy(void);
/* Waits until none of those is left, for a few seconds at most. */
void children_await_discarded(void);

/* Kills this process's children in that session, and says whether there were any. */
bool kill_children(pid_t session);

/* This program's path, into a buffer of CV_PATH_MAX bytes. */
covey_status own_program(char *path);

#endif
