/* The workers of the torch engine, during one attempt: when to start one, when to drop one, and
 * when only a new start of them all can help. */
#ifndef CV_CLI_LAUNCH_CREW_H
#define CV_CLI_LAUNCH_CREW_H

#include "launch/roster.h"
#include "launch/shift.h"
#include "launch/verdict.h"

typedef struct crew {
    launch *run;
    shift *present;
    seats all;
    roster group;
    double opened_at;
    bool is_founded; /* the first workers have been started */
    /* What the program has shown of itself; see the messages of these names. */
    bool is_elastic;
    bool is_closed;
    bool is_fixed;

    double lost_at; /* of the latest member that was lost */
    bool was_own_fault;
    char loss[CV_ERROR_MAX];
    int faults;             /* generations that a member's own fault has ended, with no new step */
    uint64_t faulty;        /* the latest of those */
    int64_t step_at_faults; /* the highest step then */
} crew;

/* From here on, it hears what the attempt's keepers say. */
void crew_open(crew *self, launch *run, shift *present);
/* Does what is due. For any verdict but VERDICT_NONE, the thread's error text says why. */
verdict crew_follow(crew *self);
/* Whether it has members, and whether they are waiting for more on purpose. */
bool crew_is_running(const crew *self);
bool crew_is_waiting(const crew *self);
/* For a run that has stopped moving: takes a step towards finding and dropping a worker that hangs.
 * Returns false if there is no such step. */
bool crew_drop_hung(crew *self);
/* Ends the workers that are not in the group. */
void crew_drop_outsiders(crew *self);
void crew_close(crew *self);

#endif
