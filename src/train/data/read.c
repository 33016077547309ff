#include "train/data/read.h"

#include <sys/stat.h>

#define STOP_CHECK_ROWS 4096

typedef struct reader {
    const cv_read_options *options;
    const cv_schema *schema;
    cv_rows *rows;
    cv_schema *learned; /* the same schema, while a training file is read */
    covey_split split;  /* whose rows are wanted; all are, with COVEY_SPLIT_NONE */
    cv_row_ids *ids;    /* with these, no labels are read */

    cv_frame *frame;
    size_t roles[CV_ROLES];
    size_t split_column;
    size_t id_column;
    cv_uint32s feature_columns;
    cv_fields fields;
    cv_labels labels;
    cv_names groups;
    cv_tally beyond; /* LIBSVM's values at indices that training did not see */
} reader;

/* A row is told to be the header by the usual names, those of flags, and the training file's. */
static covey_status open_frame(reader *self, const char *path)
{
    const cv_schema *schema = self->schema;
    const char *names[32] = {CV_LABEL_NAMES};
    size_t count = 0;
    while (names[count])
        count++;
    for (size_t i = 0; i < CV_ROLES + schema->fields.count && count + 1 < CV_COUNT(names); i++) {
        const char *name = i >= CV_ROLES   ? schema->fields.data[i - CV_ROLES].name
                           : self->learned ? self->options->role_columns[i]
                                           : schema->roles[i].name;
        if (name && name[0])
            names[count++] = name;
    }
    cv_expectation expected = {.names = names,
                               .may_be_libsvm = true,
                               .is_libsvm = schema->is_libsvm,
                               .keeps_padding = cv_schema_has_padding(schema)};
    /* What is odd about the file itself has been said when its training rows were read. */
    cv_reading reading = self->options->reading;
    reading.note = self->split > COVEY_SPLIT_TRAIN ? NULL : reading.note;
    CV_TRY(cv_frame_open(path, &reading, expected, &self->frame));
    if (self->frame->layout.header_guessed)
        cv_frame_note(self->frame, "taking the first row as %s; --header changes that",
                      self->frame->has_header ? "the header" : "data");
    bool is_libsvm = self->frame->format == &cv_libsvm_format;
    if (self->learned && !is_libsvm && self->options->index_base >= 0)
        return cv_fail(COVEY_ERR_ARGUMENT, "%s: --index-base is for LIBSVM files", path);
    if (self->learned)
        self->learned->is_libsvm = is_libsvm;
    if (schema->is_libsvm == is_libsvm)
        return COVEY_OK;
    return cv_fail(COVEY_ERR_MISMATCH, "%s is %sLIBSVM text, and the training file was%s",
                   self->frame->name, is_libsvm ? "" : "not ", is_libsvm ? " not" : "");
}

static covey_status list_features(reader *self)
{
    cv_frame *frame = self->frame;
    cv_uint32s *columns = &self->feature_columns;
    size_t kept = 0;
    for (uint32_t c = 0; !self->options->feature_columns && c < frame->columns.count; c++)
        if (!cv_column_is_index(frame, c))
            CV_TRY(CV_PUSH(*columns, c));
    for (size_t i = 0; i < columns->count; i++)
        if (cv_column_is_free(frame, columns->data[i]))
            columns->data[kept++] = (uint32_t)cv_column_take(frame, columns->data[i]);
    columns->count = kept;
    if (kept && self->roles[CV_ROLE_LABEL] != CV_NO_COLUMN)
        return COVEY_OK;
    return cv_fail(COVEY_ERR_INPUT,
                   "%s: no column is left for %s; part columns by a comma, semicolon, tab, bar or "
                   "blank",
                   frame->name, self->roles[CV_ROLE_LABEL] == CV_NO_COLUMN ? "labels" : "features");
}

