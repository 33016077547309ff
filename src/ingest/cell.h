/* One value of a table, in the type that its file gives it. */
#ifndef CV_INGEST_CELL_H
#define CV_INGEST_CELL_H

#include "io/io.h"

typedef enum cv_cell_type {
    CV_CELL_TEXT, /* which may spell any other type; empty for no value */
    CV_CELL_INTEGER,
    CV_CELL_REAL,
    CV_CELL_TIME, /* in microseconds since 1970, as `integer` */
    CV_CELL_UNFIT /* `text` says what it is instead */
} cv_cell_type;

typedef struct cv_cell {
    cv_cell_type type;
    union {
        const char *text;
        int64_t integer;
        double real;
    };
} cv_cell;

typedef enum cv_kind {
    CV_KIND_EMPTY, /* missing */
    CV_KIND_NUMBER,
    CV_KIND_TIME,
    CV_KIND_TEXT
} cv_kind;

cv_kind cv_cell_kind(const cv_cell *cell);
bool cv_cell_is_missing(const cv_cell *cell);

/* The cell as a text file would have it. The text lasts to the end of the caller's block. */
#define cv_cell_text(cell) cv_cell_spell(cell, (char[CV_SPELLED_BYTES]){0})
#define CV_SPELLED_BYTES 40
const char *cv_cell_spell(const cv_cell *cell, char *room);

#endif
