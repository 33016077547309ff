/* Starts workers with the variables by which torchrun tells each its place, so that a script can
 * call init_process_group. */
#ifndef CV_CLI_LAUNCH_PLACES_H
#define CV_CLI_LAUNCH_PLACES_H

#include "launch/keepers.h"

/* For a worker of the torch engine that is to join a running group. */
#define ENV_NEWCOMER "COVEY_NEWCOMER"

/* `links` are in order of rank. Each gets its `local_rank`. */
covey_status places_start_together(keepers *all, keeper_link *const *links, size_t count);
/* A newcomer is a group of one at first. It gets the lowest local rank that is free on its host. */
covey_status places_start_newcomer(keepers *all, keeper_link *link);

#endif
