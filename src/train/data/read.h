/* Reads LIBSVM, delimited text or .npy into rows; docs/data.md gives the rules. */
#ifndef CV_TRAIN_DATA_READ_H
#define CV_TRAIN_DATA_READ_H

#include "train/data/rows.h"
#include "train/data/schema.h"

/* These fill rows that have been created, and seal them. A training file also fills the schema. */
covey_status cv_read_training_file(const char *path, const cv_read_options *options,
                                   cv_schema *schema, cv_rows *rows);
/* With `labelled`, rows without a label are left out; otherwise only features are read. */
covey_status cv_read_other_file(const char *path, const cv_read_options *options,
                                const cv_schema *schema, bool labelled, cv_rows *rows);

#endif
