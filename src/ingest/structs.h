/* What an open frame is made of. A frame is a user's table in any format, read a row at a time. */
#ifndef CV_INGEST_STRUCTS_H
#define CV_INGEST_STRUCTS_H

#include "ingest/cell.h"
#include "ingest/layout.h"
#include "ingest/libsvm.h"
#include "ingest/parts.h"

#define CV_MAX_ROW_WIDTH ((size_t)1 << 25)

/* What the user says about all of a command's files. */
typedef struct cv_reading {
    int header;           /* a cv_header */
    const char *encoding; /* of text, or NULL */
    const char *scratch_folder;
    int64_t threads;     /* 0 for all cores */
    covey_warn_fn *note; /* told of each guess, and of whatever is left out */
} cv_reading;

/* What the caller expects of one file. */
typedef struct cv_expectation {
    const char *const *names; /* as in cv_header_hints */
    bool has_edges;           /* so no labels; and an array may have an edge in each column */
    bool may_be_libsvm;
    bool is_libsvm;     /* even if its first row is a label alone */
    bool keeps_padding; /* as in cv_record */
} cv_expectation;

/* Where a row is: on a line of text, or else at a row number from 1. */
typedef struct cv_location {
    const char *path;
    int64_t number;
} cv_location;

typedef enum cv_column_use {
    CV_COLUMN_FREE,
    CV_COLUMN_IGNORED,
    CV_COLUMN_READ
} cv_column_use;

typedef struct cv_frame_column {
    const char *name; /* empty without a header */
    const char *list; /* the name of the column of lists that this is an item of, or NULL */
    cv_column_use use;
} cv_frame_column;

/* How the numbers and times so far were written. It has no padding, so memcmp compares it. */
typedef struct cv_habits {
    char point;            /* the decimal mark, once a number has shown it */
    bool has_sought_point; /* in the first rows */
    bool has_time[2];      /* whether a date, and a number, has been read as a time */
    bool drops_fractions;  /* of a second */
} cv_habits;

typedef struct cv_frame cv_frame;

typedef struct cv_format {
    /* Begins a part, whose source is open. The first call also adds the columns. */
    covey_status (*open)(cv_frame *frame);
    /* Fills `filled` and the row's number. `found` is false after the part's last row. */
    covey_status (*next)(cv_frame *frame, bool *found);
} cv_format;

/* LIBSVM has the columns CV_LIBSVM_LABEL and CV_LIBSVM_QUERY, and its features are in `pairs`. */
extern const cv_format cv_csv_format, cv_libsvm_format, cv_npy_format, cv_parquet_format;
#define CV_LIBSVM_LABEL 0
#define CV_LIBSVM_QUERY 1

struct cv_frame {
    const char *name; /* of all its parts, for messages */
    const cv_format *format;
    CV_VECTOR(cv_frame_column) columns;
    bool has_header;
    const cv_cell *cells; /* of the present row */
    cv_location at;
    cv_libsvm_row pairs;

    /* The first rows, from which guesses are made. They are then served like any others. */
    size_t early_count;
    CV_VECTOR(cv_cell) early;
    cv_bytes early_texts;
    cv_location early_locations[CV_LAYOUT_ROWS];
    cv_location resumed_at;   /* how far the format had got after them */
    cv_failure early_failure; /* what cut them short */
    size_t served;

    cv_reading reading;
    cv_expectation expected;
    cv_parts parts;
    size_t part;
    cv_pointers keys; /* as from cv_parts_keys; their columns are the last */
    size_t own_width; /* the columns before those */
    cv_source source;
    cv_cell *filled;
    bool has_unfit; /* some cell so far has been */
    cv_habits habits;
    uint8_t *date_orders; /* a cv_date_order by column, once one is needed */
    cv_arena arena;

    /* The formats' own. */
    cv_lines lines;
    cv_layout layout;
    cv_record record;
    int64_t first_line; /* of the part's data */
    cv_npy npy;
    cv_mapping mapping;
    struct cv_parquet *parquet;
};

static inline covey_status cv_frame_add_column(cv_frame *frame, const char *name, const char *list)
{
    cv_frame_column column = {.list = list};
    if (frame->columns.count == CV_MAX_ROW_WIDTH)
        return cv_fail(COVEY_ERR_INPUT, "%s: there may be at most %zu columns", frame->name,
                       CV_MAX_ROW_WIDTH);
    CV_TRY(name[0] ? CV_ARENA_COPY(&frame->arena, column.name, name) : COVEY_OK);
    column.name = name[0] ? column.name : "";
    return CV_PUSH(frame->columns, column);
}

static inline covey_status cv_frame_refuse_part(const cv_frame *frame, const char *difference)
{
    return cv_fail(COVEY_ERR_INPUT, "%s: this file and %s are parts of one table, and differ in %s",
                   frame->source.path, frame->parts.paths.data[frame->parts.largest], difference);
}

#endif
