#include "graph/sample/draw.h"

#include <math.h>

static covey_status forget_picks(cv_draw_space *space, size_t count)
{
    cv_idmap_clear(&space->taken);
    return cv_idmap_reserve(&space->taken, count);
}

covey_status cv_draw_many(cv_draw_space *space, uint64_t key, uint64_t degree, size_t count,
                          uint64_t *picks)
{
    CV_TRY(forget_picks(space, count));
    for (uint32_t i = 0; i < count; i++) {
        uint64_t top = degree - count + i;
        picks[i] = cv_below(cv_draw(key, i), top + 1);
        if (cv_idmap_insert(&space->taken, picks[i], i) != i) {
            picks[i] = top;
            cv_idmap_insert(&space->taken, top, i);
        }
    }
    return COVEY_OK;
}

/* Turns draws number `first` on into indices: for each, the first whose sum is above a uniform
 * share of the total. The searches step together, so that their cache misses overlap. */
static void find_by_sum(uint64_t key, uint64_t first, const double *sums, uint64_t degree,
                        size_t count, uint64_t *found)
{
    double targets[CV_FEW_PICKS];
    for (size_t i = 0; i < count; i++) {
        targets[i] = cv_unit(cv_draw(key, first + i)) * sums[degree - 1];
        found[i] = 0;
    }
    for (uint64_t span = degree; span > 1; span -= span / 2)
        for (size_t i = 0; i < count; i++)
            found[i] += (uint64_t)(sums[found[i] + span / 2 - 1] <= targets[i]) * (span / 2);
}

static bool is_taken(const cv_draw_space *space, const uint64_t *picks, size_t made, size_t wanted,
                     uint64_t index)
{
    if (wanted > CV_FEW_PICKS)
        return cv_idmap_find(&space->taken, index) != CV_IDMAP_ABSENT;
    return cv_is_picked(picks, made, index);
}

/* Ranks all that is left by exponential clocks (Efraimidis and Spirakis), which gives the same
 * distribution as further draws would, at a cost that does not depend on the weights. */
static covey_status finish_by_clocks(cv_draw_space *space, uint64_t key, const float *weights,
                                     uint64_t degree, size_t made, size_t *count, uint64_t *picks)
{
    CV_TRY(CV_RESERVE(space->clocks, degree));
    cv_ranked *clocks = space->clocks.data;
    size_t left = 0;
    for (uint64_t i = 0; i < degree; i++) {
        if (!(weights[i] > 0) || is_taken(space, picks, made, *count, i))
            continue;
        /* No clock is below zero, so their bits are in the same order as their values. */
        double clock = -log(1 - cv_unit(cv_draw(key, i))) / weights[i];
        memcpy(&clocks[left].key, &clock, sizeof clock);
        clocks[left++].index = i;
    }
    qsort(clocks, left, sizeof *clocks, cv_compare_ranked);
    *count = CV_MIN(*count, made + left);
    for (size_t i = made; i < *count; i++)
        picks[i] = clocks[i - made].index;
    return COVEY_OK;
}

covey_status cv_draw_weighted(cv_draw_space *space, uint64_t key, const float *weights,
                              const double *sums, uint64_t degree, bool replace, size_t *count,
                              uint64_t *picks)
{
    size_t wanted = *count;
    if (!(sums[degree - 1] > 0)) {
        *count = 0;
        return COVEY_OK;
    }
    if (replace) {
        for (size_t at = 0; at < wanted; at += CV_FEW_PICKS)
            find_by_sum(key, at, sums, degree, CV_MIN(wanted - at, CV_FEW_PICKS), picks + at);
        return COVEY_OK;
    }
    if (wanted > CV_FEW_PICKS)
        CV_TRY(forget_picks(space, wanted));
    /* Draws with replacement and passes over repeats, for as long as that pays. */
    size_t made = 0;
    for (uint64_t tries = 0; made < wanted && tries < cv_weighted_tries(wanted);) {
        uint64_t found[CV_FEW_PICKS];
        size_t batch = CV_MIN(wanted - made, CV_FEW_PICKS);
        find_by_sum(key, tries, sums, degree, batch, found);
        tries += batch;
        for (size_t i = 0; i < batch; i++) {
            bool fresh = !is_taken(space, picks, made, wanted, found[i]);
            picks[made] = found[i];
            made += fresh;
            if (wanted > CV_FEW_PICKS)
                cv_idmap_insert(&space->taken, found[i], 0);
        }
    }
    return made == wanted
               ? COVEY_OK
               : finish_by_clocks(space, cv_mix(key), weights, degree, made, count, picks);
}
