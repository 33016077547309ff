/* What other folders need from a group beyond its public calls. The calls declared here are local.
 */
#ifndef CV_GROUP_GROUP_H
#define CV_GROUP_GROUP_H

#include "group/backends.h"
#include "group/collectives.h"
#include "group/cuda/link.h"
#include "group/membership.h"
#include "group/offers.h"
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

/* Whether the backend can form the group anew. */
bool cv_group_is_elastic(const covey_group *group);
/* Collective in effect: fails the group with COVEY_ERR_WORKER_LOST though nobody is lost, so that
 * its recovery can take newcomers in. */
covey_status cv_group_reopen(covey_group *group);
/* A newcomer is a group of one that has been started to join another. The second call has its next
 * recovery do that; for any other group it does nothing. */
void cv_group_mark_newcomer(covey_group *group);
void cv_group_apply(covey_group *group);
bool cv_group_is_newcomer(const covey_group *group);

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
