/* Changes the workers on MPI, which cannot add any to a group. A whole new group starts beside the
 * old one and maps its data. Then the old one saves a commit and stops, and the new one goes on
 * from there. */
#ifndef CV_CLI_LAUNCH_HANDOVER_H
#define CV_CLI_LAUNCH_HANDOVER_H

#include "launch/shift.h"

/* Starts zeroed but for the first two. */
typedef struct handover {
    launch *run;
    shift *present;
    shift *next;
    uint64_t progress; /* of the next, which last moved at this time */
    double moved_at;
    double up_at;     /* of the present */
    int losses;       /* of the present, as far as they have been seen */
    bool is_hopeless; /* there is no room for two groups, so the present one has to stop first */
} handover;

/* Starts, follows or drops the next group, and asks the present one to stop when it is time. */
void handover_follow(handover *self);
/* For a present group that has stopped. Returns the next one, which has been told to go on and is
 * now the caller's, or NULL if there is none that fits. */
shift *handover_finish(handover *self);
/* Ends the next group, if there is one. */
void handover_cancel(handover *self);

#endif
