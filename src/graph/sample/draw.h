/* Draws from one neighbour list. Each call writes indices below `degree` into `picks`. */
#ifndef CV_GRAPH_SAMPLE_DRAW_H
#define CV_GRAPH_SAMPLE_DRAW_H

#include "base/idmap.h"

/* Up to this many picks, looking through them beats a hash map. */
#define CV_FEW_PICKS 48

typedef struct cv_keyed_index {
    double key;
    uint64_t index;
} cv_keyed_index;

/* Starts zeroed. */
typedef struct cv_draw_space {
    cv_idmap taken;
    CV_VECTOR(cv_keyed_index) keyed;
} cv_draw_space;

void cv_draw_space_free(cv_draw_space *space);

/* Floyd's algorithm: `count` < `degree` different indices, every set equally likely. */
static inline void cv_draw_few(uint64_t key, uint64_t degree, size_t count, uint64_t *picks)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t top = degree - count + i;
        uint64_t pick = cv_below(cv_draw(key, i), top + 1);
        bool taken = false;
        for (size_t j = 0; j < i; j++)
            taken |= picks[j] == pick;
        picks[i] = taken ? top : pick;
    }
}

/* The same draws, for any count. */
covey_status cv_draw_many(cv_draw_space *space, uint64_t key, uint64_t degree, size_t count,
                          uint64_t *picks);

/* `sums` holds the running sums of `weights`, and `*count` falls where too few weights are
 * positive. Without replacement, each pick is in proportion to the weights that are left. */
covey_status cv_draw_weighted(cv_draw_space *space, uint64_t key, const float *weights,
                              const double *sums, uint64_t degree, bool replace, size_t *count,
                              uint64_t *picks);

/* How many of the rising `times` are at most `limit`. */
static inline size_t cv_count_until(const int64_t *times, size_t count, int64_t limit)
{
    if (count == 0)
        return 0;
    const int64_t *at = times;
    for (; count > 1; count -= count / 2)
        at += at[count / 2] <= limit ? count / 2 : 0;
    return (size_t)(at - times) + (*at <= limit);
}

#endif
