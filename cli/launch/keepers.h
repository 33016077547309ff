/* The launcher's connections to the keepers of one attempt, and what they have reported. The exit
 * status of mpirun says too little, and is sometimes 0 when no worker has finished. */
#ifndef CV_CLI_LAUNCH_KEEPERS_H
#define CV_CLI_LAUNCH_KEEPERS_H

#include "launch/monitor.h"
#include "launch/network.h"
#include "launch/output.h"

typedef struct reports {
    int connected;
    int succeeded;
    int failed; /* exited by themselves with another code */
    int killed;
    int vanished;        /* their keepers went too, so there is no telling why */
    int code;            /* of one that failed */
    int signal;          /* that killed one, or 0 if that is not known */
    int joining;         /* workers that have begun to start MPI, and have not got through */
    bool failed_joining; /* the first that failed was one of those */
    bool restart_wanted; /* a worker gave up on its group */
    char error[CV_ERROR_MAX];
    uint64_t progress; /* grows while the run moves */
    cv_hex model;      /* its checksum, once one has been written */
} reports;

typedef struct keeper_link {
    channel channel;
    int rank; /* -1 until it has given the secret */
    double accepted_at;
    bool is_joining;
    bool has_reported_end;
} keeper_link;

typedef struct keepers {
    contact contact;
    int listeners[2];
    int expected;
    CV_VECTOR(keeper_link) links; /* by rank */
    cv_run_request request;
    bool is_paused;
    bool is_dismissing;
    reports reports;
    cv_failure trouble;   /* why a keeper could not connect */
    cv_bytes environment; /* for each worker; see environment.h */
    job_output *output;   /* gets what the workers print */
    monitor *events;      /* optional: gets their events */
} keepers;

/* It needs closing even after a failure. */
covey_status keepers_listen(int expected, bool spans_hosts, job_output *output, keepers *self);
/* Adds what to wait for to `wanted`. After the poll, keepers_serve gets what this added. */
covey_status keepers_want(const keepers *self, poll_list *wanted);
void keepers_serve(keepers *self, const struct pollfd *ready);

/* Passes a request to the workers, and also to those whose keepers connect later. */
void keepers_request(keepers *self, cv_run_request request);
/* Has the keeper of the highest rank kill its worker. */
void keepers_kill_last_worker(keepers *self);
/* Has each keeper kill its worker and end. Its link goes away once it has. */
void keepers_dismiss(keepers *self);
void keepers_close(keepers *self);

#endif
