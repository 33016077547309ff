/* The watchdog: follows one attempt until its outcome is clear. */
#ifndef CV_CLI_LAUNCH_WATCH_H
#define CV_CLI_LAUNCH_WATCH_H

#include "launch/shift.h"
#include "launch/verdict.h"

/* For a restart or a failure, the thread's error text says why. With VERDICT_RESIZE, `successor`
 * may get workers that have taken over already. */
verdict watch(launch *run, shift *present, shift **successor);

#endif
