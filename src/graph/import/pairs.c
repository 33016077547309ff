/* Reads a file of pairs of a stored graph's nodes. */
#include "graph/import/import.h"

#include "graph/import/importer.h"

#define NAMED_STRANGERS 3

typedef struct pair_reader {
    cv_edge_import import;
    const char *kinds[2]; /* what messages call the nodes at each end */
    const cv_names *names[2];
    size_t left_out;
    cv_bytes strangers; /* the first few unknown nodes, as text without an end */
    bool may_be_header; /* the first row is left out, and no header came before it */
} pair_reader;

static covey_status list_names(covey_graph *graph, int type, cv_names *names)
{
    for (int64_t id = 0; id < covey_graph_node_type(graph, type)->count; id++) {
        const char *name;
        uint32_t number;
        CV_TRY(covey_graph_node_name(graph, type, id, &name));
        CV_TRY(cv_names_add(names, name ? name : cv_decimal_of(id).text, &number));
    }
    return COVEY_OK;
}

static covey_status leave_out(pair_reader *self, int end)
{
    const cv_frame *frame = self->import.frame;
    char text[sizeof(cv_phrase) + 256];
    if (self->left_out++ >= NAMED_STRANGERS)
        return COVEY_OK;
    snprintf(text, sizeof text, "%s%.60s \"%.100s\" at %s", self->left_out > 1 ? ", " : "",
             self->kinds[end], cv_cell_text(&frame->cells[self->import.ends[end]]),
             cv_location_title(frame, frame->at).text);
    return cv_bytes_append(&self->strangers, text, strlen(text));
}

static covey_status read_pair(pair_reader *self, bool is_first, cv_uint32s *ends)
{
    const cv_frame *frame = self->import.frame;
    uint32_t ids[2];
    for (int end = 0; end < 2; end++) {
        ids[end] =
            cv_names_find(self->names[end], cv_cell_text(&frame->cells[self->import.ends[end]]));
        if (ids[end] == CV_NO_NAME) {
            self->may_be_header |= is_first && !frame->has_header;
            return leave_out(self, end);
        }
    }
    CV_TRY(CV_PUSH(*ends, ids[0]));
    return CV_PUSH(*ends, ids[1]);
}

static covey_status read_pairs(pair_reader *self, cv_uint32s *ends)
{
    cv_frame *frame = self->import.frame;
    size_t rows = 0;
    for (int end = 0; end < 2; end++)
        cv_column_take(frame, self->import.ends[end]);
    for (;; rows++) {
        bool found;
        CV_TRY(cv_frame_next(frame, &found));
        if (!found)
            break;
        CV_TRY(read_pair(self, rows == 0, ends));
    }
    if (self->left_out == 0)
        return COVEY_OK;
    CV_TRY(CV_PUSH(self->strangers, '\0'));
    const char *more = self->left_out > NAMED_STRANGERS ? ", and more" : "";
    const char *hint = self->may_be_header ? "; if the first is a header, pass --header yes" : "";
    if (self->left_out == rows)
        return cv_fail(COVEY_ERR_INPUT, "%s: every row has a node that is not in the graph: %s%s%s",
                       frame->name, self->strangers.data, more, hint);
    cv_frame_note(frame, "leaving out %zu row%s with a node that is not in the graph: %s%s%s",
                  self->left_out, self->left_out == 1 ? "" : "s", self->strangers.data, more, hint);
    return COVEY_OK;
}

covey_status cv_import_pairs(const cv_import_options *options, covey_graph *graph,
                             const int types[2], cv_uint32s *ends)
{
    bool is_one_type = types[0] == types[1];
    cv_names names[2] = {0};
    pair_reader self = {.import = {.file = options->edges},
                        .names = {&names[0], &names[!is_one_type]}};
    for (int end = 0; end < 2; end++)
        self.kinds[end] = covey_graph_node_type(graph, types[end])->name;
    covey_status status = cv_import_open_ends(&self.import, &options->reading, self.kinds);
    if (status == COVEY_OK)
        cv_import_follow_type_names(&self.import, self.kinds[0], self.kinds[1]);
    for (int end = 0; end <= !is_one_type; end++)
        CV_THEN(status, list_names(graph, types[end], &names[end]));
    CV_THEN(status, read_pairs(&self, ends));
    for (int end = 0; end < 2; end++)
        cv_names_free(&names[end]);
    free(self.strangers.data);
    cv_frame_close(self.import.frame);
    return status;
}