static covey_status learn_columns(reader *self)
{
    static const char *const flags[] = {"--label-column", "--weight-column", "--group-column"};
    const cv_read_options *options = self->options;
    cv_frame *frame = self->frame;
    cv_schema *schema = self->learned;
    size_t *roles = self->roles;
    CV_TRY(cv_columns_ignore(frame, options->ignored_columns));
    for (int role = 0; role < CV_ROLES; role++)
        CV_TRY(cv_column_choose(frame, flags[role], options->role_columns[role], CV_NAMES(NULL),
                                &roles[role]));
    CV_TRY(cv_columns_pick(frame, "--feature-columns", options->feature_columns,
                           &self->feature_columns));
    if (schema->is_libsvm) {
        schema->index_base = options->index_base != 0;
        schema->width = 1 + schema->index_base;
        return cv_columns_pick(frame, "", options->text_columns, &self->feature_columns);
    }
    size_t id = cv_column_find(frame, CV_NAMES("id", "row_id", "index"));
    if (!options->feature_columns && id != CV_NO_COLUMN && cv_column_is_distinct(frame, id)) {
        frame->columns.data[id].use = CV_COLUMN_IGNORED;
        cv_frame_note(frame, "not using %s; --feature-columns picks features",
                      cv_column_title(frame, id).text);
    }
    if (!options->role_columns[CV_ROLE_LABEL]) {
        size_t named = cv_column_take_labels(frame);
        roles[CV_ROLE_LABEL] = named == CV_NO_COLUMN ? cv_column_guess_labels(frame) : named;
    }
    CV_TRY(list_features(self));
    for (int role = 0; role < CV_ROLES; role++) {
        schema->roles[role].position = roles[role];
        if (roles[role] != CV_NO_COLUMN)
            CV_TRY(CV_ARENA_COPY(&schema->arena, schema->roles[role].name,
                                 cv_column_name(frame, roles[role])));
    }
    schema->keeps_na = options->keeps_na;
    return cv_fields_learn(&self->fields, schema, &self->feature_columns, options->text_columns,
                           false);
}

static size_t guess_ids(const cv_frame *frame)
{
    size_t repeating = CV_NO_COLUMN;
    for (size_t c = 0; c < frame->columns.count; c++) {
        if (cv_column_is_named_id(frame, c) && cv_column_is_distinct(frame, c))
            return c;
        if (cv_column_is_named_id(frame, c))
            repeating = CV_MIN(repeating, c);
    }
    size_t index = cv_column_is_index(frame, 0) ? 0 : cv_column_find(frame, CV_NAMES("index"));
    return index == CV_NO_COLUMN ? repeating : index;
}

/* The ids may be features too, so they are chosen before any column is taken. */
static covey_status choose_ids(reader *self)
{
    cv_frame *frame = self->frame;
    size_t *id = &self->id_column;
    CV_TRY(cv_column_choose(frame, "--id-column", self->ids->column, CV_NAMES("id", "row_id"), id));
    if (!self->ids->column && *id == CV_NO_COLUMN)
        *id = cv_column_take(frame, guess_ids(frame));
    if (*id != CV_NO_COLUMN)
        snprintf(self->ids->name, sizeof self->ids->name, "%s",
                 cv_column_name(frame, *id)[0] ? cv_column_name(frame, *id) : "index");
    return COVEY_OK;
}

static covey_status choose_columns(reader *self)
{
    for (int role = 0; role < CV_ROLES; role++)
        self->roles[role] = CV_NO_COLUMN;
    self->id_column = CV_NO_COLUMN;
    self->fields = (cv_fields){self->frame, self->schema};
    CV_TRY(cv_column_choose(self->frame, "--split-column",
                            self->split ? self->options->split_column : NULL, CV_NAMES(NULL),
                            &self->split_column));
    CV_TRY(self->ids ? choose_ids(self) : COVEY_OK);
    if (self->learned)
        CV_TRY(learn_columns(self));
    else if (!self->schema->is_libsvm)
        CV_TRY(cv_fields_match(&self->fields, self->ids ? NULL : self->roles));
    if (self->schema->is_libsvm)
        self->roles[CV_ROLE_LABEL] = CV_LIBSVM_LABEL;
    cv_label_kind known = self->schema->classes.count ? CV_LABELS_CLASSES : CV_LABELS_QUANTITIES;
    self->labels = (cv_labels){self->frame, self->roles[CV_ROLE_LABEL],
                               self->learned ? (cv_label_kind)self->options->label_kind : known,
                               self->options->most_numeric_classes};
    return COVEY_OK;
}

