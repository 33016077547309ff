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

/* Local, before anything samples: gives each edge type between two node types its reverse, if the
 * graph lacks that, as importing with --undirected would have. */
covey_status cv_graph_add_reverse_types(covey_graph *graph);

/* Local: does to `graph`, which has the same files, what the two calls above did to `like`. */
covey_status cv_graph_imitate(covey_graph *graph, const covey_graph *like);

/* Local: replaces each index by its value in an array of uint32 that is in use and belongs to no
 * part. Such an array grows with the whole graph, so a large one does not stay mapped in. A few
 * values are read from its file instead, which also works when the page cache has no room. */
covey_status cv_graph_look_up(const covey_graph *graph, const cv_array *array, size_t count,
                              int64_t *values);

/* Takes the mapped files' pages out of this process's memory; they come back when next read. */
void cv_graph_release(const covey_graph *graph);

/* How many nodes of a type are in this worker's parts. */
size_t cv_graph_own_count(const covey_graph *graph, int type);

/* Rows that a worker makes for its own nodes, as one more array of the graph. It starts zeroed, and
 * ends with cv_arena_free. */
typedef struct cv_own_rows {
    cv_array array; /* without pieces until it is made */
    void *values;   /* part after part, or NULL */
    cv_arena arena;
} cv_own_rows;

/* Local: replaces them by zeroed ones, which hold until the group recovers. */
covey_status cv_own_rows_make(covey_graph *graph, int type, size_t row_bytes, cv_own_rows *rows);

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

/* Some of an own node's in-edges, with their sources' rows. */
typedef struct cv_swept {
    size_t node;
    uint32_t id;
    size_t degree;
    size_t first; /* among the node's edges */
    size_t count;
    const uint64_t *neighbors;
    const void *const *rows;
    int thread;
} cv_swept;

typedef void cv_sweep_fn(void *context, const cv_swept *edges);

/* Collective: covey_graph_sweep in memory that does not grow with a node's degree. A long list
 * comes in pieces that depend on `row_bytes` alone, in order, and only one such list is under way
 * at a time. */
covey_status cv_graph_sweep_pieces(covey_graph *graph, int edge_type, const void *rows,
                                   size_t row_bytes, const bool *wanted, cv_sweep_fn *visit,
                                   void *context);

#endif
