/* The connection among the workers' XGBoost, which has its own tracker and sockets. A thread has
 * one at a time, and XGBoost's calls on that thread are collective while it is open. */
#ifndef CV_BOOST_CONNECTION_H
#define CV_BOOST_CONNECTION_H

#include "group/group.h"

#define CV_ENV_TRACKER "COVEY_TRACKER_ADDRESS"

/* Collective: connects this thread to `group`'s workers, unless it is. A group of one needs no
 * connection. */
covey_status cv_connection_open(covey_group *group);
/* Collective among the workers of this thread's connection, if there is one and it is `group`'s or
 * `group` is NULL. Fails with COVEY_ERR_RESTART if the connection is broken. */
covey_status cv_connection_close(const covey_group *group);
/* Local: marks the connection as broken and leaves it open, since closing could block after a
 * failure. */
void cv_connection_break(void);

#endif
