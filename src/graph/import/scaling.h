/* Finds the columns of numbers that a network cannot learn from as they are, such as incomes or
 * years. The graph keeps their values, and says how its trainers are to scale them. */
#ifndef CV_GRAPH_IMPORT_SCALING_H
#define CV_GRAPH_IMPORT_SCALING_H

#include "graph/write/sources.h"

/* Gives those of the nodes' `columns` a "center" and a "scale", and says if there were any. */
covey_status cv_describe_scaling(const cv_node_source *nodes, json_t *columns, bool *has_any);

#endif
