/* Chooses the nodes whose rows a GPU caches. A GPU has room for more than a graph's files list. */
#ifndef CV_GRAPH_STORE_CUDA_HOTTEST_H
#define CV_GRAPH_STORE_CUDA_HOTTEST_H

#include "graph/store/open.h"

/* In a group of one: appends the places of a type's `most` nodes with the most edges, or of all if
 * there are fewer, in rising order. */
covey_status cv_graph_hottest_places(covey_graph *graph, int type, size_t most, cv_uint32s *places);

#endif
