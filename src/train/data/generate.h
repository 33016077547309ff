/* Random rows with learnable labels. */
#ifndef CV_TRAIN_DATA_GENERATE_H
#define CV_TRAIN_DATA_GENERATE_H

#include "base/base.h"

typedef struct cv_generate_rows_options {
    int64_t rows;
    int64_t features;
    int64_t classes; /* under 2 for quantities */
    uint64_t seed;
    bool (*is_stopped)(void); /* optional */
} cv_generate_rows_options;

/* The file appears whole or not at all, in the format that its ending names. */
covey_status cv_generate_rows(const cv_generate_rows_options *options, const char *path);

#endif