static covey_status check_libsvm_roles(reader *self)
{
    const cv_libsvm_row *row = &self->frame->pairs;
    if (!row->label[0])
        return cv_frame_fail(self->frame, "the row has no label before its pairs");
    if (strpbrk(row->label, ",;"))
        return cv_fail(COVEY_ERR_INPUT,
                       "%s:1: \"%.40s\" is not one label; LIBSVM parts a label from its pairs by a "
                       "blank",
                       cv_location_title(self->frame, self->frame->at).text, row->label);
    if (row->query[0] && self->roles[CV_ROLE_GROUP] == CV_NO_COLUMN && self->rows->count)
        return cv_frame_fail(self->frame, "the row has a qid, and those above have none");
    if (row->query[0])
        self->roles[CV_ROLE_GROUP] = CV_LIBSVM_QUERY;
    return COVEY_OK;
}

static covey_status add_weight_and_group(reader *self)
{
    cv_frame *frame = self->frame;
    float weight;
    uint32_t group;
    if (self->roles[CV_ROLE_WEIGHT] != CV_NO_COLUMN) {
        CV_TRY(cv_frame_float(frame, self->roles[CV_ROLE_WEIGHT], &weight));
        if (weight < 0)
            return cv_frame_refuse(frame, self->roles[CV_ROLE_WEIGHT],
                                   "is a weight, and must be 0 or more");
        CV_TRY(cv_rows_append(self->rows, CV_ROW_WEIGHTS, &weight, sizeof weight));
    }
    if (self->roles[CV_ROLE_GROUP] == CV_NO_COLUMN)
        return COVEY_OK;
    const char *name = cv_cell_text(&frame->cells[self->roles[CV_ROLE_GROUP]]);
    if (!name[0])
        return cv_frame_fail(frame, "the row has no group, and others have");
    CV_TRY(cv_names_add(&self->groups, name, &group));
    return cv_rows_append(self->rows, CV_ROW_GROUPS, &group, sizeof group);
}

static covey_status add_pairs(reader *self)
{
    const cv_row_nonzero *pairs = self->frame->pairs.nonzeros.data;
    size_t count = self->frame->pairs.nonzeros.count;
    if (count && self->learned) {
        size_t highest = pairs[count - 1].index;
        if (highest >= CV_MAX_ROW_WIDTH)
            return cv_frame_fail(self->frame, "index %zu is over the limit of %zu", highest,
                                 CV_MAX_ROW_WIDTH - 1);
        self->learned->width = CV_MAX(self->learned->width, highest + 1);
        if (pairs[0].index == 0 && self->options->index_base < 0)
            self->learned->index_base = 0;
    }
    if (count && pairs[0].index < self->schema->index_base)
        return cv_fail(COVEY_ERR_MISMATCH,
                       "%s: index 0, where the training file's count from 1; if they count from 0, "
                       "train with --index-base 0",
                       cv_location_title(self->frame, self->frame->at).text);
    for (; count && pairs[count - 1].index >= self->schema->width; count--)
        cv_tally_add(&self->beyond, self->frame);
    return cv_rows_add(self->rows, pairs, count);
}

static covey_status add_row(reader *self)
{
    uint8_t split = (uint8_t)self->split;
    bool is_unlabelled = false;
    if (self->split_column != CV_NO_COLUMN)
        CV_TRY(cv_frame_split(self->frame, self->split_column, &split));
    if (split != self->split)
        return COVEY_OK;
    if (!self->ids && self->schema->is_libsvm)
        CV_TRY(check_libsvm_roles(self));
    if (!self->ids)
        CV_TRY(cv_labels_add(&self->labels, false, &is_unlabelled));
    if (is_unlabelled)
        return COVEY_OK;
    CV_TRY(add_weight_and_group(self));
    if (self->ids && self->id_column != CV_NO_COLUMN) {
        const char *id = cv_cell_text(&self->frame->cells[self->id_column]);
        CV_TRY(cv_bytes_append(&self->ids->texts, id, strlen(id) + 1));
    }
    if (self->schema->is_libsvm)
        return add_pairs(self);
    CV_TRY(cv_fields_read(&self->fields));
    return cv_rows_add(self->rows, self->fields.row.data, self->fields.row.count);
}

