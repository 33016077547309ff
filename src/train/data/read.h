/* Reads LIBSVM, delimited text or .npy into rows; docs/data.md gives the rules. */
#ifndef CV_TRAIN_DATA_READ_H
#define CV_TRAIN_DATA_READ_H

#include "train/data/rows.h"
#include "train/data/schema.h"

typedef enum cv_label_use {
    CV_LABELS_AUTO,
    CV_LABELS_CLASSES,
    CV_LABELS_NUMBERS
} cv_label_use;

typedef struct cv_read_options {
    int header; /* a cv_header */
    const char *scratch_folder;
    covey_warn_fn *note; /* told of each guess, and of whatever is left out */
    bool (*is_stopped)(void);

    /* For a training file. NULL leaves a choice to the reader. */
    const char *role_columns[CV_ROLES];
    const char *feature_columns;
    const char *text_columns;
    int64_t index_base; /* -1 to tell from the file */
    cv_label_use labels;
    size_t most_numeric_classes; /* with more different numbers, automatic labels are quantities */
} cv_read_options;

/* These fill rows that have been created, and seal them. A training file also fills the schema. */
covey_status cv_read_training_file(const char *path, const cv_read_options *options,
                                   cv_schema *schema, cv_rows *rows);
/* With `labelled`, rows without a label are left out; otherwise only features are read. */
covey_status cv_read_other_file(const char *path, const cv_read_options *options,
                                const cv_schema *schema, bool labelled, cv_rows *rows);

#endif
