#include "mix/schedule.h"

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
                *product = (factoring){.rounds = sizes[size].rounds + 1, .radix = radix};
        }
    }
}

/* The next block has all members that are left if they make a butterfly. Otherwise it has the size
 * with the fewest rounds among those of at least half of them, which always include a power of two.
 */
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
        *block = (cv_block){.first = first, .size = choose_size(sizes, members - first)};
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
    cv_meeting meeting = {
        .first = member, .stride = 1, .size = 1, .own_weight = 1, .other_weight = 1};
    if (round < 0 || round >= block->rounds)
        return meeting;
    for (int r = 0; r < round; r++)
        meeting.stride *= block->radices[r];
    meeting.size = block->radices[round];
    meeting.first -= (member - block->first) / meeting.stride % meeting.size * meeting.stride;
    return meeting;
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
    return (cv_meeting){.first = first,
                        .stride = block->size,
                        .size = 2,
                        .own_weight = later,
                        .other_weight = block->size};
}
