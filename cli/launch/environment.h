/* A worker's environment. The launcher sends it to each keeper, so that no value shows in a command
 * line or lies on a disk. It is kept as the messages that carry it, and a later one wins. */
#ifndef CV_CLI_LAUNCH_ENVIRONMENT_H
#define CV_CLI_LAUNCH_ENVIRONMENT_H

#include "launch/channel.h"

/* Adds this process's variables, as far as they hold on another host. */
covey_status environment_add_users(cv_bytes *messages);
/* With a NULL `value`, the worker has no such variable. */
covey_status environment_add(cv_bytes *messages, const char *name, const char *value);

/* For a keeper: waits for all of it, and makes it this process's. The launcher may hold it back for
 * long, and hangs up on a keeper that it no longer needs, which is COVEY_STOPPED. */
covey_status environment_receive(channel *launcher);

#endif
