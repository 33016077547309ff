/* What other folders need from a group beyond its public calls. The calls declared here are local.
 */
#ifndef CV_GROUP_GROUP_H
#define CV_GROUP_GROUP_H

#include "group/backends.h"
#include "group/collectives.h"
#include "group/cuda/link.h"
#include "group/membership.h"
#include "group/router.h"
#include "group/transfer.h"

/* It belongs to the group, and a recovery changes it in place. */
const cv_membership *cv_group_membership(const covey_group *group);

static inline const cv_member *cv_group_member(const covey_group *group, int rank)
{
    return &cv_group_membership(group)->members.data[rank];
}

static inline uint64_t cv_group_generation(const covey_group *group)
{
    return cv_group_membership(group)->generation;
}

/* COVEY_OK, or the failure that the group has not recovered from. */
covey_status cv_group_failure(const covey_group *group);

/* These three never change. The pool belongs to the group, and the timeout is in seconds. */
cv_pool *cv_group_pool(const covey_group *group);
int cv_group_threads(const covey_group *group);
double cv_group_timeout(const covey_group *group);

/* What this worker has sent to others since the group was created. */
typedef struct cv_traffic {
    uint64_t bytes;
    uint64_t messages;
} cv_traffic;

cv_traffic cv_group_traffic(const covey_group *group);

#endif
