/* What the readers of the three formats share. */
#ifndef CV_TRAIN_DATA_READER_H
#define CV_TRAIN_DATA_READER_H

#include "train/data/rows.h"
#include "train/data/schema.h"

/* Something that happened in some rows, for one note at the end. */
typedef struct cv_occurrences {
    size_t count;
    int64_t first_line;
} cv_occurrences;

static inline void cv_occurs(cv_occurrences *tally, int64_t line)
{
    if (tally->count++ == 0)
        tally->first_line = line;
}

/* A way that a label is written. */
typedef struct cv_spelling {
    double number; /* NAN for text */
    cv_occurrences rows;
    float class_index;
} cv_spelling;

typedef struct cv_reader {
    const char *path;
    const cv_read_options *options;
    const cv_schema *schema;
    cv_schema *learned; /* the same, while a training file is read */
    bool labelled;
    cv_rows *rows;
    cv_arena arena;

    /* Where the schema's fields and roles are in this file, or CV_NO_COLUMN. */
    size_t *positions;
    size_t role_positions[CV_ROLES];
    CV_VECTOR(cv_row_nonzero) nonzeros;
    cv_names groups;

    cv_label_use use;
    cv_names label_names;
    CV_VECTOR(cv_spelling) spellings;
    cv_uint32s codes; /* of the rows' spellings, while the labels may be classes */
    cv_floats numbers;
    cv_occurrences unlabelled;
    cv_occurrences unknown; /* categories or indices that training did not see */
} cv_reader;

#define cv_reader_note(reader, ...) cv_note((reader)->options->note, NULL, __VA_ARGS__)

/* These take over `lines`. */
covey_status cv_read_libsvm(cv_reader *reader, cv_lines *lines);
covey_status cv_read_delimited(cv_reader *reader, cv_lines *lines);
covey_status cv_read_npy(cv_reader *reader, cv_source *source);

/* Adds a row, once its label, weight and group are in. */
covey_status cv_reader_add_row(cv_reader *reader, const cv_row_nonzero *nonzeros, size_t count);
covey_status cv_reader_add_weight(cv_reader *reader, int64_t line, float weight);
covey_status cv_reader_add_group(cv_reader *reader, int64_t line, const char *name);

/* Makes every column of a training file a field, or those of `chosen`, but for the roles'. */
covey_status cv_reader_choose_fields(cv_reader *reader, size_t columns, const cv_uint32s *chosen);
/* For a file whose columns cannot be found by name. */
covey_status cv_reader_match_positions(cv_reader *reader, size_t columns);

/* `number` is the label's value, or NAN if it is text. */
covey_status cv_labels_add(cv_reader *reader, int64_t line, const char *text, double number);
/* Settles the classes, and writes every row's label. */
covey_status cv_labels_end(cv_reader *reader);

#endif
