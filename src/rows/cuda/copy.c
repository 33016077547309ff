#include "rows/cuda/copy.h"

#define WIDEST_UNIT 16

static void copy_rows(cv_gpu_queue *queue, cv_gpu_rows spread, covey_ids ids, void *packed,
                      bool is_scatter)
{
    size_t all = (uintptr_t)spread.base | (uintptr_t)packed | spread.stride | spread.row_bytes |
                 spread.aside_offset | WIDEST_UNIT;
    size_t unit_bytes = all & -all;
    size_t units = spread.row_bytes / unit_bytes;
    size_t threads = (ids.count + CV_ROWS_PER_THREAD - 1) / CV_ROWS_PER_THREAD * units;
    CV_GPU_LAUNCH(queue, rows_copy, threads, .spread = spread, .ids = ids, .packed = packed,
                  .is_scatter = is_scatter, .unit_bytes = unit_bytes, .units = units);
}

void cv_gpu_gather(cv_gpu_queue *queue, cv_gpu_rows from, covey_ids ids, void *packed)
{
    copy_rows(queue, from, ids, packed, false);
}

void cv_gpu_scatter(cv_gpu_queue *queue, const void *packed, covey_ids ids, cv_gpu_rows to)
{
    copy_rows(queue, to, ids, (void *)packed, true);
}
