#include "mix/schedule.h"

#include "base/base.h"

/* A butterfly of the fewest rounds for one size: its last radix, or 0 if there is none. */
typedef struct factoring {
    int rounds;
    int radix;
} factoring;

static void factor_all(int members, int group_size, factoring *sizes)
{
    sizes[1].radix = 1;
    for (int size = 1; size <= members; size++) {
        for (int radix = 2; sizes[size].radix && radix <= CV_MIN(group_size, members / size);
             radix++) {
            factoring *product = &sizes[(size_t)size * (size_t)radix];
            if (!product->radix || sizes[size].rounds + 1 < product->rounds)
                *product = (factoring){sizes[size].rounds + 1, radix};
        }
    }
}

/* All that are left if they make a butterfly, and else the quickest block of at least half of them.
 * A power of two is always among those. */
static int choose_size(const factoring *sizes, int left)
{
    if (sizes[left].radix)
        return left;
    int best = 0;
    for (int size = left; size >= left - size; size--)
        if (sizes[size].radix && (!best || sizes[size].rounds < sizes[best].rounds))
            best = size;
    return best;
}

covey_status cv_schedule_make(int members, int group_size, cv_schedule *schedule)
{
    factoring *sizes;
    CV_TRY(CV_NEW(sizes, (size_t)members + 1));
    factor_all(members, group_size, sizes);
    *schedule = (cv_schedule){.members = members};
    for (int first = 0; first < members;) {
        cv_block *block = &schedule->blocks[schedule->block_count++];
        *block = (cv_block){first, choose_size(sizes, members - first)};
        for (int rest = block->size; rest > 1; rest /= sizes[rest].radix)
            block->radices[block->rounds++] = sizes[rest].radix;
        schedule->first_swap = CV_MAX(schedule->first_swap, block->rounds);
        first += block->size;
    }
    free(sizes);
    schedule->rounds = CV_MAX(schedule->first_swap, 1);
    for (int b = 0; b + 1 < schedule->block_count; b++)
        schedule->rounds =
            CV_MAX(schedule->rounds, schedule->first_swap + b + 1 + schedule->blocks[b].rounds);
    return COVEY_OK;
}

cv_meeting cv_block_meeting(const cv_block *block, int round, int member)
{
    if (round < 0 || round >= block->rounds)
        return (cv_meeting){member, 1, 1, 1, 1};
    int stride = 1;
    for (int r = 0; r < round; r++)
        stride *= block->radices[r];
    int digit = (member - block->first) / stride % block->radices[round];
    return (cv_meeting){member - digit * stride, stride, block->radices[round], 1, 1};
}

cv_meeting cv_schedule_meeting(const cv_schedule *schedule, int round, int member)
{
    int own = 0;
    while (member >= schedule->blocks[own].first + schedule->blocks[own].size)
        own++;
    int swapping = round - schedule->first_swap;
    if (swapping < 0)
        return cv_block_meeting(&schedule->blocks[own], round, member);
    bool is_last = own + 1 == schedule->block_count;
    if (swapping > own || (swapping == own && is_last))
        return cv_block_meeting(&schedule->blocks[own], is_last ? -1 : swapping - own - 1, member);
    const cv_block *block = &schedule->blocks[swapping];
    int later = schedule->members - block->first - block->size;
    int first = swapping == own ? member : member - block->size;
    if (first - block->first >= later)
        return cv_block_meeting(block, -1, member);
    return (cv_meeting){first, block->size, 2, later, block->size};
}
