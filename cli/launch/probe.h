/* Finds out which hosts can still run a worker. */
#ifndef CV_CLI_LAUNCH_PROBE_H
#define CV_CLI_LAUNCH_PROBE_H

#include "launch/launcher.h"

/* Probes the hosts whose `is_lost` is `were_lost`, and sets that anew. If none of the others
 * answers, the fault is likelier to be here, and they stay. */
void probe_hosts(const launch_options *options, const char *folder, bool were_lost);

#endif
