#include "commands.h"
#include "console.h"
#include "flags.h"

#include "graph/graph.h"

/* Files, each with the flags that follow it. Flags before the first file belong to that one. */
typedef struct file_list {
    void *files; /* each begins with its file's path */
    size_t file_bytes;
    size_t count;
} file_list;

/* What --edges, --nodes or --features names. */
typedef struct file_kind {
    file_list *list;
    size_t ignored_offset;           /* where an --ignore-columns after such a file goes */
    const struct file_kind **latest; /* the kind that was named last */
} file_kind;

/* A --split-column before any file of nodes is about the edges if no such file follows. */
typedef struct split_columns {
    file_list *edges;
    file_list *nodes;
    const char *early[COVEY_MAX_TYPES]; /* by edge file */
} split_columns;

static covey_status refuse_repeat(const char *name)
{
    return cv_fail(COVEY_ERR_ARGUMENT, "%s is given twice for one file", name);
}

static covey_status set_field(void *target, const flag *option, const char *text)
{
    file_list *list = target;
    list->count += list->count == 0;
    char *file = (char *)list->files + (list->count - 1) * list->file_bytes;
    const char **field = (const char **)(file + option->offset);
    if (*field && option->offset > 0)
        return refuse_repeat(option->name);
    if (*field && list->count++ == COVEY_MAX_TYPES)
        return cv_fail(COVEY_ERR_ARGUMENT, "%s is given more than %d times", option->name,
                       COVEY_MAX_TYPES);
    if (*field)
        field = (const char **)(file + list->file_bytes);
    *field = text;
    return COVEY_OK;
}

static covey_status set_file(void *target, const flag *option, const char *text)
{
    const file_kind *kind = target;
    *kind->latest = kind;
    return set_field(kind->list, option, text);
}

static covey_status set_ignored(void *target, const flag *option, const char *text)
{
    const file_kind *kind = *(const file_kind **)target;
    return set_field(kind->list, &(flag){option->name, .offset = kind->ignored_offset}, text);
}

static bool has_node_files(const file_list *nodes)
{
    const cv_node_files *first = nodes->files;
    return first->path || first->features;
}

static covey_status set_split(void *target, const flag *option, const char *text)
{
    split_columns *splits = target;
    const char **early = &splits->early[CV_MAX(splits->edges->count, 1) - 1];
    if (has_node_files(splits->nodes))
        return set_field(splits->nodes, option, text);
    if (*early)
        return refuse_repeat(option->name);
    *early = text;
    return COVEY_OK;
}

static covey_status place_early_splits(const split_columns *splits)
{
    cv_node_files *nodes = splits->nodes->files;
    cv_edge_file *edges = splits->edges->files;
    for (size_t i = 0; i < splits->edges->count; i++) {
        const char **field =
            has_node_files(splits->nodes) ? &nodes->split_column : &edges[i].split_column;
        if (splits->early[i] && *field)
            return refuse_repeat("--split-column");
        if (splits->early[i])
            *field = splits->early[i];
    }
    return COVEY_OK;
}

#define EDGE_FLAG(name, value, field, help)                                                        \
    {                                                                                              \
        name, value, FLAG_CALL, &edges, help, .call = set_field,                                   \
                                              .offset = offsetof(cv_edge_file, field)              \
    }
#define NODE_FLAG(name, value, field, help)                                                        \
    {                                                                                              \
        name, value, FLAG_CALL, &nodes, help, .call = set_field,                                   \
                                              .offset = offsetof(cv_node_files, field)             \
    }

static covey_status import(const void *options, const char *folder)
{
    return cv_graph_import(options, folder);
}

