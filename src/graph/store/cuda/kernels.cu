#include "gpu/device.h"
#include "graph/store/cuda/column.h"

typedef struct CV_ALIGNED(16) wide_word {
    uint32_t parts[4];
} wide_word;

CV_DEVICE const char *nearest_copy(const cv_gpu_column *column, uint64_t handle)
{
    size_t low = 0;
    for (size_t span = column->cached_count; span > 1; span -= span / 2)
        low += column->cached_places[low + span / 2] <= (uint32_t)handle ? span / 2 : 0;
    if (column->cached_count && column->cached_places[low] == (uint32_t)handle)
        return column->cached_rows + low * column->row_bytes;
    return cv_gpu_column_row(column, handle);
}

CV_KERNEL(gather_column)
{
    size_t row_bytes = a->column.row_bytes;
    size_t at = thread * a->word_bytes;
    uint64_t key = a->keys[at / row_bytes];
    const char *row = a->parts ? a->column.bases[key % a->parts] + key / a->parts * row_bytes
                               : nearest_copy(&a->column, key);
    if (a->word_bytes == sizeof(wide_word))
        *(wide_word *)(a->rows + at) = *(const wide_word *)(row + at % row_bytes);
    else if (a->word_bytes == sizeof(uint32_t))
        *(uint32_t *)(a->rows + at) = *(const uint32_t *)(row + at % row_bytes);
    else
        a->rows[at] = row[at % row_bytes];
}

CV_KERNEL(locate_nodes)
{
    uint64_t handle = a->handles[thread];
    a->positions[thread] =
        a->starts[cv_place_part(handle, a->part_bits)] + cv_place_row(handle, a->part_bits);
}

CV_KERNEL(widen_indices)
{
    a->to[thread] = a->locals ? a->locals[thread] : (int64_t)cv_handle_id(a->handles[thread]);
}
