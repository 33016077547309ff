/* Delimited text as people save it, a row at a time. docs/import.md lists what is accepted. */
#ifndef CV_INGEST_CSV_H
#define CV_INGEST_CSV_H

#include "ingest/layout.h"
#include "io/io.h"

typedef struct cv_csv {
    cv_lines *lines;
    cv_layout layout;
    cv_record row;
    int64_t first_line;   /* of the data */
    bool has_time[2];     /* whether a date, and a number, has been read as a time */
    bool drops_fractions; /* of a second, in a time */
    char point;           /* the decimal mark, once a number has shown it */
    uint8_t *date_orders; /* a cv_date_order by column, once one is needed */
} cv_csv;

#define CV_NO_COLUMN SIZE_MAX
/* A list of column names, ended by NULL. */
#define CV_NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Takes over `lines`, even on failure. */
covey_status cv_csv_open(cv_lines *lines, const cv_header_hints *hints, cv_csv **csv);
covey_status cv_csv_open_path(const char *path, const cv_header_hints *hints, cv_csv **csv);
void cv_csv_close(cv_csv *csv);

/* Empty without a header. */
const char *cv_csv_name(const cv_csv *csv, size_t column);
/* The column with the first of `names` (ended by NULL) that the header has, or CV_NO_COLUMN. */
size_t cv_csv_find(const cv_csv *csv, const char *const *names);
/* The column that a user named, by its name or its number from 1. `flag` is for the error. */
covey_status cv_csv_pick(const cv_csv *csv, const char *flag, const char *name, size_t *column);
/* The same for a list of names, numbers and ranges such as 3-9, parted by commas. */
covey_status cv_csv_pick_list(const cv_csv *csv, const char *flag, const char *list,
                              cv_uint32s *columns);
/* Whether the column is the unnamed row counter that pandas and R put first. */
bool cv_csv_is_index(const cv_csv *csv, size_t column);
/* Whether the column's first rows hold numbers, and mostly nothing else. */
bool cv_csv_is_numeric(const cv_csv *csv, size_t column);

/* Whether they could be ids: all different, and all text or all whole numbers. */
bool cv_csv_is_distinct(const cv_csv *csv, size_t column);

/* `found` is false after the last row. */
covey_status cv_csv_next(cv_csv *csv, bool *found);

/* Of one of the first layout.row_count rows, at any time. */
static inline const char *cv_csv_early_text(const cv_csv *csv, size_t row, size_t column)
{
    return cv_record_field(&csv->layout.rows[row], csv->layout.margin + column);
}

static inline const char *cv_csv_text(const cv_csv *csv, size_t column)
{
    return cv_record_field(&csv->row, csv->layout.margin + column);
}

/* A finite 32-bit number; true and false count as 1 and 0. */
covey_status cv_csv_float(cv_csv *csv, size_t column, float *value);

/* Whether the day or the month comes first is settled by the column's first rows. */
covey_status cv_csv_date(cv_csv *csv, size_t column, int64_t *value);

/* A file has one column of times, all numbers or all dates. */
covey_status cv_csv_time(cv_csv *csv, size_t column, int64_t *value);

/* After the last row: tells `note`, unless NULL, of title rows, and as cv_lines_note does. */
void cv_csv_note(const cv_csv *csv, covey_warn_fn *note);

/* Fails at the present row. */
#define cv_csv_fail(csv, ...) cv_fail_at(cv_lines_path((csv)->lines), (csv)->row.line, __VA_ARGS__)

#endif
