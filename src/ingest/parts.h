/* The files of one table: a single one, a folder of part files, or those that a pattern matches. */
#ifndef CV_INGEST_PARTS_H
#define CV_INGEST_PARTS_H

#include "base/base.h"

/* Starts zeroed, and needs freeing even after a failure. */
typedef struct cv_parts {
    CV_VECTOR(const char *) paths; /* in order of name, with numbers by value; none is empty */
    size_t largest;                /* its index */
    size_t root_length;            /* of what comes before any folder named KEY=VALUE */
    cv_arena arena;
} cv_parts;

covey_status cv_parts_list(const char *path, cv_parts *parts);
void cv_parts_free(cv_parts *parts);

/* Spark keeps a column that it partitions by in folders' names. This appends a part's keys and
 * values by turns. They last as long as `parts`. */
covey_status cv_parts_keys(cv_parts *parts, size_t part, cv_pointers *texts);

#endif
