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
    int own_faults;      /* of those */
    bool was_struck;     /* the first that ended was killed from outside */
    int vanished;        /* their keepers went too, so there is no telling why */
    int code;            /* of one that failed */
    int signal;          /* that killed one, or 0 if that is not known */
    int joining;         /* workers that have begun to start MPI, and have not got through */
    bool failed_joining; /* the first that failed was one of those */
    bool restart_wanted; /* a worker gave up on its group */
    bool is_ready;       /* they wait for their turn */
    bool has_declined;   /* to stop, since the step could not be saved */
    char error[CV_ERROR_MAX];
    uint64_t progress; /* grows while the run moves */
    cv_hex model;      /* its checksum, once one has been written */
} reports;

typedef struct keeper_link {
    channel channel;
    int rank; /* -1 until it has given the secret */
    greeting greeting;
    int local_rank;
    double accepted_at;
    bool is_started;
    bool is_own_fault;
    bool is_joining;
    bool has_reported_end;
} keeper_link;

typedef struct keepers {
    contact contact;
    int listeners[2];
    int expected;                 /* 0 if more may come at any time */
    bool holds_start;             /* each worker waits for keepers_start */
    int tickets;                  /* given out so far */
    CV_VECTOR(keeper_link) links; /* by rank */
    cv_run_request request;
    bool is_paused;
    bool is_dismissing;
    reports reports;
    cv_failure trouble;   /* why a keeper could not connect */
    cv_bytes environment; /* for each worker; see environment.h */
    job_output *output;   /* gets what the workers print */
    monitor *events;      /* optional: gets their events */
    /* Optional: hears each message first, and returns true to keep it from the reports. */
    bool (*hear)(void *hearer, keeper_link *link, cv_message_kind kind, const char *text);
    void *hearer;
} keepers;

/* It needs closing even after a failure. */
covey_status keepers_listen(int expected, bool spans_hosts, job_output *output, keepers *self);
/* Adds what to wait for to `wanted`. After the poll, keepers_serve gets what this added. */
covey_status keepers_want(const keepers *self, poll_list *wanted);
void keepers_serve(keepers *self, const struct pollfd *ready);

/* NULL if none has that rank. It lasts until the next keepers_serve. */
keeper_link *keepers_find(const keepers *self, int rank);
/* Has it start its worker, with `variables` after those that all get. */
void keepers_start(keepers *self, keeper_link *link, cv_bytes variables);
void keeper_request(keeper_link *link, cv_run_request request);
/* Has it kill its worker and end. Nothing more is heard of it. */
void keeper_dismiss(keeper_link *link);
/* Whether a worker that has been started has yet to end. */
bool keepers_have_worker(const keepers *self);

/* Passes a request to the workers, and also to those that start later. */
void keepers_request(keepers *self, cv_run_request request);
/* Has the keeper of the highest rank kill its worker. */
void keepers_kill_last_worker(keepers *self);
/* Has each keeper kill its worker and end. Its link goes away once it has. */
void keepers_dismiss(keepers *self);
void keepers_close(keepers *self);

#endif
