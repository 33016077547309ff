/* The last part of `covey check`: a short training in which a worker is killed. */
#ifndef CV_CLI_CHECK_TRIAL_H
#define CV_CLI_CHECK_TRIAL_H

#include "launch/launcher.h"

/* Trains in `folder` with and without the kill, and fails unless the models are equal. It says how
 * the run recovered, in a buffer of FINDING_BYTES. */
covey_status run_trial(const launch_options *options, const char *folder, char *text);

#endif
