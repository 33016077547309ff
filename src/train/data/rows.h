/* Rows of a data set as sparse arrays in files. The command reads the user's file into them once,
 * and each worker maps them and touches only the rows that it needs. */
#ifndef CV_TRAIN_DATA_ROWS_H
#define CV_TRAIN_DATA_ROWS_H

#include "ingest/ingest.h"

/* In a run folder, while its command runs. */
#define CV_ROWS_FOLDER ".covey-rows"

typedef enum cv_rows_array {
    CV_ROW_STARTS,
    CV_ROW_NONZEROS,
    CV_ROW_LABELS,
    CV_ROW_WEIGHTS,
    CV_ROW_GROUPS,
    CV_ROW_ARRAYS
} cv_rows_array;

/* Starts zeroed, and needs closing even after a failure. */
typedef struct cv_rows {
    size_t count;
    const uint64_t *starts; /* of the rows in `nonzeros`, and then the end */
    const cv_row_nonzero *nonzeros;
    const float *labels;  /* a number, or a class's index, or -1 for a class not seen in training */
    const float *weights; /* these three are NULL where the data has none */
    const uint32_t *groups; /* numbered by first appearance */

    cv_scratch *files[CV_ROW_ARRAYS];
    uint64_t bytes[CV_ROW_ARRAYS];
    cv_mapping mappings[CV_ROW_ARRAYS];
} cv_rows;

/* With no `name`, the files vanish with the process. */
covey_status cv_rows_create(const char *folder, const char *name, cv_rows *rows);
covey_status cv_rows_add(cv_rows *rows, const cv_row_nonzero *nonzeros, size_t count);
/* For the arrays that have a value per row, in any order with the rows themselves. */
covey_status cv_rows_append(cv_rows *rows, cv_rows_array array, const void *values, size_t bytes);
/* Ends the writing, and makes the arrays readable. */
covey_status cv_rows_seal(cv_rows *rows);

/* Maps rows that another process sealed. */
covey_status cv_rows_open(const char *folder, const char *name, cv_rows *rows);
void cv_rows_close(cv_rows *rows);

uint64_t cv_rows_checksum(const cv_rows *rows);

static inline size_t cv_row_length(const cv_rows *rows, size_t row)
{
    return rows->starts[row + 1] - rows->starts[row];
}

#endif
