/* Builds a stored graph from nodes in arrays and edges in any order. */
#ifndef CV_GRAPH_WRITE_BUILD_H
#define CV_GRAPH_WRITE_BUILD_H

#include "graph/write/sort.h"

/* Writes and publishes the graph, with node i in part i % parts. Its memory grows with the nodes,
 * and not with the edges. The caller ends the staging. */
covey_status cv_graph_build(const cv_graph_source *source, cv_staging *staging);

/* Names the classes 0, 1, 2 and so on. */
covey_status cv_number_classes(cv_arena *arena, cv_node_source *nodes);

#endif
