/* The factors of a worker's own nodes, as one more array of the graph. */
#ifndef CV_NN_FACTORS_H
#define CV_NN_FACTORS_H

#include "graph/graph.h"
#include "nn/layer.h"

/* It starts zeroed, and ends with cv_arena_free. */
typedef struct cv_own_factors {
    cv_array array;   /* without pieces if the kind has no factors */
    cv_factors *rows; /* part after part, or NULL */
    cv_arena arena;
} cv_own_factors;

/* Local: works them out from the edges that the graph shows now. They replace any earlier ones, and
 * hold until the group recovers. */
covey_status cv_own_factors_find(covey_graph *graph, const cv_layer_kind *kind,
                                 cv_own_factors *factors);

#endif
