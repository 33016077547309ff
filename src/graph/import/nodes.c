/* Reads a node list, or a file of features. */
#include "graph/import/node_labels.h"

typedef struct node_reader {
    cv_importer *importer;
    cv_node_import *nodes;
    cv_frame *frame;
    bool is_list;
    cv_node_columns columns;
    cv_fields fields;
    cv_node_labels labels;
    bool has_features;
} node_reader;

covey_status cv_import_open_nodes(const cv_importer *importer, const cv_node_files *files,
                                  bool is_list, cv_frame **frame)
{
    const char *id = files->id_column ? files->id_column : "id";
    const char *label = files->label_column ? files->label_column : "label";
    const char *names[] = {CV_ID_NAMES, CV_LABEL_NAMES, "category", "split", id, label, NULL};
    return cv_frame_open(is_list ? files->path : files->features, &importer->reading,
                         (cv_expectation){.names = names, .may_be_libsvm = !is_list}, frame);
}

/* A file that is read after the edges finds its nodes numbered already. */
static covey_status tie_row_to_node(node_reader *self, size_t row)
{
    cv_node_import *nodes = self->nodes;
    const cv_frame *frame = self->frame;
    size_t id = self->columns.id;
    cv_uint32s *rows = self->is_list ? &nodes->row_of : &nodes->feature_row_of;
    cv_cell counter = {CV_CELL_INTEGER, .integer = (int64_t)row};
    const char *name = cv_cell_text(id == CV_NO_COLUMN ? &counter : &frame->cells[id]);
    bool may_add = self->is_list || !nodes->list_path || self->importer->options->add_missing_nodes;
    uint32_t number;
    CV_TRY(cv_import_node(nodes, frame, frame->at, id, name, may_add, &number));
    while (rows->count <= number)
        CV_TRY(CV_PUSH(*rows, CV_NO_ROW));
    if (rows->data[number] != CV_NO_ROW)
        return cv_frame_fail(frame,
                             "node \"%.100s\" is listed twice; if %s does not hold the ids, name "
                             "the right one with --id-column",
                             name, cv_column_title(frame, id).text);
    rows->data[number] = (uint32_t)row;
    return COVEY_OK;
}

static covey_status read_masks(node_reader *self, uint8_t *found)
{
    for (int split = COVEY_SPLIT_TRAIN; split <= COVEY_SPLIT_TEST; split++) {
        float mask = 0;
        if (self->columns.masks[split] != CV_NO_COLUMN)
            CV_TRY(cv_frame_float(self->frame, self->columns.masks[split], &mask));
        if (mask != 0 && *found != COVEY_SPLIT_NONE)
            return cv_frame_fail(self->frame,
                                 "the node is in two masks, and may be in one at most");
        *found = mask != 0 ? (uint8_t)split : *found;
    }
    return COVEY_OK;
}

static covey_status read_row(node_reader *self, size_t row)
{
    cv_node_import *nodes = self->nodes;
    const cv_node_columns *columns = &self->columns;
    uint8_t split = COVEY_SPLIT_NONE;
    int64_t time;
    if (self->is_list || columns->id != CV_NO_COLUMN)
        CV_TRY(tie_row_to_node(self, row));
    nodes->listed += self->is_list;
    if (columns->label != CV_NO_COLUMN)
        CV_TRY(cv_node_labels_add(&self->labels));
    if (columns->split != CV_NO_COLUMN || columns->masks[COVEY_SPLIT_TRAIN] != CV_NO_COLUMN) {
        CV_TRY(columns->split == CV_NO_COLUMN
                   ? read_masks(self, &split)
                   : cv_frame_split(self->frame, columns->split, &split));
        CV_TRY(CV_PUSH(nodes->splits, split));
    }
    if (columns->time != CV_NO_COLUMN) {
        CV_TRY(cv_frame_time(self->frame, columns->time, &time));
        CV_TRY(CV_PUSH(nodes->times, time));
    }
    return self->has_features ? cv_node_features_add(&nodes->features, &self->fields) : COVEY_OK;
}

