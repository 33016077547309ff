/* Growing pauses between tries at something that keeps failing. */
#ifndef CV_CLI_LAUNCH_BACKOFF_H
#define CV_CLI_LAUNCH_BACKOFF_H

#include "base/base.h"

#include <math.h>

#define BACKOFF_FIRST_SECONDS 0.25
/* Kills from outside say nothing against the next try, so their pauses stay short. */
#define BACKOFF_MOST_AFTER_KILL 4.0
#define BACKOFF_MOST_AFTER_FAULT 60.0
/* A worker that has trained for this long counts as having worked. */
#define BACKOFF_PROVEN_AFTER_KILL 1.0
#define BACKOFF_PROVEN_AFTER_FAULT 30.0

/* Starts zeroed. */
typedef struct backoff {
    int failures; /* in a row */
    double due_at;
} backoff;

/* For a try that has ended after so many seconds of training. The first failure costs no pause. */
static inline void backoff_note(backoff *self, double seconds, bool is_own_fault)
{
    double most = is_own_fault ? BACKOFF_MOST_AFTER_FAULT : BACKOFF_MOST_AFTER_KILL;
    if (seconds >= (is_own_fault ? BACKOFF_PROVEN_AFTER_FAULT : BACKOFF_PROVEN_AFTER_KILL))
        self->failures = 0;
    double pause = self->failures ? ldexp(BACKOFF_FIRST_SECONDS, self->failures - 1) : 0;
    self->due_at = cv_now() + fmin(pause, most);
    self->failures++;
}

static inline bool backoff_is_due(const backoff *self)
{
    return cv_now() >= self->due_at;
}

#endif
