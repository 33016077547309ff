/* Goodput: the steps that stand committed, against those of an undisturbed run in the same time.
 *
 * The log is cut into spans, each of which ends at a step or at a new group. A span belongs to the
 * worker count that was due when it began: the one wanted, or the group's if that is larger. It is
 * calm if it lies between two steps of one group of that count. A count's calm spans, with the
 * validations and checkpoints in them, give the rate at which all its spans should have gone.
 *
 * An undisturbed run also needs time for its first step and after its last, so those are in no
 * span. Times are a history's. */
#ifndef CV_CLI_INSPECT_GOODPUT_H
#define CV_CLI_INSPECT_GOODPUT_H

#include "base/base.h"

typedef struct progress {
    double steps;
    double seconds;
} progress;

/* The spans of one worker count. */
typedef struct span_sums {
    progress all;
    progress calm;
} span_sums;

typedef enum span_kind {
    SPAN_NONE,    /* no command has a group */
    SPAN_WARM_UP, /* from a command's start to its first step */
    SPAN_CALM,
    SPAN_DISTURBED
} span_kind;

/* Starts zeroed. */
typedef struct goodput {
    CV_VECTOR(span_sums) by_count;
    /* The open span. */
    span_kind kind;
    size_t count;
    int64_t step;
    double began_at;
    double fault_at;
} goodput;

/* Where a run is at an event. */
typedef struct position {
    double seconds;
    int64_t step;
    int64_t workers;
    int64_t wanted;
} position;

covey_status goodput_on_start(goodput *self, position now);
covey_status goodput_on_recover(goodput *self, position now);
covey_status goodput_on_step(goodput *self, position now);
void goodput_on_fault(goodput *self, double seconds);
/* Another command has begun, so the time since the latest span is a pause. */
void goodput_on_pause(goodput *self);

/* Ends the count, and gives a share from 0 to 1. Worker counts that were never calm are left out,
 * and if they took more than a tenth of the time, the share is not known and is NAN. */
double goodput_finish(goodput *self);
void goodput_free(goodput *self);

#endif
