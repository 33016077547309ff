#include "rows/cuda/kernels.h"

#include "gpu/device.h"

CV_KERNEL(ids_check)
{
    if ((uint64_t)cv_id_at(a->ids, thread) >= (uint64_t)a->rows)
        *a->is_bad = 1;
}

CV_KERNEL(ids_locate)
{
    int64_t local;
    cv_partition_owner(&a->partition, cv_id_at(a->ids, thread), &local);
    a->locals[thread] = local;
}

CV_KERNEL(ids_of_locals)
{
    a->ids[thread] = cv_partition_id(&a->partition, a->owner, cv_id_at(a->locals, thread));
}

CV_KERNEL(ids_pick)
{
    a->picked[thread] = cv_id_at(a->ids, a->order ? a->order[thread] : thread);
}

CV_KERNEL(ids_key)
{
    int64_t local;
    uint64_t owner = (uint64_t)cv_partition_owner(&a->partition, cv_id_at(a->ids, thread), &local);
    a->keys[thread] = a->local_bits ? owner << a->local_bits | (uint64_t)local : owner;
    a->places[thread] = (uint32_t)thread;
}

CV_KERNEL(ids_mark_firsts)
{
    a->marks[thread] = thread < a->sorted.count && cv_sorted_is_first(&a->sorted, thread);
}

CV_KERNEL(ids_merge)
{
    int64_t slot = a->before[thread + 1] - 1;
    a->slots[a->sorted.order[thread]] = (int32_t)slot;
    if (slot == a->before[thread])
        a->locals[slot] = cv_sorted_local(&a->sorted, thread);
}

CV_KERNEL(ids_count)
{
    const cv_sorted_ids *sorted = &a->sorted;
    size_t first = cv_sorted_find(sorted, thread << sorted->local_bits, 0, sorted->count);
    size_t end = cv_sorted_find(sorted, (thread + 1) << sorted->local_bits, first, sorted->count);
    a->counts[thread] = a->before ? a->before[end] - a->before[first] : (int64_t)(end - first);
}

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
