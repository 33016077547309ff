/* A keeper's connections to the processes of its worker that use Covey. That is the process which
 * the keeper started, or with a wrapper script one of its descendants. */
#ifndef CV_CLI_LAUNCH_CALLERS_H
#define CV_CLI_LAUNCH_CALLERS_H

#include "launch/network.h"

typedef struct caller {
    channel channel;
    pid_t pid;
    bool is_member;    /* of a group */
    bool is_busy;      /* with a training function */
    bool hears_roster; /* this connection is for the torch engine's messages */
} caller;

/* It starts zeroed but for the first two. */
typedef struct callers {
    channel *launcher; /* gets their messages */
    cv_run_request request;
    bool is_leaving;
    bool has_had_any;
    int listener;
    CV_VECTOR(caller) list;
    pid_t started;   /* the process that the keeper started */
    bool is_wrapped; /* so far, that process has left the work to others */
    bool was_killed; /* one of those others */
    int exit_code;   /* of the latest of those others that was a member */
} callers;

/* Also names the socket in the environment. */
covey_status callers_listen(callers *self);
covey_status callers_want(const callers *self, poll_list *wanted);
/* Passes on all that they have sent so far. */
void callers_serve(callers *self);
void callers_request(callers *self, cv_run_request request);
void callers_pass_roster(callers *self, cv_message_kind kind, const char *text);
bool callers_have_member(const callers *self);
/* Closes the connections, and removes what killed ones leave in shared memory. */
void callers_close(callers *self);

#endif
