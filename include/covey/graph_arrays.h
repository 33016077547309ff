/* Making a graph from arrays in memory. */
#ifndef COVEY_GRAPH_ARRAYS_H
#define COVEY_GRAPH_ARRAYS_H

#include <covey/graph.h>

/* Each array has an entry, or a row, per node; all are optional. */
typedef struct covey_node_arrays {
    size_t size; /* sizeof(covey_node_arrays) */
    const char *name;
    int64_t count;
    int feature_count;
    const float *features;
    int classes;
    const int32_t *labels; /* below `classes`, or -1 for none */
    const uint8_t
        *splits; /* covey_split values; without them the labelled nodes are split 60/20/20 */
    const int64_t *times;
} covey_node_arrays;

/* An edge's id is its index. All arrays but the first two are optional. */
typedef struct covey_edge_arrays {
    size_t size; /* sizeof(covey_edge_arrays) */
    const char *name;
    int source; /* node types */
    int target;
    int64_t count;
    const int64_t *sources;
    const int64_t *targets;
    const int64_t *times;
    const float *weights;
    int feature_count;
    const float *features;
    /* Keeps each edge both ways under its one id. Between two node types that adds the edge type
     * "rev_NAME", after all the given ones. */
    bool undirected;
} covey_edge_arrays;

/* Local: writes a graph with hash parts, for covey_graph_open. `folder` must be absent, empty or a
 * graph, and changes only on success. `seed` is for the split. Fails with COVEY_ERR_RANGE, naming
 * the entry, for an id, label or split out of range, a negative weight, or a value that is not
 * finite. */
COVEY_API covey_status covey_graph_write(const char *folder, const covey_node_arrays *nodes,
                                         int node_types, const covey_edge_arrays *edges,
                                         int edge_types, int parts, uint64_t seed);

#endif
