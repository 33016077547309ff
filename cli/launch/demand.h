/* How many workers the run is to have now, and on which hosts. That follows -n, resizes, the
 * discovery script, and hosts that are lost or come back. */
#ifndef CV_CLI_LAUNCH_DEMAND_H
#define CV_CLI_LAUNCH_DEMAND_H

#include "launch/backoff.h"
#include "launch/discovery.h"
#include "launch/monitor.h"

typedef struct demand {
    const launch_options *options;
    monitor *events;
    host_list hosts;
    int64_t wanted;   /* by -n or the latest resize; with a script, the most */
    int64_t workers;  /* as far as the hosts allow */
    int64_t guests;   /* that `covey join` has added to those */
    uint64_t version; /* grows when workers have to come or go for another reason than a loss */
    backoff regrowth; /* for a new start of all the workers, after a loss */

    discovery script;
    bool has_warned; /* of the script's present failure */
    pid_t probe;     /* of a lost host */
    size_t probed;
    backoff probing;
} demand;

/* Reads the hosts that the options name. It needs closing even after a failure. */
covey_status demand_open(demand *self, const launch_options *options, monitor *events);
void demand_close(demand *self);

/* Keeps it up to date, and never waits. */
void demand_follow(demand *self);
/* Waits until so many workers can be had, or a stop is asked for. */
covey_status demand_await(demand *self, int64_t least);

/* For a host whose `is_lost` has just been set. */
void demand_note_lost(demand *self, const host *lost);
/* The slots of the hosts that are not lost. */
int64_t demand_slots(const demand *self);

#endif
