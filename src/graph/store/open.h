/* Private calls on an open graph. */
#ifndef CV_GRAPH_STORE_OPEN_H
#define CV_GRAPH_STORE_OPEN_H

#include "graph/store/structs.h"

/* Local: makes sure that this worker's pieces are mapped and sound. It does nothing for an array
 * that the graph lacks. */
covey_status cv_graph_use(covey_graph *graph, cv_array *array);

/* Local, and before the features are first used: has them served scaled. */
covey_status cv_graph_scale_features(covey_graph *graph, int type, size_t feature,
                                     cv_scaling scaling);

/* Local: replaces each index by its value in an array of uint32 that is in use and belongs to no
 * part. Such an array grows with the whole graph, so a large one does not stay mapped in. A few
 * values are read from its file instead, which also works when the page cache has no room. */
covey_status cv_graph_look_up(const covey_graph *graph, const cv_array *array, size_t count,
                              int64_t *values);

/* Takes the mapped files' pages out of this process's memory; they come back when next read. */
void cv_graph_release(const covey_graph *graph);

/* For a pull by handle. */
cv_column cv_graph_column(const covey_graph *graph, const cv_array *array);

/* The same for `rows`, which has a row for each own node of a type. `bases` is room by part. */
cv_column cv_graph_own_column(const covey_graph *graph, int type, const void *rows,
                              size_t row_bytes, const char **bases);

/* Differs between graphs whose nodes of a type differ in number, in names or in order. */
uint64_t cv_graph_nodes_checksum(const covey_graph *graph, int type);

/* Collective: finds out whether a type's features are mostly zeros, which depends on the graph
 * alone. If so, samples have them as rows of cv_nonzero from now on, and this must be called again
 * after each recovery. */
covey_status cv_graph_keep_sparse(covey_graph *graph, int type, bool *is_sparse);

/* Local: the column of a type's features, with their cache. */
covey_status cv_graph_features(covey_graph *graph, int type, cv_column *column);

/* In a group of one: appends the places of a type's `most` nodes with the most edges, or of all if
 * there are fewer, in rising order. */
covey_status cv_graph_hottest_places(covey_graph *graph, int type, size_t most, cv_uint32s *places);

covey_status cv_graph_check_node_type(const covey_graph *graph, int type);
covey_status cv_graph_check_edge_type(const covey_graph *graph, int type);

/* Local: fails with COVEY_ERR_RANGE for an id that the type lacks. */
covey_status cv_graph_handles(covey_graph *graph, int type, const int64_t *ids, size_t count,
                              uint64_t *handles);

#endif
