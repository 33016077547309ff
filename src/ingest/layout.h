/* Works out a delimited file's separator, title rows, header and columns from its first rows. */
#ifndef CV_INGEST_LAYOUT_H
#define CV_INGEST_LAYOUT_H

#include "ingest/record.h"

typedef enum cv_header {
    CV_HEADER_AUTO,
    CV_HEADER_YES,
    CV_HEADER_NO
} cv_header;

typedef struct cv_header_hints {
    cv_header header;
    /* Column names to expect, ended by NULL. One of them marks a row as the header; but without
     * labels, where any word may be an id, it takes two. */
    const char *const *names;
    /* Whether the last column may hold labels, whose repeats can show a first row to be a header.
     */
    bool ends_in_labels;
} cv_header_hints;

#define CV_LAYOUT_ROWS 200

typedef struct cv_layout {
    char separator;
    size_t margin; /* empty columns on the left */
    size_t width;  /* columns after those */
    bool marks_are_comments;
    size_t titles;           /* rows passed over above the header or the data */
    bool header_guessed;     /* text above text: nothing but a guess decided */
    size_t header_shift;     /* 1 where the header leaves out a first column of row names */
    const cv_record *header; /* NULL without one */
    const cv_record *rows;   /* the first rows of data */
    size_t row_count;
    cv_record records[CV_LAYOUT_ROWS + 1];
} cv_layout;

/* Consumes no line. `layout` starts zeroed and needs freeing even after a failure. */
covey_status cv_layout_detect(cv_lines *lines, const cv_header_hints *hints, cv_layout *layout);
void cv_layout_free(cv_layout *layout);

/* Whether two names differ only in case, blanks, underscores, dashes, dots and a comment's mark. */
bool cv_names_match(const char *a, const char *b);

#endif
