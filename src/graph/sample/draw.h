/* Draws from one neighbour list. Each call writes indices below `degree` into `picks`. */
#ifndef CV_GRAPH_SAMPLE_DRAW_H
#define CV_GRAPH_SAMPLE_DRAW_H

#include "base/base.h"
#include "graph/sample/picks.h"

/* Starts zeroed, and is freed with the cv_hop_space that holds it. */
typedef struct cv_draw_space {
    cv_idmap taken;
    CV_VECTOR(cv_ranked) clocks;
} cv_draw_space;

/* The draws of cv_draw_few, for any count. */
covey_status cv_draw_many(cv_draw_space *space, uint64_t key, uint64_t degree, size_t count,
                          uint64_t *picks);

/* `sums` holds the running sums of `weights`, and `*count` falls where too few weights are
 * positive. Without replacement, each pick is in proportion to the weights that are left. */
covey_status cv_draw_weighted(cv_draw_space *space, uint64_t key, const float *weights,
                              const double *sums, uint64_t degree, bool replace, size_t *count,
                              uint64_t *picks);

#endif
