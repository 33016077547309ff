/* The launcher: starts the workers, watches them, and starts them again when they fail or hang. */
#ifndef CV_CLI_LAUNCH_LAUNCHER_H
#define CV_CLI_LAUNCH_LAUNCHER_H

#include "flags.h"
#include "launch/options.h"

#define LAUNCH_FLAGS 5

/* Fills in LAUNCH_FLAGS flags, of which the last ends the list. */
void launch_flags(launch_options *options, flag *list);

flag launch_replace_flag(launch_options *options);

/* Returns the exit code, having said why if it is not 0. A trainer's metrics are printed last. */
int launch_run(const launch_options *options);

#endif
