/* What the commands that read rows of data share. */
#ifndef CV_CLI_ROWS_H
#define CV_CLI_ROWS_H

#include "flags.h"

#include "train/train.h"

#define ROW_FLAGS 6

/* Sets the defaults, and fills a table of ROW_FLAGS entries. */
void row_flags(cv_read_options *options, flag *table);

/* Says what a training file turned out to hold. */
void describe_rows(const char *path, const cv_schema *schema, size_t rows);

#endif