static covey_status begin_features(node_reader *self)
{
    const cv_node_files *files = self->nodes->files;
    cv_node_features *features = &self->nodes->features;
    self->fields.frame = self->frame;
    self->has_features = !self->is_list || self->columns.features.count;
    features->schema.keeps_na = self->importer->options->keeps_na;
    if (self->has_features)
        CV_TRY(cv_fields_learn(&self->fields, &features->schema, &self->columns.features,
                               files->text_columns, !files->feature_columns));
    if (self->frame->format != &cv_libsvm_format)
        cv_import_note_unused(self->frame, "--feature-columns picks features");
    return self->has_features
               ? cv_node_features_begin(features, self->frame, &self->importer->staging)
               : COVEY_OK;
}

static covey_status read_rows(node_reader *self)
{
    const cv_import_options *options = self->importer->options;
    cv_node_import *nodes = self->nodes;
    self->labels = cv_node_labels_begin(options, self->frame, &self->columns);
    CV_TRY(begin_features(self));
    for (size_t row = 0;; row++) {
        bool found;
        CV_TRY(cv_frame_next(self->frame, &found));
        if (!found)
            break;
        CV_TRY(read_row(self, row));
    }
    cv_frame_note_times(self->frame, self->columns.time);
    if (self->has_features)
        CV_TRY(cv_node_features_end(&nodes->features, &self->fields, options,
                                    nodes->files->feature_columns));
    if (!self->is_list && !nodes->features.width)
        return cv_fail(COVEY_ERR_INPUT, "%s: the file has no features", self->frame->name);
    if (self->columns.label == CV_NO_COLUMN)
        return COVEY_OK;
    nodes->are_labels_libsvms = !self->is_list;
    return cv_node_labels_end(&self->labels, nodes);
}

static covey_status choose_columns(node_reader *self)
{
    cv_node_import *nodes = self->nodes;
    cv_frame *frame = self->frame;
    cv_arena *arena = &self->importer->arena;
    if (!self->is_list) {
        CV_TRY(cv_choose_feature_columns(nodes, frame, &self->columns));
        nodes->features_by_position = self->columns.id == CV_NO_COLUMN;
        return COVEY_OK;
    }
    nodes->list_path = frame->name;
    CV_TRY(cv_choose_list_columns(self->importer, nodes, frame, &self->columns));
    if (frame->layout.header_guessed)
        cv_frame_note(frame, "taking the first row as %s; --header changes that",
                      frame->has_header ? "a header" : "a node");
    if (self->columns.id != CV_NO_COLUMN)
        CV_TRY(CV_ARENA_COPY(arena, nodes->id_name, cv_column_name(frame, self->columns.id)));
    if (self->columns.label != CV_NO_COLUMN)
        CV_TRY(CV_ARENA_COPY(arena, nodes->label_name, cv_column_name(frame, self->columns.label)));
    return COVEY_OK;
}

static covey_status read_frame(node_reader self)
{
    covey_status status = choose_columns(&self);
    CV_THEN(status, read_rows(&self));
    free(self.columns.features.data);
    cv_fields_free(&self.fields);
    free(self.columns.labels.data);
    cv_node_labels_free(&self.labels);
    return status;
}

covey_status cv_import_node_list(cv_importer *importer, cv_node_import *nodes, cv_frame *frame)
{
    return read_frame((node_reader){importer, nodes, frame, true});
}

covey_status cv_import_feature_file(cv_importer *importer, cv_node_import *nodes)
{
    const cv_node_files *files = nodes->files;
    cv_frame *frame = NULL;
    if (!files->features || (files->path && strcmp(files->path, files->features) == 0))
        return COVEY_OK;
    covey_status status = cv_import_open_nodes(importer, files, false, &frame);
    CV_THEN(status,
            read_frame((node_reader){importer, nodes, frame, cv_serves_as_list(nodes, frame)}));
    cv_frame_close(frame);
    return status;
}