int import_command(char **words)
{
    cv_edge_file edge_files[COVEY_MAX_TYPES] = {0};
    cv_node_files node_files[COVEY_MAX_TYPES] = {0};
    file_list edges = {.files = edge_files, .file_bytes = sizeof *edge_files};
    file_list nodes = {.files = node_files, .file_bytes = sizeof *node_files};
    const file_kind *latest;
    file_kind edge_list = {&edges, offsetof(cv_edge_file, ignored_columns), &latest};
    file_kind node_list = {&nodes, offsetof(cv_node_files, ignored_columns), &latest};
    file_kind features = {&nodes, offsetof(cv_node_files, ignored_features), &latest};
    latest = &node_list;
    split_columns splits = {.edges = &edges, .nodes = &nodes};
    cv_import_options options = {.nodes = node_files,
                                 .edges = edge_files,
                                 .first_id = -1,
                                 .index_base = -1,
                                 .reading.note = say_note};
    const char *out = NULL;
    int64_t parts = 8;
    const flag flags[] = {
        {"--edges", "FILE", FLAG_CALL, &edge_list, "an edge list; give one per edge type",
         .required = true, .call = set_file},
        EDGE_FLAG("--edge-type", "SOURCE:NAME:TARGET", type, "its type, as in user:rates:movie"),
        EDGE_FLAG("--edge-columns", "SOURCE,TARGET", end_columns,
                  "its columns of node ids (the first two)"),
        EDGE_FLAG("--time-column", "NAME", time_column, "its column of times (timestamp), or none"),
        EDGE_FLAG("--weight-column", "NAME", weight_column,
                  "its column of weights (weight), or none"),
        EDGE_FLAG("--edge-split-column", "NAME", split_column,
                  "its column of splits (split), or none"),
        EDGE_FLAG("--edge-feature-columns", "LIST", feature_columns, "its columns of features"),
        {"--nodes", "FILE", FLAG_CALL, &node_list, "a table of nodes; give one per node type",
         .call = set_file},
        NODE_FLAG("--node-type", "NAME", type, "their type"),
        {"--features", "FILE", FLAG_CALL, &features, "their features, as a table or LIBSVM",
         .call = set_file, .offset = offsetof(cv_node_files, features)},
        NODE_FLAG("--id-column", "NAME", id_column, "their column of ids (id, or the first)"),
        NODE_FLAG("--label-column", "NAME", label_column,
                  "their labels (label, or the last), or none"),
        NODE_FLAG("--feature-columns", "LIST", feature_columns,
                  "their columns of features, or none"),
        NODE_FLAG("--text-columns", "LIST", text_columns,
                  "their categories, even if they hold numbers"),
        {"--split-column", "NAME", FLAG_CALL, &splits, "their splits (split), or none",
         .call = set_split, .offset = offsetof(cv_node_files, split_column)},
        NODE_FLAG("--node-time-column", "NAME", time_column, "their column of times"),
        {"--ignore-columns", "LIST", FLAG_CALL, &latest,
         "columns to leave out of the file before it", .call = set_ignored},
        {"--label-kind", CV_LABEL_KINDS, FLAG_CHOICE, &options.label_kind,
         "what the labels are (auto)"},
        {"--keep-na", NULL, FLAG_SWITCH, &options.keeps_na,
         "among categories, NA and None are no missing values"},
        {"--undirected", NULL, FLAG_SWITCH, &options.undirected, "keep every edge both ways"},
        {"--add-missing-nodes", NULL, FLAG_SWITCH, &options.add_missing_nodes,
         "add unlisted nodes, unlabelled and with zeros as features"},
        {"--missing-label", "TEXT", FLAG_TEXT, &options.missing_label,
         "what marks an unlabelled node (NA, null and the like)"},
        {"--first-id", "0|1", FLAG_INTEGER, &options.first_id,
         "without --nodes: the node of the first row of features", 0, 1},
        {"--index-base", "0|1", FLAG_INTEGER, &options.index_base,
         "LIBSVM's first index (1, unless the file uses 0)", 0, 1},
        {"--feature-count", "D", FLAG_INTEGER, &options.feature_count,
         "LIBSVM's width (from its highest index)", 1, COVEY_MAX_FEATURES},
        HEADER_FLAG(options.reading),
        ENCODING_FLAG(options.reading),
        {"--threads", "T", FLAG_INTEGER, &options.reading.threads, "threads (all cores)", 1,
         COVEY_MAX_THREADS},
        {"--parts", "P", FLAG_INTEGER, &parts, "parts to store the graph in (8)", 1,
         COVEY_MAX_PARTS},
        {"--seed", "S", FLAG_SEED, &options.seed,
         "of the 60/20/20 split made without a split column (0)"},
        {"--out", "GRAPH", FLAG_TEXT, &out, "the folder to write", .required = true},
        {0}};
    syntax form = {
        "import",
        "Makes a graph from delimited text, Parquet or .npy, or from folders of such part "
        "files.\nA "
        "column is given by its name or its number from 1. The flags after --edges or --nodes\nare "
        "about that file.",
        {flags}};
    covey_status status = parse_flags(&form, words);
    CV_THEN(status, place_early_splits(&splits));
    if (status == COVEY_OK && nodes.count && !has_node_files(&nodes))
        status = cv_fail(COVEY_ERR_ARGUMENT, "the flags about nodes need --nodes or --features");
    options.edge_count = edges.count;
    options.node_count = nodes.count;
    options.parts = (int)parts;
    return status == COVEY_OK ? write_graph(out, import, &options) : conclude(status);
}
