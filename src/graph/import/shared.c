/* The helpers that the stages of an import share. */
#include "graph/import/importer.h"

#include <strings.h>

void cv_import_note_unused(const cv_frame *frame, const char *advice)
{
    char list[200];
    size_t length = 0;
    for (size_t c = 0; c < frame->columns.count && length < sizeof list; c++)
        if (cv_column_is_free(frame, c) && !cv_column_is_index(frame, c))
            length += (size_t)snprintf(list + length, sizeof list - length, "%s%s",
                                       length ? ", " : "", cv_column_title(frame, c).text);
    if (length)
        cv_frame_note(frame, "not using %s%s; %s", list, length >= sizeof list ? "..." : "",
                      advice);
}

size_t cv_import_type_column(const cv_frame *frame, const char *type)
{
    char name[256];
    snprintf(name, sizeof name, "%sid", type);
    return cv_column_find(frame, CV_NAMES(name, type));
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

covey_status cv_import_node(cv_node_import *nodes, const cv_frame *frame, cv_location at,
                            size_t column, const char *name, bool may_add, uint32_t *number)
{
    *number = cv_names_find(&nodes->names, name);
    if (*number != CV_NO_NAME)
        return COVEY_OK;
    if (!name[0])
        return cv_frame_fail_at(frame, at, "%s has no node id",
                                cv_column_title(frame, column).text);
    if (cv_is_rounded(name))
        return cv_frame_fail_at(frame, at, "the id \"%.60s\" in %s " CV_ROUNDED_ADVICE, name,
                                cv_column_title(frame, column).text);
    bool is_no_id =
        cv_is_missing(name) || strcasecmp(name, "total") == 0 || strcasecmp(name, "sum") == 0;
    if (cv_is_spreadsheet_error(name) || (is_no_id && cv_column_is_numeric(frame, column)))
        return cv_frame_fail_at(frame, at, "%s has \"%s\" where a node id should be",
                                cv_column_title(frame, column).text, name);
    if (!may_add)
        return cv_frame_fail_at(
            frame, at, "node \"%.100s\" is not in %s; add it there, or pass --add-missing-nodes",
            name, nodes->list_path);
    if (nodes->names.offsets.count == COVEY_MAX_NODES)
        return cv_frame_fail_at(frame, at, "a node type may have at most %d nodes",
                                COVEY_MAX_NODES);
    return cv_names_add(&nodes->names, name, number);
}
