/* The table that `predict` gives: CSV on standard output, or a file of CSV or Parquet. */
#ifndef CV_CLI_PREDICT_ANSWERS_H
#define CV_CLI_PREDICT_ANSWERS_H

#include "ingest/ingest.h"

/* Starts zeroed but for the first three. */
typedef struct answers {
    const char *path; /* NULL for standard output */
    bool raw;
    bool has_all_classes;

    FILE *stream;
    cv_new_file file;
    cv_scratch *draft; /* the CSV of a Parquet file */
    CV_VECTOR(cv_duckdb_type) types;
    size_t column;
    size_t guarded;
    bool has_failed;
} answers;

covey_status answers_begin(answers *out);
/* Completes the file, or discards it if `status` is a failure. */
covey_status answers_end(answers *out, covey_status status);

/* The first row is the header. A column of ids is one of integers if all of them are. */
void answers_column(answers *out, cv_duckdb_type type, const char *format, ...) CV_PRINTF(3, 4);
/* In CSV, text that a spreadsheet would run as a formula gets an apostrophe, unless `raw`. */
void answers_text(answers *out, const char *text);
void answers_number(answers *out, int digits, double value);
void answers_end_row(answers *out);

/* How a classifier's answers are given. */
typedef struct class_columns {
    const char *const *names;
    size_t count;
    int digits;
    bool has_scores; /* in place of probabilities */
} class_columns;

void answers_class_columns(answers *out, const class_columns *classes);
void answers_label_set_columns(answers *out, const class_columns *labels);
/* From a probability or a score for each class. */
void answers_class(answers *out, const class_columns *classes, size_t best, const double *values);
/* From a margin for each class, or from the second of two classes' alone. It overwrites them, and
 * needs room for all classes and at least two. */
void answers_margins(answers *out, const class_columns *classes, double *margins, size_t count);

#endif
