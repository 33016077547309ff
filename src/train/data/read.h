/* Reads a user's table into rows; docs/reference/data.md gives the rules. */
#ifndef CV_TRAIN_DATA_READ_H
#define CV_TRAIN_DATA_READ_H

#include "train/data/rows.h"

#include <covey/graph.h>

typedef struct cv_read_options {
    cv_reading reading;
    bool (*is_stopped)(void);

    /* For a training file. NULL leaves a choice to the reader. */
    const char *role_columns[CV_ROLES];
    const char *split_column;
    const char *feature_columns;
    const char *text_columns;
    const char *ignored_columns;
    bool keeps_na;
    int64_t index_base;          /* -1 to tell from the file */
    int label_kind;              /* a cv_label_kind */
    size_t most_numeric_classes; /* as in cv_labels */
} cv_read_options;

/* The rows' own ids. It starts zeroed but for `column`, and ends with free(ids.texts.data). */
typedef struct cv_row_ids {
    const char *column; /* as the user gave it, or NULL */
    char name[256];     /* of the one that was taken; empty if there is none */
    cv_bytes texts;     /* each ended by a zero byte */
} cv_row_ids;

/* These fill rows that have been created, and seal them. A training file also fills the schema.
 * Rows without a label are left out. */
covey_status cv_read_training_file(const char *path, const cv_read_options *options,
                                   cv_schema *schema, cv_rows *rows);
/* The rows of `path`. If that is NULL, those of the training file that are in `split`, if any. */
covey_status cv_read_held_out(const char *path, const char *training_path, covey_split split,
                              const cv_read_options *options, const cv_schema *schema,
                              cv_rows *rows);
/* Reads only features and ids. */
covey_status cv_read_for_prediction(const char *path, const cv_read_options *options,
                                    const cv_schema *schema, cv_row_ids *ids, cv_rows *rows);

/* Gives the labels the kind that a loss or an objective needs, which `cause` names. */
covey_status cv_read_require_labels(cv_read_options *options, cv_label_kind kind,
                                    const char *cause);

#endif
