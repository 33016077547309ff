/* Who averages with whom in each round, for any number of members and groups of any size.
 *
 * The members stand in blocks, each at least as large as all later ones together, whose sizes have
 * no prime factor above the group size. First every block runs a mixed-radix butterfly. Then each
 * block but the last in turn swaps with all the later members, by a weight that leaves it exactly
 * its share of the total, and runs its butterfly again. The idea is from Takezawa et al., arXiv
 * 2305.11420. */
#ifndef CV_MIX_SCHEDULE_H
#define CV_MIX_SCHEDULE_H

#include "base/base.h"

/* Each radix at least doubles a block, and each block at least halves what is left. */
#define CV_MAX_RADICES 31

typedef struct cv_block {
    int first;
    int size;
    int rounds;
    int radices[CV_MAX_RADICES];
} cv_block;

typedef struct cv_schedule {
    int members;
    int block_count;
    cv_block blocks[CV_MAX_RADICES];
    int first_swap; /* the round */
    int rounds;
} cv_schedule;

/* For at least 1 member, and groups of at least 2. */
covey_status cv_schedule_make(int members, int group_size, cv_schedule *schedule);

/* The members first + i * stride, for i below `size`. A member's result is a weighted mean in which
 * it has `own_weight` and each of the others `other_weight`. */
typedef struct cv_meeting {
    int first;
    int stride;
    int size; /* 1 for a member that sits the round out */
    double own_weight;
    double other_weight;
} cv_meeting;

cv_meeting cv_schedule_meeting(const cv_schedule *schedule, int round, int member);
cv_meeting cv_block_meeting(const cv_block *block, int round, int member);

#endif
