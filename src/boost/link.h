/* The connection among the workers' XGBoost, which has its own tracker and sockets. A thread has
 * one at a time, and XGBoost's calls on that thread are collective while it is open. */
#ifndef CV_BOOST_LINK_H
#define CV_BOOST_LINK_H

#include "group/group.h"

#define CV_ENV_TRACKER "COVEY_TRACKER_ADDRESS"

/* Collective: connects this thread to `group`'s workers, unless it is. A group of one needs no
 * link. */
covey_status cv_link_open(covey_group *group);
/* Among the workers of the open link, if there is one. With `group`, only if the link is that
 * group's. */
covey_status cv_link_close(const covey_group *group);
/* After a failure, closing could block, so the link is left as it is. */
void cv_link_break(void);

#endif
