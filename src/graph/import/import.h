/* Makes a graph from a user's files; docs/reference/import.md gives the rules. */
#ifndef CV_GRAPH_IMPORT_IMPORT_H
#define CV_GRAPH_IMPORT_IMPORT_H

#include "graph/import/options.h"

#include <covey/graph.h>

covey_status cv_graph_import(const cv_import_options *options, const char *folder);

/* Reads the options' first file of edges as pairs of a graph's nodes, which are of these types, and
 * lists their ids two by two. Rows with an unknown node are left out with a note. It fails if that
 * is every row. */
covey_status cv_import_pairs(const cv_import_options *options, covey_graph *graph,
                             const int types[2], cv_uint32s *ends);

#endif
