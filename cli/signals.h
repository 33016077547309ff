/* The signals that ask a command to stop. */
#ifndef CV_CLI_SIGNALS_H
#define CV_CLI_SIGNALS_H

#include <stdbool.h>

/* An orderly stop gets this long. */
#define STOP_SECONDS 20.0

/* From here on, SIGINT, SIGTERM and SIGHUP ask for an orderly stop. */
void watch_signals(void);
bool stop_was_asked(void);
/* The cv_now() by which the command has to end, or 0 if no stop was asked for. A second signal
 * leaves only a moment for the last messages. */
double stop_deadline(void);

#endif
