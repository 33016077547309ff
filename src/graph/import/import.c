/* The order of an import's stages, and the helpers that they share. */
#include "graph/import/importer.h"

#include "io/io.h"

#include <strings.h>

const char *const cv_id_names[] = {"id", "node_id", "node", "vertex_id", "vertex", "nid", NULL};
const char *const cv_label_names[] = {"label",  "labels",   "class", "class_label",
                                      "target", "category", NULL};
const char *const cv_split_names[] = {"split", NULL};

void cv_import_note_unused(const cv_importer *importer, const cv_table *table, const bool *used,
                           const char *advice)
{
    char list[200];
    size_t length = 0;
    for (size_t c = 0; c < table->layout.width && length < sizeof list; c++) {
        const char *name = cv_table_name(table, c);
        const char *comma = length ? ", " : "";
        if (used[c] || cv_table_is_index(table, c))
            continue;
        length +=
            (size_t)(name[0]
                         ? snprintf(list + length, sizeof list - length, "%s\"%s\"", comma, name)
                         : snprintf(list + length, sizeof list - length, "%s%zu", comma, c + 1));
    }
    if (length)
        cv_import_note(importer, "%s: not using column %s%s; %s", cv_lines_path(table->lines), list,
                       length >= sizeof list ? "..." : "", advice);
}

void cv_import_note_file(const cv_importer *importer, const cv_lines *lines, const cv_table *table)
{
    const cv_import_options *options = importer->options;
    if (table)
        cv_table_note(table, options->note, options->note_context);
    else
        cv_lines_note(lines, options->note, options->note_context);
}

size_t cv_import_type_column(const cv_table *table, const char *type)
{
    char name[256];
    snprintf(name, sizeof name, "%sid", type);
    return cv_table_find(table, (const char *[]){name, type, NULL});
}

bool cv_import_is_id_name(const char *name)
{
    size_t length = strlen(name);
    return length > 2 &&
           (strcasecmp(name + length - 3, "_id") == 0 ||
            strcasecmp(name + length - 3, " id") == 0 || strcmp(name + length - 2, "Id") == 0 ||
            strcmp(name + length - 2, "ID") == 0);
}

covey_status cv_import_node_type(cv_importer *importer, const char *name, int *type)
{
    static const cv_node_files no_files;
    for (*type = 0; *type < importer->node_type_count; ++*type)
        if (strcmp(importer->nodes[*type].type, name) == 0)
            return COVEY_OK;
    if (*type == COVEY_MAX_TYPES)
        return cv_fail(COVEY_ERR_ARGUMENT, "a graph has at most %d node types", COVEY_MAX_TYPES);
    importer->nodes[*type].files = &no_files;
    CV_TRY(CV_ARENA_COPY(&importer->arena, importer->nodes[*type].type, name));
    importer->node_type_count++;
    return COVEY_OK;
}

void cv_import_join_names(const char *const *const *lists, const char **names)
{
    for (; *lists; lists++)
        for (const char *const *name = *lists; *name; name++)
            *names++ = *name;
    *names = NULL;
}

covey_status cv_import_open_node_table(const cv_importer *importer, const cv_node_files *files,
                                       cv_lines *lines, cv_table **table)
{
    const char *names[CV_HEADER_NAMES];
    cv_import_join_names((const char *const *[]){cv_id_names, cv_label_names, cv_split_names,
                                                 (const char *[]){files->id_column, NULL},
                                                 (const char *[]){files->label_column, NULL}, NULL},
                         names);
    cv_header_hints hints = {importer->options->header, names, true};
    return cv_table_open(lines, &hints, table);
}

covey_status cv_import_floats(cv_table *table, const cv_uint32s *columns, cv_scratch *rows)
{
    for (size_t i = 0; i < columns->count; i++) {
        float value;
        CV_TRY(cv_table_float(table, columns->data[i], &value));
        CV_TRY(cv_scratch_append(rows, &value, sizeof value));
    }
    return COVEY_OK;
}

covey_status cv_import_node(cv_node_import *nodes, const cv_table *table, size_t column,
                            bool may_add, uint32_t *number)
{
    const char *name = cv_table_text(table, column);
    if (!name[0])
        return cv_table_fail(table, "column %zu has no node id", column + 1);
    *number = cv_names_find(&nodes->names, name);
    if (*number != CV_NO_NAME)
        return COVEY_OK;
    if (cv_is_rounded(name))
        return cv_table_fail(table, "the id \"%.60s\" in column %zu " CV_ROUNDED_ADVICE, name,
                             column + 1);
    bool is_no_id =
        cv_is_missing(name) || strcasecmp(name, "total") == 0 || strcasecmp(name, "sum") == 0;
    if (cv_is_spreadsheet_error(name) || (is_no_id && cv_table_is_numeric(table, column)))
        return cv_table_fail(table, "column %zu has \"%s\" where a node id should be", column + 1,
                             name);
    if (!may_add)
        return cv_table_fail(table,
                             "node \"%.100s\" is not in %s; add it there, or pass "
                             "--add-missing-nodes",
                             name, nodes->table_path);
    if (nodes->names.offsets.count == COVEY_MAX_NODES)
        return cv_table_fail(table, "a node type may have at most %d nodes", COVEY_MAX_NODES);
    return cv_names_add(&nodes->names, name, number);
}

