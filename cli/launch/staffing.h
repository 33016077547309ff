/* Keeps the torch engine's seats in step with the demand, and starts their workers. */
#ifndef CV_CLI_LAUNCH_STAFFING_H
#define CV_CLI_LAUNCH_STAFFING_H

#include "launch/seats.h"

/* Adds and retires the launcher's own seats, until there are enough for the workers and `spares`.
 */
covey_status staffing_match(seats *all, int64_t spares);
/* Has abandoned seats filled again. */
void staffing_reopen(seats *all);
/* Starts the keepers that are due, and gives up the hosts of those that do not come. If no host is
 * left for the first workers, it fails with COVEY_ERR_RESTART. */
covey_status staffing_call(seats *all, bool is_founding);
/* Seats a keeper that has just connected, or dismisses it. */
void staffing_welcome(seats *all, keeper_link *link);

/* Whether the first workers can start. The guests of the attempt before get a moment to return. */
bool staffing_is_complete(const seats *all, double waited);
/* `admitted` counts them. */
covey_status staffing_start_founders(seats *all, uint64_t *admitted);
covey_status staffing_start_newcomers(seats *all);

/* Whether a new start would have more workers. */
bool staffing_could_grow(const seats *all);
/* Those that are members. */
int64_t staffing_guests(const seats *all);

#endif
