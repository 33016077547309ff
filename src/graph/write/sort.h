/* Sorts edges into neighbour lists. */
#ifndef CV_GRAPH_WRITE_SORT_H
#define CV_GRAPH_WRITE_SORT_H

#include "graph/write/list_writer.h"
#include "graph/write/sources.h"

/* Sorts and writes one direction of an edge type, which `lists` describes but for its parts. It
 * adds the edges to `fingerprint`, and each list's length to `degrees`, by id. */
covey_status cv_lists_sort(const cv_graph_source *graph, const cv_list_writer *lists,
                           uint64_t *degrees, cv_hasher *fingerprint);

#endif
