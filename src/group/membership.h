/* Who is in a group, and how that differs from the group before its latest recovery. */
#ifndef CV_GROUP_MEMBERSHIP_H
#define CV_GROUP_MEMBERSHIP_H

#include "base/base.h"

#define CV_NO_RANK (-1)

typedef struct cv_member {
    int64_t pid;
    char host[72];
    int host_number;   /* from 0, in order of the hosts' lowest ranks */
    int previous_rank; /* CV_NO_RANK for a worker that has just joined */
} cv_member;

/* Equal on all workers once a group has been created or has recovered. A recovery may remove, add
 * and reorder workers, so whatever depends on ranks or on their number must be made again for each
 * generation. Several recoveries can come between two looks, and only the latest is described. */
typedef struct cv_membership {
    uint64_t generation;          /* from 1, so that 0 can mean "never"; recoveries raise it */
    CV_VECTOR(cv_member) members; /* by rank */
    int hosts;
    int previous_workers; /* 0 for a new group, which all its workers have just joined */
    cv_int32s left;       /* previous ranks, rising */
    cv_int32s joined;     /* present ranks, rising */
} cv_membership;

static inline bool cv_share_host(const cv_membership *record, int rank, int other)
{
    return record->members.data[rank].host_number == record->members.data[other].host_number;
}

#endif
