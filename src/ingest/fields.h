/* A frame's columns of features, as numbers, times and categories. A first file teaches a schema
 * what they are, and other files are matched with that. */
#ifndef CV_INGEST_FIELDS_H
#define CV_INGEST_FIELDS_H

#include "ingest/columns.h"
#include "ingest/schema.h"
#include "ingest/tally.h"

/* One of the schema's fields, in this frame. */
typedef struct cv_binding {
    size_t column;
    cv_tally unknown;     /* values that the schema lacks */
    char missing_text[8]; /* a word among categories that was taken to mean no value */
} cv_binding;

/* Starts zeroed but for the first two, and needs freeing even after a failure. */
typedef struct cv_fields {
    cv_frame *frame;
    const cv_schema *schema;
    cv_schema *learned; /* the same, if this frame teaches it */
    cv_binding *bindings;
    size_t rows;
    CV_VECTOR(cv_row_nonzero) row; /* the latest, as cv_schema describes it */
} cv_fields;

/* Makes fields of these columns, in this order. `text_columns` is the user's list of those that are
 * categories in any case, or NULL. With `is_optional`, a column that suits no kind is left out with
 * a note, and otherwise refused. */
covey_status cv_fields_learn(cv_fields *fields, cv_schema *schema, const cv_uint32s *columns,
                             const char *text_columns, bool is_optional);

/* Finds the schema's fields, and with `roles` its roles too. They go by their exact names if both
 * files have a header, and otherwise by position. */
covey_status cv_fields_match(cv_fields *fields, size_t *roles);

/* Fills `row` from the frame's present row. */
covey_status cv_fields_read(cv_fields *fields);
/* After the last row: tells the user what was odd about one field. */
void cv_fields_note(const cv_fields *fields, size_t index);

void cv_fields_free(cv_fields *fields);

#endif