covey_status cv_import_label(const cv_importer *importer, cv_node_import *nodes,
                             const cv_lines *lines, const char *text, int32_t *label)
{
    *label = -1;
    const char *missing = importer->options->missing_label;
    if (!text[0] || (missing && strcmp(text, missing) == 0))
        return COVEY_OK;
    if (!missing && cv_is_missing(text)) {
        snprintf(nodes->missing_label, sizeof nodes->missing_label, "%s", text);
        return COVEY_OK;
    }
    if (cv_is_spreadsheet_error(text))
        return cv_fail(COVEY_ERR_INPUT, "%s:%" PRId64 ": the label is the spreadsheet error %s",
                       cv_lines_path(lines), cv_lines_number(lines), text);
    uint32_t number;
    CV_TRY(cv_names_add(&nodes->classes, text, &number));
    if (number >= COVEY_MAX_CLASSES)
        return cv_fail(COVEY_ERR_INPUT,
                       "%s:%" PRId64 ": more than %d different labels; name the right column with "
                       "--label-column, or pass --label-column none",
                       cv_lines_path(lines), cv_lines_number(lines), COVEY_MAX_CLASSES);
    *label = (int32_t)number;
    return COVEY_OK;
}

/* With types, a table that is given none goes to the type that its first column names. */
static covey_status type_of_table(cv_importer *importer, const cv_node_files *files,
                                  const cv_table *table, int *type)
{
    int known = importer->node_type_count;
    if (files->type || !importer->typed) {
        CV_TRY(cv_import_node_type(importer, files->type ? files->type : "node", type));
        if (*type == known)
            cv_import_note(
                importer,
                "no edge type has the node type \"%s\"; is --node-type spelt as in --edge-type?",
                importer->nodes[*type].type);
        return COVEY_OK;
    }
    for (*type = 0; table && *type < known; ++*type)
        if (cv_import_type_column(table, importer->nodes[*type].type) ==
            cv_table_is_index(table, 0))
            return COVEY_OK;
    *type = 0;
    if (importer->node_type_count == 1)
        return COVEY_OK;
    return cv_fail(COVEY_ERR_ARGUMENT,
                   "%s: the graph has several node types; name this file's with --node-type",
                   files->table ? files->table : files->features);
}

static covey_status attach_files(cv_importer *importer, const cv_node_files *files, cv_table *table)
{
    int type;
    CV_TRY(type_of_table(importer, files, table, &type));
    cv_node_import *nodes = &importer->nodes[type];
    if (nodes->files->table || nodes->files->features)
        return cv_fail(
            COVEY_ERR_ARGUMENT,
            "node type \"%s\" is given files twice; give each --nodes its own --node-type",
            nodes->type);
    nodes->files = files;
    return table ? cv_import_node_table(importer, nodes, table) : COVEY_OK;
}

static covey_status read_node_files(cv_importer *importer, const cv_node_files *files)
{
    cv_table *table = NULL;
    if (files->table) {
        cv_source *source;
        cv_lines *lines;
        CV_TRY(cv_source_open(files->table, &source));
        CV_TRY(cv_lines_open(source, &lines));
        CV_TRY(cv_import_open_node_table(importer, files, lines, &table));
    }
    covey_status status = attach_files(importer, files, table);
    cv_table_close(table);
    return status;
}

static covey_status import(cv_importer *importer)
{
    const cv_import_options *options = importer->options;
    int edge_types = (int)options->edge_count;
    for (size_t i = 0; i < options->node_count; i++)
        importer->typed |= options->nodes[i].type != NULL;
    /* The edge files name the node types, and the tables then list those types' nodes. */
    for (int type = 0; type < edge_types; type++)
        CV_TRY(cv_import_open_edges(importer, type));
    for (size_t i = 0; i < options->node_count; i++)
        CV_TRY(read_node_files(importer, &options->nodes[i]));
    for (int type = 0; type < edge_types; type++)
        CV_TRY(cv_import_edges(importer, type));
    for (int type = 0; type < importer->node_type_count; type++) {
        CV_TRY(cv_import_features(importer, &importer->nodes[type]));
        CV_TRY(cv_import_settle_nodes(importer, type));
    }
    cv_graph_source source = {importer->node_sources,
                              importer->node_type_count,
                              importer->edge_sources,
                              edge_types,
                              options->parts,
                              options->seed,
                              0};
    return cv_graph_build(&source, importer->staging);
}

static void free_importer(cv_importer *importer)
{
    for (int type = 0; type < COVEY_MAX_TYPES; type++) {
        cv_node_import *nodes = &importer->nodes[type];
        cv_names_free(&nodes->names);
        cv_names_free(&nodes->classes);
        free(nodes->labels.data);
        free(nodes->splits.data);
        free(nodes->times.data);
        free(nodes->row_of.data);
        free(nodes->feature_row_of.data);
        free(nodes->feature_labels.data);
        cv_scratch_destroy(nodes->features);
        cv_table_close(importer->edges[type].table);
        cv_scratch_destroy(importer->edges[type].rows);
        cv_scratch_destroy(importer->edges[type].features);
    }
    cv_staging_end(importer->staging);
    cv_arena_free(&importer->arena);
    free(importer);
}

covey_status cv_graph_import(const cv_import_options *options, const char *folder)
{
    if (options->edge_count < 1 || options->edge_count > COVEY_MAX_TYPES)
        return cv_fail(COVEY_ERR_ARGUMENT, "a graph takes 1 to %d edge files", COVEY_MAX_TYPES);
    cv_importer *importer;
    CV_TRY(CV_NEW(importer, 1));
    importer->options = options;
    covey_status status = cv_staging_begin(folder, &importer->staging);
    CV_THEN(status, import(importer));
    free_importer(importer);
    return status;
}
