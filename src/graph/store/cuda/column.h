/* One of a graph's arrays, as kernels see it. */
#ifndef CV_GRAPH_STORE_CUDA_COLUMN_H
#define CV_GRAPH_STORE_CUDA_COLUMN_H

#include "graph/store/handle.h"

#include <stdbool.h>
#include <stddef.h>

typedef struct cv_gpu_column {
    const char *const *bases; /* by part; NULL if the graph lacks the array */
    const char *packed;       /* the parts that this worker has, end to end */
    size_t row_bytes;
    int part_bits;
    bool is_pinned; /* so each read crosses the bus */

    /* Some rows of a pinned array have a copy on the GPU. */
    const uint32_t *cached_places; /* rising */
    const char *cached_rows;
    size_t cached_count;
} cv_gpu_column;

CV_PORTABLE const char *cv_gpu_column_row(const cv_gpu_column *column, uint64_t handle)
{
    return column->bases[cv_place_part(handle, column->part_bits)] +
           cv_place_row(handle, column->part_bits) * column->row_bytes;
}

/* A thread copies one word of a row. */
typedef struct cv_gather_column_args {
    cv_gpu_column column;
    const uint64_t *keys;
    uint64_t parts;    /* if not 0, the keys are edge ids and not handles */
    size_t word_bytes; /* 1, 4 or 16 */
    char *rows;
} cv_gather_column_args;

typedef struct cv_locate_nodes_args {
    const uint64_t *handles;
    const int64_t *starts; /* by part */
    int part_bits;
    int64_t *positions;
} cv_locate_nodes_args;

/* Makes the 64-bit indices of a tensor: a thread writes one of `locals`, or without them the id in
 * one of `handles`. */
typedef struct cv_widen_indices_args {
    const int32_t *locals;
    const uint64_t *handles;
    int64_t *to;
} cv_widen_indices_args;

#endif
