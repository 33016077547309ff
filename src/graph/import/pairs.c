/* Reads pairs of a graph's nodes from a file laid out like one of edges. */
#include "graph/import/importer.h"

static covey_status list_names(covey_graph *graph, cv_names *names)
{
    for (int64_t id = 0; id < covey_graph_node_type(graph, 0)->count; id++) {
        const char *name;
        char digits[24];
        uint32_t number;
        CV_TRY(covey_graph_node_name(graph, 0, id, &name));
        snprintf(digits, sizeof digits, "%" PRId64, id);
        CV_TRY(cv_names_add(names, name ? name : digits, &number));
    }
    return COVEY_OK;
}

static covey_status read_rows(const cv_edge_import *import, const cv_names *names, cv_uint32s *ends)
{
    for (;;) {
        bool found;
        CV_TRY(cv_table_next(import->table, &found));
        if (!found)
            return COVEY_OK;
        for (int end = 0; end < 2; end++) {
            const char *name = cv_table_text(import->table, import->ends[end]);
            uint32_t id = cv_names_find(names, name);
            if (id == CV_NO_NAME)
                return cv_table_fail(import->table, "node \"%.100s\" is not in the graph%s", name,
                                     ends->count < 2 ? "; if this is a header, pass --header yes"
                                                     : "");
            CV_TRY(CV_PUSH(*ends, id));
        }
    }
}

covey_status cv_import_pairs(const cv_import_options *options, covey_graph *graph, cv_uint32s *ends)
{
    cv_edge_import import = {.file = options->edges};
    cv_names names = {0};
    covey_status status = cv_import_open_ends(&import, options->header);
    CV_THEN(status, list_names(graph, &names));
    CV_THEN(status, read_rows(&import, &names, ends));
    if (status == COVEY_OK)
        cv_table_note(import.table, options->note, options->note_context);
    cv_names_free(&names);
    cv_table_close(import.table);
    return status;
}
