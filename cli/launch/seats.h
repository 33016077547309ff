/* On the torch engine, workers come and go one by one. A seat is the place of one on a host. The
 * launcher fills its own seats again and again; a guest's belongs to `covey join`. */
#ifndef CV_CLI_LAUNCH_SEATS_H
#define CV_CLI_LAUNCH_SEATS_H

#include "launch/attempt.h"
#include "launch/demand.h"

#define NO_HOST (-1)

typedef enum seat_state {
    SEAT_EMPTY,
    SEAT_CALLED,   /* its keeper is on the way */
    SEAT_WAITING,  /* that is connected, and has not started its worker */
    SEAT_OUTSIDER, /* the worker runs, and is not in the group: a newcomer or a spare */
    SEAT_MEMBER,
    SEAT_FINISHED,  /* its worker has exited by itself */
    SEAT_ABANDONED, /* empty, and not to be filled */
    SEAT_REMOVED
} seat_state;

typedef struct seat {
    seat_state state;
    double since;
    int host; /* its place in the demand's list */
    bool is_guest;
    bool is_retired; /* it goes once its worker has */
    backoff pause;

    /* Of the present worker. */
    int ticket; /* what its keeper gives as its rank */
    pid_t starter;
    char fence[FENCE_BYTES];
    bool is_founder; /* it was started with the first group */

    /* These are the roster's. */
    uint64_t seniority; /* the lowest has rank 0 */
    bool is_new;        /* in this generation */
    bool has_reported;
    int store_port; /* 0 unless it is ready for the next generation */
} seat;

/* Starts zeroed but for the first two. */
typedef struct seats {
    attempt *job;
    demand *need;
    seat *data;
    size_t count;
    size_t capacity;
} seats;

#define FOR_EACH_SEAT(name, all)                                                                   \
    for (seat * (name) = (all)->data; (name) < (all)->data + (all)->count; (name)++)

/* NULL if no seat has a keeper with that ticket. */
seat *seats_find(const seats *self, int ticket);
size_t seats_in(const seats *self, seat_state state);
keeper_link *seat_link(const seats *self, const seat *one);
/* NULL for one on the launcher's host in a run that names no hosts, and for a guest's. */
host *seat_host(const seats *self, const seat *one);
void seat_enter(seat *one, seat_state state);

/* Adds an empty one, on the host that has the most room. It does nothing if all hosts are lost. */
covey_status seats_add(seats *self);
/* Starts its keeper. */
covey_status seat_call(seats *self, seat *one);
/* Ends its worker's writing, and then has the worker killed if it still runs. */
void seat_vacate(seats *self, seat *one);
/* Has a member leave at its next commit, and vacates any other seat. */
void seat_retire(seats *self, seat *one);
/* Forgets the removed ones, and counts each host's `workers` anew. */
void seats_tidy(seats *self);
void seats_close(seats *self);

#endif
