/* The arguments of the kernel that gathers and scatters rows. */
#ifndef CV_ROWS_CUDA_ROW_KERNELS_H
#define CV_ROWS_CUDA_ROW_KERNELS_H

#include "rows/owners.h"

/* An array of rows in a GPU's memory. */
typedef struct cv_gpu_rows {
    const void *base;
    size_t count;
    size_t stride; /* in bytes, like the offsets below */
    size_t row_bytes;
    /* Optional: a row whose 32-bit stamp is above `latest_stamp` is read at `aside_offset`. */
    size_t aside_offset;
    size_t stamp_offset;
    uint32_t latest_stamp;
} cv_gpu_rows;

/* A thread copies the same unit of this many rows, so that several of its reads are under way at
 * once, and neighbouring threads still touch neighbouring bytes. */
#define CV_ROWS_PER_THREAD 4

/* Copies between row ids[i] of `spread` and row i of `packed`. It passes over ids that are outside,
 * so it can run while they are being checked. */
typedef struct cv_rows_copy_args {
    cv_gpu_rows spread;
    covey_ids ids;
    void *packed;
    bool is_scatter;
    size_t unit_bytes; /* 16, 8, 4, 2 or 1; it divides every address and size */
    size_t units;      /* in a row */
} cv_rows_copy_args;

#endif
