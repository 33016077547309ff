/* Delimited text as people save it, a row at a time. docs/import.md lists what is accepted. */
#ifndef CV_INGEST_TABLE_H
#define CV_INGEST_TABLE_H

#include "ingest/layout.h"
#include "io/io.h"

typedef struct cv_table {
    cv_lines *lines;
    cv_layout layout;
    cv_record row;
    int64_t first_line;   /* of the data */
    bool has_time[2];     /* whether a date, and a number, has been read as a time */
    bool drops_fractions; /* of a second, in a time */
    char point;           /* the decimal mark, once a number has shown it */
    uint8_t *date_orders; /* a cv_date_order by column, once one is needed */
} cv_table;

#define CV_NO_COLUMN SIZE_MAX

/* Takes over `lines`, even on failure. */
covey_status cv_table_open(cv_lines *lines, const cv_header_hints *hints, cv_table **table);
covey_status cv_table_open_path(const char *path, const cv_header_hints *hints, cv_table **table);
void cv_table_close(cv_table *table);

/* Empty without a header. */
const char *cv_table_name(const cv_table *table, size_t column);
/* The column with the first of `names` (ended by NULL) that the header has, or CV_NO_COLUMN. */
size_t cv_table_find(const cv_table *table, const char *const *names);
/* The column that a user named, by its name or its number from 1. `flag` is for the error. */
covey_status cv_table_pick(const cv_table *table, const char *flag, const char *name,
                           size_t *column);
/* The same for a list of names, numbers and ranges such as 3-9, parted by commas. */
covey_status cv_table_pick_list(const cv_table *table, const char *flag, const char *list,
                                cv_uint32s *columns);
/* Whether the column is the unnamed row counter that pandas and R put first. */
bool cv_table_is_index(const cv_table *table, size_t column);
/* Whether the column's first rows hold numbers, and mostly nothing else. */
bool cv_table_is_numeric(const cv_table *table, size_t column);

/* Whether they could be ids: all different, and all text or all whole numbers. */
bool cv_table_is_distinct(const cv_table *table, size_t column);

/* `found` is false after the last row. */
covey_status cv_table_next(cv_table *table, bool *found);

/* Of one of the first layout.row_count rows, at any time. */
static inline const char *cv_table_early_text(const cv_table *table, size_t row, size_t column)
{
    return cv_record_field(&table->layout.rows[row], table->layout.margin + column);
}

static inline const char *cv_table_text(const cv_table *table, size_t column)
{
    return cv_record_field(&table->row, table->layout.margin + column);
}

/* A finite 32-bit number; true and false count as 1 and 0. */
covey_status cv_table_float(cv_table *table, size_t column, float *value);

/* Whether the day or the month comes first is settled by the column's first rows. */
covey_status cv_table_date(cv_table *table, size_t column, int64_t *value);

/* A table has one column of times, all numbers or all dates. */
covey_status cv_table_time(cv_table *table, size_t column, int64_t *value);

/* After the last row: tells `note`, unless NULL, of title rows, and as cv_lines_note does. */
void cv_table_note(const cv_table *table, covey_warn_fn *note, void *context);

/* Sets the error text to the present row's place, then the message. */
void cv_table_set_error(const cv_table *table, const char *format, ...) CV_PRINTF(2, 3);
#define cv_table_fail(table, ...) (cv_table_set_error(table, __VA_ARGS__), COVEY_ERR_INPUT)

#endif
