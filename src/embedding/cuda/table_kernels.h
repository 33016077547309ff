/* The arguments of the kernels that update a table. */
#ifndef CV_EMBEDDING_CUDA_TABLE_KERNELS_H
#define CV_EMBEDDING_CUDA_TABLE_KERNELS_H

#include "embedding/optimizers.h"
#include "rows/device.h"

#include <covey/table.h>

/* A shard's records, laid out as in embedding/internal.h but padded. Sizes are in floats. */
typedef struct cv_gpu_records {
    float *values;
    size_t stride;
    size_t width;
    size_t snapshot_at; /* 0 without snapshots */
    size_t stamp_at;
} cv_gpu_records;

/* The rows that were updated since the host last took them, in no fixed order. */
typedef struct cv_gpu_changes {
    uint8_t *is_listed; /* by local id; NULL for a table that is in no state */
    int64_t *locals;
    uint32_t *count;
} cv_gpu_changes;

/* A thread for each value. */
typedef struct cv_table_check_args {
    const float *gradients;
    uint32_t *is_bad; /* is set for a value that is not finite, and never cleared */
} cv_table_check_args;

/* A thread for each value of each sorted id. */
typedef struct cv_table_step_args {
    cv_gpu_records records;
    cv_sorted_ids sorted;
    const float *gradients;
    covey_optimizer optimizer;
    cv_row_step step;
    uint32_t stamp;
} cv_table_step_args;

/* A thread for each sorted id. It follows the step, all of whose threads read the old stamp. */
typedef struct cv_table_stamp_args {
    cv_gpu_records records;
    cv_sorted_ids sorted;
    uint32_t stamp;
    cv_gpu_changes changes;
} cv_table_stamp_args;

/* A thread for each listed row. It empties the list. */
typedef struct cv_table_unlist_args {
    cv_gpu_changes changes;
} cv_table_unlist_args;

#endif
