/* The parts of a draw that the CPU and the GPU share. */
#ifndef CV_GRAPH_SAMPLE_PICKS_H
#define CV_GRAPH_SAMPLE_PICKS_H

#include "base/device.h"

#include <stdbool.h>

/* Up to this many picks, looking through them beats a hash map. */
#define CV_FEW_PICKS 48

/* How many draws a weighted choice makes before it ranks all that is left. */
CV_PORTABLE uint64_t cv_weighted_tries(uint64_t wanted)
{
    return 8 * wanted + 8;
}

CV_PORTABLE bool cv_is_picked(const uint64_t *picks, size_t made, uint64_t index)
{
    bool taken = false;
    for (size_t i = 0; i < made; i++)
        taken |= picks[i] == index;
    return taken;
}

/* Floyd's algorithm: `count` < `degree` different indices, every set equally likely. */
CV_PORTABLE void cv_draw_few(uint64_t key, uint64_t degree, size_t count, uint64_t *picks)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t top = degree - count + i;
        uint64_t pick = cv_below(cv_draw(key, i), top + 1);
        picks[i] = cv_is_picked(picks, i, pick) ? top : pick;
    }
}

/* A draw with replacement, among the `last` indices below `degree`, or all if there are fewer. */
CV_PORTABLE uint64_t cv_draw_again(uint64_t key, uint64_t number, uint64_t degree, uint64_t last)
{
    uint64_t skipped = last < degree ? degree - last : 0;
    return skipped + cv_below(cv_draw(key, number), degree - skipped);
}

#endif
