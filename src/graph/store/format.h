/* The graph format's constants, shared by its reader and its writer; see docs/reference/formats.md.
 */
#ifndef CV_GRAPH_STORE_FORMAT_H
#define CV_GRAPH_STORE_FORMAT_H

#include "base/base.h"
#include "graph/store/handle.h"

#include <covey/graph.h>
#include <jansson.h>

#define CV_GRAPH_FORMAT "covey-graph"
/* Version 2 adds quantities, sets of labels, and edges' splits. A graph that has none of these is
 * written as version 1. */
#define CV_GRAPH_VERSION 2
#define CV_GRAPH_MANIFEST "graph.json"
#define CV_GRAPH_COMMON "common" /* the folder of arrays that belong to no part */
#define CV_NO_PART (-1)
#define CV_MAX_EDGES (INT64_C(1) << 40) /* of one type */

static inline int cv_part_bits(int parts)
{
    return parts > 1 ? 32 - __builtin_clz((unsigned)parts - 1) : 0;
}

/* The arrays of a node type. Those from CV_PLACES on belong to no part. */
typedef enum cv_node_array {
    CV_NODE_IDS,
    CV_NODE_FEATURES,
    CV_NODE_LABELS,
    CV_NODE_SPLITS,
    CV_NODE_TIMES,
    CV_NODE_QUANTITIES, /* a float, or NAN for an unlabelled node */
    CV_NODE_LABEL_SETS, /* label k is bit k % 32 of word k / 32 */
    CV_PLACES,
    CV_TRAIN_NODES,
    CV_VAL_NODES,
    CV_TEST_NODES,
    CV_NAME_TEXT,
    CV_NAME_OFFSETS,
    CV_HOT_NODES,     /* the ids with the most edges, most first */
    CV_NODES_BY_TIME, /* all ids, earliest first */
    CV_SORTED_TIMES,  /* their times */
    CV_NODE_ARRAYS
} cv_node_array;

/* The arrays of one direction of an edge type. All but the offsets have a row per edge. */
typedef enum cv_list_array {
    CV_OFFSETS,
    CV_NEIGHBORS,
    CV_EDGE_IDS,
    CV_EDGE_TIMES,
    CV_WEIGHTS,
    CV_WEIGHT_SUMS,
    CV_LIST_ARRAYS
} cv_list_array;

typedef struct cv_array_kind {
    char name[48];
    char kind; /* as in .npy */
    int item_bytes;
    int columns; /* 0 for one dimension */
} cv_array_kind;

/* `width` is the number of features, or of possible labels in a set; other arrays ignore it. */
cv_array_kind cv_node_array_kind(int type, cv_node_array array, int width);
cv_array_kind cv_list_array_kind(int type, bool out, cv_list_array array);
cv_array_kind cv_edge_features_kind(int type, int features);
cv_array_kind cv_edge_splits_kind(int type);

static inline size_t cv_label_set_words(size_t labels)
{
    return (labels + 31) / 32;
}

static inline size_t cv_row_bytes(const cv_array_kind *kind)
{
    return (size_t)kind->item_bytes * (size_t)CV_MAX(kind->columns, 1);
}

/* How many features one of a node type's "columns" has become. */
static inline size_t cv_column_width(const json_t *column)
{
    const json_t *categories = json_object_get(column, "categories");
    return categories ? json_array_size(categories) : json_object_get(column, "fill") ? 2 : 1;
}

/* With `kind` NULL, the path of the part's folder. */
covey_status cv_array_path(char *path, const char *folder, int part, const cv_array_kind *kind);

#endif
