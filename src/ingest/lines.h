/* A text file as lines of UTF-8.
 *
 * The file may be UTF-8 or UTF-16, with or without a byte-order mark, and end its lines with LF,
 * CRLF or CR. A line that is not valid UTF-8 is read as Windows-1252. */
#ifndef CV_INGEST_LINES_H
#define CV_INGEST_LINES_H

#include "io/io.h"

typedef struct cv_lines cv_lines;

#define CV_LINE_MAX ((size_t)16 << 20)

/* Takes over `source`, even on failure. */
covey_status cv_lines_open(cv_source *source, cv_lines **lines);
void cv_lines_close(cv_lines *lines);
const char *cv_lines_path(const cv_lines *lines);

/* The next line without its ending, or NULL after the last. It lasts until the next call. */
covey_status cv_lines_next(cv_lines *lines, const char **line, size_t *length);
/* The number of the latest line, from 1. */
int64_t cv_lines_number(const cv_lines *lines);

/* For bad input: the error text is "PATH:LINE: " and the message. */
void cv_set_error_at(const char *path, int64_t line, const char *format, ...) CV_PRINTF(3, 4);
#define cv_fail_at(...) (cv_set_error_at(__VA_ARGS__), COVEY_ERR_INPUT)
/* The same at the latest line. */
#define cv_lines_fail(lines, ...)                                                                  \
    cv_fail_at(cv_lines_path(lines), cv_lines_number(lines), __VA_ARGS__)

/* After the last line: tells `note`, unless NULL, if that line has no ending. */
void cv_lines_note(const cv_lines *lines, covey_warn_fn *note);

/* Lines read between a mark and a rewind are kept, and read again; this is how a reader looks
 * ahead. A mark may be rewound to only once, and while a mark is set the file seems to end after
 * CV_LINE_MAX bytes. */
void cv_lines_mark(cv_lines *lines);
void cv_lines_rewind(cv_lines *lines);

#endif
