#include "rows/cuda/row_kernels.h"

#include "gpu/device.h"

#define DECLARE_UNIT(bytes, type, count)                                                           \
    typedef struct CV_ALIGNED(bytes) unit##bytes {                                                 \
        type parts[count];                                                                         \
    } unit##bytes

DECLARE_UNIT(16, uint32_t, 4);
DECLARE_UNIT(8, uint32_t, 2);
DECLARE_UNIT(4, uint32_t, 1);
DECLARE_UNIT(2, uint16_t, 1);
DECLARE_UNIT(1, uint8_t, 1);

/* All the reads come first, since the compiler cannot move one past a write. */
#define COPY_UNITS(unit)                                                                           \
    do {                                                                                           \
        unit held[CV_ROWS_PER_THREAD] = {{{0}}};                                                   \
        for (int k = 0; k < CV_ROWS_PER_THREAD; k++)                                               \
            if (spread[k])                                                                         \
                held[k] = *(const unit *)(a->is_scatter ? packed + k * row_bytes : spread[k]);     \
        for (int k = 0; k < CV_ROWS_PER_THREAD; k++)                                               \
            if (spread[k])                                                                         \
                *(unit *)(a->is_scatter ? spread[k] : packed + k * row_bytes) = held[k];           \
    } while (0)

CV_DEVICE char *find_unit(const cv_gpu_rows *rows, int64_t id, size_t offset)
{
    if ((uint64_t)id >= rows->count)
        return NULL;
    char *row = (char *)rows->base + (size_t)id * rows->stride;
    if (rows->aside_offset && *(const uint32_t *)(row + rows->stamp_offset) > rows->latest_stamp)
        row += rows->aside_offset;
    return row + offset;
}

CV_KERNEL(rows_copy)
{
    size_t row_bytes = a->spread.row_bytes;
    size_t first = thread / a->units * CV_ROWS_PER_THREAD;
    size_t offset = thread % a->units * a->unit_bytes;
    char *packed = (char *)a->packed + first * row_bytes + offset;
    int64_t ids[CV_ROWS_PER_THREAD];
    char *spread[CV_ROWS_PER_THREAD];
    for (int k = 0; k < CV_ROWS_PER_THREAD; k++)
        ids[k] = first + k < a->ids.count ? cv_id_at(a->ids, first + k) : -1;
    for (int k = 0; k < CV_ROWS_PER_THREAD; k++)
        spread[k] = find_unit(&a->spread, ids[k], offset);
    if (a->unit_bytes == 16)
        COPY_UNITS(unit16);
    else if (a->unit_bytes == 8)
        COPY_UNITS(unit8);
    else if (a->unit_bytes == 4)
        COPY_UNITS(unit4);
    else if (a->unit_bytes == 2)
        COPY_UNITS(unit2);
    else
        COPY_UNITS(unit1);
}
