/* What a graph is built from. */
#ifndef CV_GRAPH_WRITE_SOURCES_H
#define CV_GRAPH_WRITE_SOURCES_H

#include "base/base.h"

#include <jansson.h>

/* Every array is by id, and optional. */
typedef struct cv_node_source {
    const char *name;
    size_t count;
    int feature_count;
    const float *features;
    int classes;
    const char *const *class_names;
    const int32_t *labels; /* a class, or -1 for an unlabelled node */
    /* One of these two may stand in for the classes, and `labels` is then 0 for any labelled node.
     * The possible labels of the sets are given as the classes. */
    const float *quantities;
    const uint32_t *label_sets;
    const uint8_t *splits; /* NULL splits the labelled nodes 60/20/20 */
    const int64_t *times;
    const char *name_text; /* the user's ids, each ended by a zero byte */
    size_t name_bytes;
    const int64_t *name_offsets;
    json_t *columns; /* what the features were made from, as in docs/reference/formats.md */
} cv_node_source;

typedef struct cv_edge {
    uint32_t source;
    uint32_t target;
    int64_t time;
    float weight;
    uint32_t zero; /* in place of padding, since the bytes are hashed */
} cv_edge;

#define CV_EDGE_BLOCK 4096

/* An edge's id is its number in the source. */
typedef struct cv_edge_source {
    const char *name;
    int source;
    int target;
    uint64_t count;
    bool has_times;
    bool has_weights;
    /* Within one node type, each edge is stored both ways. Between two, a type "rev_NAME" follows
     * all the sources' types. Either way the two directions share the edge's id. */
    bool undirected;
    bool drop_repeats; /* keep only the first edge between two nodes */
    int feature_count;
    const float *features;
    const uint8_t *splits; /* optional: a covey_split by id */
    /* Called several times over and by any threads, for at most CV_EDGE_BLOCK edges, which come
     * zeroed. */
    covey_status (*read)(void *context, uint64_t first, size_t count, cv_edge *edges);
    void *context;
} cv_edge_source;

typedef struct cv_graph_source {
    const cv_node_source *nodes;
    int node_type_count;
    const cv_edge_source *edges;
    int edge_type_count;
    int parts;
    uint64_t seed;     /* of the split */
    int threads;       /* 0 for all cores */
    size_t sort_items; /* how many list items to sort at a time; 0 for the default */
} cv_graph_source;

#endif
