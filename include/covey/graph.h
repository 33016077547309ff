/* A stored graph, shared out among a group's workers.
 *
 * The nodes of each type have the ids 0 to count - 1, whatever the partitioning. A graph without
 * types has one node type and one edge type, both number 0. Part p belongs to worker p % workers,
 * and a worker maps only its own parts; after a recovery it maps its new ones when it next needs
 * them. A missing or damaged file fails the collective call that needs it on all workers, with
 * COVEY_ERR_INPUT. */
#ifndef COVEY_GRAPH_H
#define COVEY_GRAPH_H

#include <covey/group.h>

typedef struct covey_graph covey_graph;

#define COVEY_MAX_NODES 1000000000 /* of one type */
#define COVEY_MAX_FEATURES (1 << 20)
#define COVEY_MAX_CLASSES (1 << 16)
#define COVEY_MAX_PARTS 4096
#define COVEY_MAX_TYPES 256

typedef enum covey_split {
    COVEY_SPLIT_NONE,
    COVEY_SPLIT_TRAIN,
    COVEY_SPLIT_VAL,
    COVEY_SPLIT_TEST
} covey_split;

/* These three descriptions belong to the graph, and later releases may add fields at their ends. */

typedef struct covey_node_type {
    const char *name;
    int64_t count;
    int features; /* float32 values per node */
    int classes;  /* 0 unless the labels are classes */
    const char *const *class_names;
    int64_t split_counts[4]; /* by covey_split */
    bool has_times;
} covey_node_type;

typedef struct covey_edge_type {
    const char *name;
    int source; /* node types */
    int target;
    int64_t count; /* directed edges */
    int features;
    bool has_times;
    bool has_weights;
} covey_edge_type;

typedef struct covey_graph_info {
    int parts;
    int node_type_count;
    int edge_type_count;
    const char *fingerprint; /* of the content; partitioning leaves it unchanged */
} covey_graph_info;

/* Local: reads the manifest. The group must outlive the graph. */
COVEY_API covey_status covey_graph_open(covey_group *group, const char *folder,
                                        covey_graph **graph);
COVEY_API void covey_graph_close(covey_graph *graph);

/* Local: lets this worker keep up to `bytes` of other workers' node features, for the nodes with
 * the most edges; the default is none. It changes no result, and ends the life of earlier samples.
 */
COVEY_API void covey_graph_set_cache(covey_graph *graph, size_t bytes);

COVEY_API const covey_graph_info *covey_graph_describe(const covey_graph *graph);
/* NULL if there is no such type. */
COVEY_API const covey_node_type *covey_graph_node_type(const covey_graph *graph, int type);
COVEY_API const covey_edge_type *covey_graph_edge_type(const covey_graph *graph, int type);

/* Local: replaces each value i by the id of the split's i-th node, counting in order of id. This
 * turns a sampler's samples into seeds. */
COVEY_API covey_status covey_graph_split_nodes(covey_graph *graph, int type, covey_split split,
                                               size_t count, int64_t *values);

/* Local: the id that a node had in the imported files, or NULL where that is the node's own id.
 * The text belongs to the graph. */
COVEY_API covey_status covey_graph_node_name(covey_graph *graph, int type, int64_t id,
                                             const char **name);

/* The nodes of one part. The arrays last until the group recovers or the graph is closed. */
typedef struct covey_part_nodes {
    size_t count;
    const uint32_t *ids;
    const float *features; /* NULL without features */
    const int32_t *labels; /* -1 for an unlabelled node; NULL without labels */
    const uint8_t *splits; /* NULL without labels */
} covey_part_nodes;

/* Collective: describes this worker's parts, in rising order. End to end, their nodes are the
 * worker's "own nodes". The list belongs to the graph and lasts until the next call for this type.
 */
COVEY_API covey_status covey_graph_own_nodes(covey_graph *graph, int type,
                                             const covey_part_nodes **parts, size_t *count);

/* Gets the rows of all the in-neighbours of own node number `node`, in stored order. */
typedef void covey_visit_fn(void *context, size_t node, const void *const *rows, size_t degree);

/* Collective: one round of message passing over every edge of a type, in bounded memory. `rows`
 * holds a row of `row_bytes` for each own node of the source type. `visit` is called, on the
 * group's threads, for each own node of the target type that `wanted` marks; NULL wants all. It
 * counts as progress for the launcher's watchdog. */
COVEY_API covey_status covey_graph_sweep(covey_graph *graph, int edge_type, const void *rows,
                                         size_t row_bytes, const bool *wanted,
                                         covey_visit_fn *visit, void *context);

#endif
