#include "graph/import/node_labels.h"

/* With more different numbers, and no run of codes, labels are quantities. */
#define MOST_NUMERIC_CLASSES 100

cv_node_labels cv_node_labels_begin(const cv_import_options *options, cv_frame *frame,
                                    const cv_node_columns *columns)
{
    return (cv_node_labels){.given = (cv_label_kind)options->label_kind,
                            .single = {.frame = frame,
                                       .column = columns->label,
                                       .kind = (cv_label_kind)options->label_kind,
                                       .most_numeric_classes = MOST_NUMERIC_CLASSES,
                                       .is_of_nodes = true,
                                       .missing_word = options->missing_label},
                            .sets = {.frame = frame,
                                     .columns = columns->labels.data,
                                     .column_count = columns->labels.count,
                                     .missing_word = options->missing_label}};
}

void cv_node_labels_free(cv_node_labels *self)
{
    cv_labels_free(&self->single);
    cv_label_sets_free(&self->sets);
}

covey_status cv_node_labels_add(cv_node_labels *self)
{
    if (self->given == CV_LABELS_MULTI)
        return cv_label_sets_add(&self->sets);
    return cv_labels_add(&self->single, true, &(bool){false});
}

static void note_classes(const cv_labels *labels, const cv_schema *schema, const char *title)
{
    size_t lone = 0;
    const char *example = NULL;
    if (schema->classes.count > 2 && strcmp(schema->classes.data[0], "-1") == 0)
        cv_frame_note(labels->frame,
                      "taking -1 in %s as a class; if it means unlabelled, pass --missing-label -1",
                      title);
    for (size_t i = 0; i < labels->spellings.count; i++)
        if (labels->spellings.data[i].rows.count == 1 && !lone++)
            example = cv_names_get(&labels->names, i);
    if (example)
        cv_frame_note(labels->frame,
                      "%zu of the %zu classes in %s have a single node, such as \"%.60s\"", lone,
                      schema->classes.count, title, example);
}

static void note_bars(const cv_frame *frame, const cv_schema *schema, const char *title)
{
    size_t barred = 0;
    const char *example = NULL;
    for (size_t i = 0; i < schema->classes.count; i++)
        if (strchr(schema->classes.data[i], '|') && !barred++)
            example = schema->classes.data[i];
    if (barred > 1 && 4 * barred >= schema->classes.count)
        cv_frame_note(frame,
                      "taking \"%.60s\" in %s as one class; for several labels a node, pass "
                      "--label-kind multi",
                      example, title);
}

static void note_labels(const cv_node_labels *self, const cv_schema *schema)
{
    const cv_frame *frame = self->single.frame;
    cv_phrase title = cv_column_title(frame, self->single.column);
    bool are_sets = self->given == CV_LABELS_MULTI;
    bool are_quantities = self->single.kind == CV_LABELS_QUANTITIES;
    const char *missing = are_sets ? self->sets.missing_text : self->single.missing_text;
    if (missing[0])
        cv_frame_note(frame, "taking \"%s\" in %s to mean unlabelled; --missing-label changes that",
                      missing, title.text);
    if (are_sets && schema->classes.count == 0)
        cv_frame_note(frame, "%s names no label, so the nodes get none", title.text);
    if (!are_sets && !are_quantities)
        note_classes(&self->single, schema, title.text);
    if (self->given != CV_LABELS_AUTO)
        return;
    if (are_quantities)
        cv_frame_note(frame, "taking %s as quantities; --label-kind class makes them classes",
                      title.text);
    note_bars(frame, schema, title.text);
}

covey_status cv_node_labels_end(cv_node_labels *self, cv_node_import *nodes)
{
    cv_schema *schema = &nodes->features.schema;
    if (self->given == CV_LABELS_MULTI) {
        CV_TRY(cv_label_sets_learn(&self->sets, schema));
        nodes->labels = self->sets.presence;
        nodes->label_sets = self->sets.words;
        self->sets.presence = (cv_floats){0};
        self->sets.words = (cv_uint32s){0};
    } else {
        CV_TRY(cv_labels_learn(&self->single, schema));
        CV_TRY(cv_labels_number(&self->single, schema));
        nodes->are_labels_quantities = self->single.kind == CV_LABELS_QUANTITIES &&
                                       self->single.missing.count < self->single.values.count;
        nodes->labels = self->single.values;
        self->single.values = (cv_floats){0};
    }
    note_labels(self, schema);
    return COVEY_OK;
}
