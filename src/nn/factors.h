/* The factors of a worker's own nodes, as one more array of the graph. */
#ifndef CV_NN_FACTORS_H
#define CV_NN_FACTORS_H

#include "graph/graph.h"
#include "nn/shape.h"

/* A node has factors for each type of edge that leads to it, and at least one set. */
size_t cv_factor_count(const cv_shape *shape, int type);

/* Local: works them out from the edges that the graph shows now. It does nothing if the kind has
 * none. */
covey_status cv_own_factors_find(covey_graph *graph, const cv_shape *shape, int type,
                                 cv_own_rows *factors);

#endif
