/* Several labels a row: from one column that lists their names, or from a column of 0 and 1 for
 * each label. */
#ifndef CV_INGEST_LABEL_SETS_H
#define CV_INGEST_LABEL_SETS_H

#include "ingest/columns.h"
#include "ingest/schema.h"

/* The caller sets the fields above the gap and zeroes the rest. It needs freeing. */
typedef struct cv_label_sets {
    cv_frame *frame;
    const uint32_t *columns;
    size_t column_count;
    const char *missing_word; /* the only one, or NULL for the usual ones */

    /* By row, once they are learned. Label k is bit k % 32 of a row's word k / 32. */
    cv_uint32s words;
    cv_floats presence;   /* by row: 0, or NAN for a row that is unlabelled */
    char missing_text[8]; /* a word that was taken to mean unlabelled */

    /* How a column parts its names shows only at its end, so its cells are kept until then. */
    cv_names cells;
    CV_VECTOR(cv_location) first_rows; /* by cell */
    cv_uint32s cell_of;                /* by row */
} cv_label_sets;

/* Adds the present row's labels. */
covey_status cv_label_sets_add(cv_label_sets *sets);
/* After the last row: lists the labels as the schema's classes, and completes `words`. */
covey_status cv_label_sets_learn(cv_label_sets *sets, cv_schema *schema);
void cv_label_sets_free(cv_label_sets *sets);

#endif
