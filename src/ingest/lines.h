/* A text file as lines of UTF-8, which may end in LF, CRLF or CR. */
#ifndef CV_INGEST_LINES_H
#define CV_INGEST_LINES_H

#include "ingest/decoder.h"

#define CV_LINE_MAX ((size_t)16 << 20)

/* Starts zeroed, and needs closing even after a failure. */
typedef struct cv_lines {
    const char *path;
    int64_t number; /* of the latest line, from 1 */
    cv_decoder decoder;
    cv_bytes text; /* the file from about the present line on */
    size_t at;
    bool has_ended; /* `text` has all that is left */
    bool ends_open; /* the latest line has no ending */
    bool is_marked;
    size_t mark;
    int64_t mark_number;
    cv_bytes line;
    cv_failure failure; /* to read; it stays, since the source may have moved past its cause */
} cv_lines;

covey_status cv_lines_open(cv_source *source, const char *encoding, cv_lines *lines);
/* Leaves it zeroed. */
void cv_lines_close(cv_lines *lines);

/* The next line without its ending, or NULL after the last. It lasts until the next call. */
covey_status cv_lines_next(cv_lines *lines, const char **line, size_t *length);

/* For bad input: the error text is "PATH:LINE: " and the message. */
void cv_set_error_at(const char *path, int64_t line, const char *format, ...) CV_PRINTF(3, 4);
#define cv_fail_at(...) (cv_set_error_at(__VA_ARGS__), COVEY_ERR_INPUT)
/* The same at the latest line. */
#define cv_lines_fail(lines, ...) cv_fail_at((lines)->path, (lines)->number, __VA_ARGS__)

/* Lines read between a mark and a rewind are kept, and read again; this is how a reader looks
 * ahead. A mark may be rewound to only once, and while a mark is set the file seems to end after
 * CV_LINE_MAX bytes. */
void cv_lines_mark(cv_lines *lines);
void cv_lines_rewind(cv_lines *lines);

/* Reads on until `text` has so many bytes beyond `at`, or all that is left. */
covey_status cv_lines_fill(cv_lines *lines, size_t bytes);

#endif
