/* What an open graph is made of. */
#ifndef CV_GRAPH_STORE_STRUCTS_H
#define CV_GRAPH_STORE_STRUCTS_H

#include "graph/store/format.h"
#include "rows/rows.h"

#include <jansson.h>

struct cv_array;

/* Whether these rows of a mapped piece hold only values that are safe to index with. */
typedef bool cv_check_fn(const covey_graph *graph, const struct cv_array *array, int piece,
                         size_t begin, size_t end);

/* A feature is used as (value - center) / scale. */
typedef struct cv_scaling {
    double center;
    double scale;
} cv_scaling;

/* An array that has a piece in each part, or a single piece outside the parts. */
typedef struct cv_array {
    cv_array_kind kind;
    int pieces; /* 0 if the graph lacks the array */
    bool common;
    uint64_t *sizes; /* rows, by piece */
    uint64_t *checksums;
    const char **bases; /* NULL where not mapped */
    cv_mapping *mappings;
    bool is_looked_up; /* through `fd`, which is then open */
    int fd;
    uint64_t generation;  /* the group's, when the pieces were last chosen */
    cv_scaling *scalings; /* by feature; with these, `bases` are scaled copies in memory */
    cv_check_fn *check;
    int node_type;                   /* whose ids, places or classes the values are */
    const struct cv_array *measured; /* what the values are offsets into */
    uint64_t bound;                  /* of edge ids */
} cv_array;

/* A sparse row: its values that are not zero, by rising column, ended by one whose value is 0. */
typedef struct cv_nonzero {
    uint32_t column;
    float value;
} cv_nonzero;

/* This worker's features once more, as rows of cv_nonzero. */
typedef struct cv_sparse_features {
    uint64_t generation; /* the group's, when they were made */
    cv_arena arena;
    const char **bases;      /* by part; NULL if the features are dense */
    const uint64_t **starts; /* as in cv_column */
    int64_t nonzeros;        /* in the whole graph, plus 1; 0 until they are counted */
    size_t cached_row_bytes;
} cv_sparse_features;

/* What a type's labels are. */
typedef struct cv_labelling {
    /* CV_NODE_LABELS, CV_NODE_QUANTITIES or CV_NODE_LABEL_SETS; it means nothing without labels. */
    cv_node_array array;
    size_t count;             /* of classes or of possible labels; 1 for quantities, 0 for none */
    const char *const *names; /* NULL for quantities */
    cv_scaling scaling;       /* of quantities: the training nodes' mean and deviation */
} cv_labelling;

typedef struct cv_nodes {
    covey_node_type info;
    cv_labelling labels;
    cv_array arrays[CV_NODE_ARRAYS];
    covey_part_nodes *own;
    cv_row_cache cache; /* of features */
    cv_sparse_features sparse;
} cv_nodes;

/* The neighbour lists of one direction of an edge type. */
typedef struct cv_lists {
    int node_type; /* that the lists belong to */
    int neighbor_type;
    cv_array arrays[CV_LIST_ARRAYS];
} cv_lists;

typedef struct cv_edges {
    covey_edge_type info;
    int64_t ids;        /* edge ids are below this */
    bool symmetric;     /* every edge is stored both ways under one id, in one set of lists */
    int reverse_of;     /* the type whose edges these are, turned round, or -1 */
    cv_lists *lists[2]; /* in-edges, then out-edges */
    cv_array *splits; /* by edge id, in no part: a covey_split; without pieces if there are none */
    cv_array *features; /* by edge id: part id % parts, row id / parts */
} cv_edges;

struct covey_graph {
    covey_group *group;
    char folder[CV_PATH_MAX];
    json_t *manifest;
    cv_arena arena;
    covey_graph_info info;
    int part_bits;
    int *owners;              /* by part, as of the latest cv_graph_use */
    bool is_streamed;         /* it is read only once, so pages are released after their check */
    bool sends_bf16;          /* features are rounded for the trip; set it before any are cached */
    size_t most_mapped_bytes; /* see cv_graph_look_up */
    size_t cache_bytes;
    uint64_t cache_generation; /* the group's, when the caches were laid out */
    cv_nodes *nodes;
    cv_edges *edges;
    CV_VECTOR(cv_array *) arrays;
};

/* NULL if the graph lacks the array, or the piece is not mapped. */
static inline const void *cv_array_piece(const cv_array *array, int piece)
{
    return array->pieces ? array->bases[piece] : NULL;
}

/* A type that has the edges of type `of`, turned round. */
static inline cv_edges cv_edges_reversed(const covey_graph *graph, int of, const char *name)
{
    const cv_edges *forward = &graph->edges[of];
    cv_edges edges = *forward;
    edges.info.name = name;
    edges.info.source = forward->info.target;
    edges.info.target = forward->info.source;
    edges.reverse_of = of;
    edges.lists[0] = forward->lists[1];
    edges.lists[1] = forward->lists[0];
    return edges;
}

/* Fills the graph from its manifest, and maps nothing. */
covey_status cv_graph_read_manifest(covey_graph *graph);

/* The columns that a node type's features were made from, as in docs/reference/formats.md, or NULL.
 */
static inline const json_t *cv_graph_columns(const covey_graph *graph, int type)
{
    const json_t *types = json_object_get(graph->manifest, "node_types");
    return json_object_get(json_array_get(types, (size_t)type), "columns");
}

static inline size_t cv_graph_scaled_columns(const covey_graph *graph, int type)
{
    const json_t *list = cv_graph_columns(graph, type);
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(list); i++)
        count += json_object_get(json_array_get(list, i), "scale") != NULL;
    return count;
}

#endif
