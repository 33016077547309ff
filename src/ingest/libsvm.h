/* LIBSVM text: a label and then index:value pairs on each line. */
#ifndef CV_INGEST_LIBSVM_H
#define CV_INGEST_LIBSVM_H

#include "ingest/lines.h"

#define CV_LIBSVM_MAX_INDEX INT32_MAX

typedef struct cv_row_nonzero {
    uint32_t index; /* as written: the caller decides whether the file counts from 0 or 1 */
    float value;
} cv_row_nonzero;

/* Starts zeroed, is reused from row to row, and ends with cv_libsvm_row_free. */
typedef struct cv_libsvm_row {
    const char *label;                  /* empty if the line has none */
    const char *query;                  /* what follows "qid:", or empty */
    CV_VECTOR(cv_row_nonzero) nonzeros; /* in rising order of index */
    cv_bytes text;
} cv_libsvm_row;

/* Whether the lines ahead look like LIBSVM. Consumes none. A row whose values are all zero is a
 * label alone, so where LIBSVM is expected, it takes no pair to show it. */
covey_status cv_libsvm_detect(cv_lines *lines, bool is_expected, bool *is_libsvm);

/* Passes over blank lines and comments. `found` is false after the last row. */
covey_status cv_libsvm_next(cv_lines *lines, cv_libsvm_row *row, bool *found);
void cv_libsvm_row_free(cv_libsvm_row *row);

#endif
