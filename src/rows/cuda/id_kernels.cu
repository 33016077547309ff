#include "rows/cuda/id_kernels.h"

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
