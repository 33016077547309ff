#include "graph/store/format.h"

cv_array_kind cv_node_array_kind(int type, cv_node_array array, int width)
{
    static const cv_array_kind kinds[CV_NODE_ARRAYS] = {
        {"ids", 'u', 4, 0},          {"features", 'f', 4, 0}, {"labels", 'i', 4, 0},
        {"splits", 'u', 1, 0},       {"times", 'i', 8, 0},    {"quantities", 'f', 4, 0},
        {"label-sets", 'u', 4, 0},   {"places", 'u', 4, 0},   {"train", 'u', 4, 0},
        {"val", 'u', 4, 0},          {"test", 'u', 4, 0},     {"names", 'u', 1, 0},
        {"name-offsets", 'i', 8, 0}, {"hot", 'u', 4, 0},      {"by-time", 'u', 4, 0},
        {"sorted-times", 'i', 8, 0},
    };
    cv_array_kind kind = kinds[array];
    snprintf(kind.name, sizeof kind.name, "nodes%d.%.16s", type, kinds[array].name);
    kind.columns = array == CV_NODE_FEATURES ? width : 0;
    if (array == CV_NODE_LABEL_SETS)
        kind.columns = (int)cv_label_set_words((size_t)width);
    return kind;
}

cv_array_kind cv_list_array_kind(int type, bool out, cv_list_array array)
{
    static const cv_array_kind kinds[CV_LIST_ARRAYS] = {
        {"offsets", 'i', 8, 0}, {"neighbors", 'u', 8, 0}, {"ids", 'i', 8, 0},
        {"times", 'i', 8, 0},   {"weights", 'f', 4, 0},   {"weight-sums", 'f', 8, 0},
    };
    cv_array_kind kind = kinds[array];
    snprintf(kind.name, sizeof kind.name, "edges%d.%s.%.16s", type, out ? "out" : "in",
             kinds[array].name);
    return kind;
}

cv_array_kind cv_edge_features_kind(int type, int features)
{
    cv_array_kind kind = {.kind = 'f', .item_bytes = 4, .columns = features};
    snprintf(kind.name, sizeof kind.name, "edges%d.features", type);
    return kind;
}

cv_array_kind cv_edge_splits_kind(int type)
{
    cv_array_kind kind = {.kind = 'u', .item_bytes = 1};
    snprintf(kind.name, sizeof kind.name, "edges%d.splits", type);
    return kind;
}

covey_status cv_array_path(char *path, const char *folder, int part, const cv_array_kind *kind)
{
    char inner[24] = CV_GRAPH_COMMON;
    if (part != CV_NO_PART)
        snprintf(inner, sizeof inner, "part-%04d", part);
    return kind ? cv_path(path, "%s/%s/%s.npy", folder, inner, kind->name)
                : cv_path(path, "%s/%s", folder, inner);
}
