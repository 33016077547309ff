/* The watchdog: follows one attempt until its outcome is clear. */
#ifndef CV_CLI_LAUNCH_WATCH_H
#define CV_CLI_LAUNCH_WATCH_H

#include "launch/attempt.h"
#include "launch/inputs.h"
#include "launch/monitor.h"

typedef enum verdict {
    VERDICT_NONE,
    VERDICT_DONE,
    VERDICT_STOPPED,
    VERDICT_RESTART,
    VERDICT_RESIZE,
    VERDICT_FAILED,
    VERDICT_REFUSED /* failed on bad input */
} verdict;

/* For a restart or a failure, the thread's error text says why. Whatever the verdict, `resize_to`
 * is set if a resize was accepted. */
verdict watch(attempt *job, monitor *events, inputs *data, int64_t *resize_to);

#endif
