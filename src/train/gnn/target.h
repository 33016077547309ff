/* Finds the type that --target names, or without that the only one that it could be. */
#ifndef CV_TRAIN_GNN_TARGET_H
#define CV_TRAIN_GNN_TARGET_H

#include "graph/graph.h"

/* `name` is the graph's, for errors. The nodes must have labels to learn. */
covey_status cv_find_target_nodes(const covey_graph *graph, const char *name, const char *target,
                                  int *type);
/* `target` is SOURCE:RELATION:TARGET, or the relation alone. */
covey_status cv_find_target_edges(const covey_graph *graph, const char *name, const char *target,
                                  int *type);

typedef struct cv_type_name {
    char text[512];
} cv_type_name;

/* As SOURCE:RELATION:TARGET. */
cv_type_name cv_edge_type_name(const covey_graph *graph, int type);

#endif
