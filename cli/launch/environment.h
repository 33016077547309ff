/* A worker's environment. The launcher sends it to each keeper, so that no value shows in a command
 * line or lies on a disk. */
#ifndef CV_CLI_LAUNCH_ENVIRONMENT_H
#define CV_CLI_LAUNCH_ENVIRONMENT_H

#include "launch/channel.h"

typedef struct variable {
    char *text;      /* NAME=VALUE, or a name alone to remove the variable */
    bool is_default; /* a value that the worker's host has set stays */
} variable;

/* It starts zeroed. A later entry wins over an earlier one. */
typedef struct environment {
    CV_VECTOR(variable) list;
    cv_arena arena;
} environment;

/* Adds this process's variables, as far as they hold on another host. */
covey_status environment_add_users(environment *self);
/* With a NULL `value`, the worker has no such variable. */
covey_status environment_add(environment *self, const char *name, const char *value);
void environment_free(environment *self);

void environment_send(const environment *self, channel *keeper);
/* For a keeper: waits for all of it, and makes it this process's. */
covey_status environment_receive(channel *launcher);

#endif
