/* What the plug-in that links DuckDB offers. Each call returns NULL, or else the text of an error
 * that lasts until the next. DuckDB sees only files that Covey has opened, and none of the user's
 * text becomes part of a query. */
#ifndef CV_INGEST_DUCKDB_PLUGIN_H
#define CV_INGEST_DUCKDB_PLUGIN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CV_DUCKDB_PLUGIN "libcovey_duckdb.so"
#define CV_DUCKDB_SYMBOL "covey_duckdb_calls"

typedef struct cv_duckdb cv_duckdb;

/* DuckDB casts every column to one of these. */
typedef enum cv_duckdb_type {
    CV_DUCKDB_TEXT,
    CV_DUCKDB_INTEGER, /* int64_t */
    CV_DUCKDB_REAL,    /* double */
    CV_DUCKDB_TIME,    /* int64_t microseconds */
    CV_DUCKDB_LIST,    /* of doubles */
    CV_DUCKDB_OTHER
} cv_duckdb_type;

typedef struct cv_duckdb_column {
    char *name;
    char *type_name;
    cv_duckdb_type type;
    size_t length; /* of its first list */

    /* In the present block. A value is null if its bit in `present` is 0; without that, none is. */
    const void *values; /* for lists, each one's start and length among the items, as uint64_t */
    const uint64_t *present;
    const double *items;
    const uint64_t *items_present;
} cv_duckdb_column;

typedef struct cv_duckdb_calls {
    /* `database` needs closing even after a failure. */
    const char *(*open)(int threads, cv_duckdb **database);
    void (*close)(cv_duckdb *database);

    /* Begins to read a Parquet file. The columns last until the next file. */
    const char *(*read)(cv_duckdb *database, int fd, cv_duckdb_column **columns, size_t *count);
    /* What pandas has stored in that file about its frame, or NULL. */
    const char *(*pandas)(const cv_duckdb *database);
    /* Points the columns at the next block of rows, of which there are none at the end. */
    const char *(*next)(cv_duckdb *database, size_t *rows);
    const char *(*text)(const cv_duckdb_column *column, size_t row, size_t *length);

    /* Writes a CSV file with a header as Parquet. Each column is text, integers or reals. */
    const char *(*convert)(cv_duckdb *database, int from, const cv_duckdb_type *types, size_t count,
                           int to);
} cv_duckdb_calls;

#endif
