/* The helpers that the stages of an import share. */
#include "graph/import/importer.h"

#include <strings.h>

void cv_import_note_unused(const cv_importer *importer, const cv_csv *csv, const bool *used,
                           const char *advice)
{
    char list[200];
    size_t length = 0;
    for (size_t c = 0; c < csv->layout.width && length < sizeof list; c++) {
        const char *name = cv_csv_name(csv, c);
        const char *comma = length ? ", " : "";
        if (used[c] || cv_csv_is_index(csv, c))
            continue;
        length +=
            (size_t)(name[0]
                         ? snprintf(list + length, sizeof list - length, "%s\"%s\"", comma, name)
                         : snprintf(list + length, sizeof list - length, "%s%zu", comma, c + 1));
    }
    if (length)
        cv_import_note(importer, "%s: not using column %s%s; %s", cv_lines_path(csv->lines), list,
                       length >= sizeof list ? "..." : "", advice);
}

size_t cv_import_type_column(const cv_csv *csv, const char *type)
{
    char name[256];
    snprintf(name, sizeof name, "%sid", type);
    return cv_csv_find(csv, CV_NAMES(name, type));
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

covey_status cv_import_open_node_csv(const cv_importer *importer, const cv_node_files *files,
                                     cv_lines *lines, cv_csv **csv)
{
    const char *id = files->id_column ? files->id_column : "id";
    const char *label = files->label_column ? files->label_column : "label";
    const char *names[] = {CV_ID_NAMES, CV_LABEL_NAMES, "split", id, label, NULL};
    cv_header_hints hints = {
        .header = importer->options->header, .names = names, .ends_in_labels = true};
    return cv_csv_open(lines, &hints, csv);
}

covey_status cv_import_floats(cv_csv *csv, const cv_uint32s *columns, cv_scratch *rows)
{
    for (size_t i = 0; i < columns->count; i++) {
        float value;
        CV_TRY(cv_csv_float(csv, columns->data[i], &value));
        CV_TRY(cv_scratch_append(rows, &value, sizeof value));
    }
    return COVEY_OK;
}

covey_status cv_import_node(cv_node_import *nodes, const cv_csv *csv, size_t column, bool may_add,
                            uint32_t *number)
{
    const char *name = cv_csv_text(csv, column);
    if (!name[0])
        return cv_csv_fail(csv, "column %zu has no node id", column + 1);
    *number = cv_names_find(&nodes->names, name);
    if (*number != CV_NO_NAME)
        return COVEY_OK;
    if (cv_is_rounded(name))
        return cv_csv_fail(csv, "the id \"%.60s\" in column %zu " CV_ROUNDED_ADVICE, name,
                           column + 1);
    bool is_no_id =
        cv_is_missing(name) || strcasecmp(name, "total") == 0 || strcasecmp(name, "sum") == 0;
    if (cv_is_spreadsheet_error(name) || (is_no_id && cv_csv_is_numeric(csv, column)))
        return cv_csv_fail(csv, "column %zu has \"%s\" where a node id should be", column + 1,
                           name);
    if (!may_add)
        return cv_csv_fail(csv,
                           "node \"%.100s\" is not in %s; add it there, or pass "
                           "--add-missing-nodes",
                           name, nodes->list_path);
    if (nodes->names.offsets.count == COVEY_MAX_NODES)
        return cv_csv_fail(csv, "a node type may have at most %d nodes", COVEY_MAX_NODES);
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
        return cv_lines_fail(lines, "the label is the spreadsheet error %s", text);
    uint32_t number;
    CV_TRY(cv_names_add(&nodes->classes, text, &number));
    if (number >= COVEY_MAX_CLASSES)
        return cv_lines_fail(lines,
                             "more than %d different labels; name the right column with "
                             "--label-column, or pass --label-column none",
                             COVEY_MAX_CLASSES);
    *label = (int32_t)number;
    return COVEY_OK;
}