static covey_status conclude(reader *self)
{
    cv_frame *frame = self->frame;
    cv_labels *labels = &self->labels;
    frame->reading.note = self->options->reading.note;
    if (self->rows->count == 0 && self->split <= COVEY_SPLIT_TRAIN)
        return cv_fail(COVEY_ERR_INPUT, "%s: the file has no rows%s", frame->name,
                       labels->missing.count ? " with a label"
                       : self->split         ? " whose split is train"
                                             : " of data");
    if (labels->missing.count)
        cv_note(frame->reading.note, NULL,
                "%s: leaving out this row and %zu more in which %s is missing",
                cv_location_title(frame, labels->missing.first).text, labels->missing.count - 1,
                cv_column_title(frame, labels->column).text);
    if (self->beyond.count)
        cv_note(frame->reading.note, NULL,
                "%s: this and %zu more values have an index above the training file's, and are "
                "left out",
                cv_location_title(frame, self->beyond.first).text, self->beyond.count - 1);
    for (size_t i = 0; i < self->schema->fields.count; i++)
        cv_fields_note(&self->fields, i);
    CV_TRY(self->learned ? cv_labels_learn(labels, self->learned) : COVEY_OK);
    if (self->learned && self->learned->classes.count == 1)
        return cv_fail(COVEY_ERR_INPUT,
                       "%s: every row has the label \"%.60s\"; is --label-column right?",
                       frame->name, self->learned->classes.data[0]);
    CV_TRY(cv_labels_number(labels, self->schema));
    CV_TRY(cv_rows_append(self->rows, CV_ROW_LABELS, labels->values.data,
                          labels->values.count * sizeof(float)));
    return cv_rows_seal(self->rows);
}

static covey_status read_rows(reader *self)
{
    bool (*is_stopped)(void) = self->options->is_stopped;
    for (size_t row = 0;; row++) {
        bool found;
        if (row % STOP_CHECK_ROWS == 0 && is_stopped && is_stopped())
            return cv_fail(COVEY_STOPPED, "stopped while reading %s", self->frame->name);
        CV_TRY(cv_frame_next(self->frame, &found));
        if (!found)
            return conclude(self);
        CV_TRY(add_row(self));
    }
}

static covey_status read_file(const char *path, reader *self)
{
    covey_status status = open_frame(self, path);
    CV_THEN(status, choose_columns(self));
    CV_THEN(status, read_rows(self));
    free(self->feature_columns.data);
    cv_fields_free(&self->fields);
    cv_labels_free(&self->labels);
    cv_names_free(&self->groups);
    cv_frame_close(self->frame);
    return status;
}

covey_status cv_read_training_file(const char *path, const cv_read_options *options,
                                   cv_schema *schema, cv_rows *rows)
{
    struct stat info;
    if (options->label_kind == CV_LABELS_MULTI)
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "--label-kind multi: this trainer takes one label a row");
    if (options->split_column &&
        (strcmp(path, "-") == 0 || (stat(path, &info) == 0 && S_ISFIFO(info.st_mode))))
        return cv_fail(
            COVEY_ERR_ARGUMENT,
            "--split-column reads the table once for each split; give a file, not a pipe");
    for (int role = 0; role < CV_ROLES; role++)
        schema->roles[role] = (cv_field){.name = "", .position = CV_NO_COLUMN};
    covey_split split = options->split_column ? COVEY_SPLIT_TRAIN : COVEY_SPLIT_NONE;
    return read_file(path, &(reader){options, schema, rows, schema, split});
}

covey_status cv_read_held_out(const char *path, const char *training_path, covey_split split,
                              const cv_read_options *options, const cv_schema *schema,
                              cv_rows *rows)
{
    if (path)
        return read_file(path, &(reader){options, schema, rows});
    if (!options->split_column || strcmp(options->split_column, "none") == 0)
        return cv_rows_seal(rows);
    return read_file(training_path, &(reader){options, schema, rows, .split = split});
}

covey_status cv_read_for_prediction(const char *path, const cv_read_options *options,
                                    const cv_schema *schema, cv_row_ids *ids, cv_rows *rows)
{
    return read_file(path, &(reader){options, schema, rows, .ids = ids});
}

covey_status cv_read_require_labels(cv_read_options *options, cv_label_kind kind, const char *cause)
{
    if (options->label_kind ==
        (kind == CV_LABELS_CLASSES ? CV_LABELS_QUANTITIES : CV_LABELS_CLASSES))
        return cv_fail(COVEY_ERR_ARGUMENT, "%s takes %s, and --label-kind says otherwise", cause,
                       kind == CV_LABELS_CLASSES ? "classes" : "quantities");
    options->label_kind = options->label_kind ? options->label_kind : (int)kind;
    return COVEY_OK;
}
