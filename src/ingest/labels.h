/* A column of labels, as classes or as quantities. Which they are may show only at the end of the
 * file, so until then each row keeps both its spelling's number and its value. */
#ifndef CV_INGEST_LABELS_H
#define CV_INGEST_LABELS_H

#include "ingest/columns.h"
#include "ingest/schema.h"
#include "ingest/tally.h"

typedef enum cv_label_kind {
    CV_LABELS_AUTO,
    CV_LABELS_CLASSES,
    CV_LABELS_QUANTITIES,
    CV_LABELS_MULTI
} cv_label_kind;

#define CV_LABEL_KINDS "auto|class|quantity|multi"

/* A way that a label is written. */
typedef struct cv_spelling {
    double number; /* NAN for text */
    cv_tally rows;
    float class_index;
} cv_spelling;

/* The caller sets the fields above the gap and zeroes the rest. It needs freeing. */
typedef struct cv_labels {
    cv_frame *frame;
    size_t column;
    cv_label_kind kind;
    size_t most_numeric_classes; /* with more different numbers, they are quantities */
    bool is_of_nodes; /* then a few fractions, or many codes from 0 up, are classes as they are
                         spelt */
    const char *missing_word; /* the only one, or NULL for the usual ones */

    cv_floats values; /* by row: a quantity, or at the end a class's index; NAN for none */
    cv_names names;
    CV_VECTOR(cv_spelling) spellings;
    cv_uint32s codes; /* by row, while the labels may be classes */
    cv_tally missing;
    char missing_text[8]; /* a word that was taken to mean no label */
    int are_words;        /* 1 or -1, once that is known */
} cv_labels;

/* Adds the present row's label. A missing one is added only with `keeps_missing`. */
covey_status cv_labels_add(cv_labels *labels, bool keeps_missing, bool *is_missing);

/* After the last row: lists the classes in `schema`, or none if the labels are quantities. */
covey_status cv_labels_learn(cv_labels *labels, cv_schema *schema);
/* Turns `values` into indices of the schema's classes, if it has any, with -1 for another class. */
covey_status cv_labels_number(cv_labels *labels, const cv_schema *schema);

void cv_labels_free(cv_labels *labels);

#endif
