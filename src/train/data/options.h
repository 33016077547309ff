/* How to read a file of rows. */
#ifndef CV_TRAIN_DATA_OPTIONS_H
#define CV_TRAIN_DATA_OPTIONS_H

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

#endif
