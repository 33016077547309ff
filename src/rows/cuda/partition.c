#include "rows/cuda/partition.h"

#include "group/group.h"

#include <inttypes.h>

covey_status cv_gpu_sorter_open(cv_gpu_queue *queue, cv_gpu_sorter *sorter)
{
    *sorter = (cv_gpu_sorter){.queue = queue};
    cv_gpu_queue_options options = {.gpu = cv_gpu_of(queue), .is_urgent = true};
    CV_TRY(cv_gpu_queue_create(options, &sorter->checker));
    return CV_GPU_NEW(sorter->checker, CV_GPU_PINNED, sorter->is_bad, 1);
}

void cv_gpu_sorter_close(cv_gpu_sorter *sorter)
{
    cv_gpu_release(sorter->queue, sorter->bounds.data);
    cv_gpu_release(sorter->queue, sorter->keys.data);
    cv_gpu_release(sorter->queue, sorter->places.data);
    cv_gpu_queue_destroy(sorter->checker);
}

covey_status cv_gpu_start_check(cv_gpu_sorter *sorter, covey_ids ids, int64_t rows)
{
    CV_TRY(cv_ids_check_form(ids));
    *sorter->is_bad = 0;
    cv_gpu_follow(sorter->checker, sorter->queue);
    CV_GPU_LAUNCH(sorter->checker, ids_check, ids.count, .ids = ids, .rows = rows,
                  .is_bad = sorter->is_bad);
    return COVEY_OK;
}

/* The kernel only tells that an id is outside. The CPU's check then says which. */
static covey_status name_bad_id(cv_gpu_sorter *sorter, covey_ids ids, int64_t rows)
{
    void *values = cv_allocate(ids.count, cv_dtype_bytes(ids.dtype));
    if (!values)
        return COVEY_ERR_MEMORY;
    cv_gpu_copy(sorter->queue, values, ids.values, ids.count * cv_dtype_bytes(ids.dtype));
    covey_status status = cv_gpu_wait(sorter->queue);
    ids.values = values;
    CV_THEN(status, cv_ids_check(ids, rows));
    free(values);
    CV_TRY(status);
    return cv_fail(COVEY_ERR_RANGE, "an id was outside the rows, and has changed during the call");
}

covey_status cv_gpu_finish_check(cv_gpu_sorter *sorter, covey_ids ids, int64_t rows)
{
    covey_status status = cv_gpu_flush(sorter->queue);
    CV_TRY(cv_gpu_wait(sorter->checker));
    CV_TRY(status);
    return *sorter->is_bad ? name_bad_id(sorter, ids, rows) : COVEY_OK;
}

covey_status cv_gpu_check_ids(cv_gpu_sorter *sorter, covey_ids ids, int64_t rows)
{
    CV_TRY(cv_gpu_start_check(sorter, ids, rows));
    return cv_gpu_finish_check(sorter, ids, rows);
}

/* The partition as kernels take it. */
static covey_status upload(cv_gpu_sorter *sorter, const covey_row_partition *partition,
                           covey_row_partition *uploaded)
{
    size_t count = (size_t)partition->owners + 1;
    if (partition->bounds &&
        (!sorter->bounds.data || sorter->bounds_signature != partition->signature)) {
        CV_TRY(CV_GPU_RESERVE(sorter->queue, CV_GPU_DEVICE, sorter->bounds, count));
        cv_gpu_copy(sorter->queue, sorter->bounds.data, partition->bounds, count * sizeof(int64_t));
        sorter->bounds_signature = partition->signature;
    }
    *uploaded = *partition;
    uploaded->bounds = partition->bounds ? sorter->bounds.data : NULL;
    return COVEY_OK;
}

covey_status cv_gpu_local_ids(cv_gpu_sorter *sorter, const covey_row_partition *partition,
                              covey_ids ids, int64_t *locals)
{
    covey_row_partition uploaded;
    CV_TRY(cv_gpu_check_ids(sorter, ids, partition->rows));
    CV_TRY(upload(sorter, partition, &uploaded));
    CV_GPU_LAUNCH(sorter->queue, ids_locate, ids.count, .partition = uploaded, .ids = ids,
                  .locals = locals);
    return cv_gpu_flush(sorter->queue);
}

covey_status cv_gpu_global_ids(cv_gpu_sorter *sorter, const covey_row_partition *partition,
                               int owner, covey_ids locals, int64_t *ids)
{
    covey_row_partition uploaded;
    int64_t size = covey_row_partition_size(partition, owner);
    if (size < 0)
        return cv_fail(COVEY_ERR_ARGUMENT, "there is no owner %d among %d", owner,
                       partition->owners);
    CV_TRY(cv_gpu_check_ids(sorter, locals, size));
    CV_TRY(upload(sorter, partition, &uploaded));
    CV_GPU_LAUNCH(sorter->queue, ids_of_locals, locals.count, .partition = uploaded, .owner = owner,
                  .locals = locals, .ids = ids);
    return cv_gpu_flush(sorter->queue);
}

covey_status cv_gpu_reserve_sort(cv_gpu_sorter *sorter, size_t count)
{
    if (count > CV_GPU_MOST_IDS)
        return cv_fail(COVEY_ERR_RANGE, "a GPU takes at most %zu ids in a call, and got %zu",
                       CV_GPU_MOST_IDS, count);
    CV_TRY(CV_GPU_RESERVE(sorter->queue, CV_GPU_DEVICE, sorter->keys, 2 * count));
    return CV_GPU_RESERVE(sorter->queue, CV_GPU_DEVICE, sorter->places, 2 * count);
}

static int bits_of_local_ids(const covey_row_partition *partition)
{
    int64_t largest = 0;
    for (int owner = 0; owner < partition->owners; owner++)
        largest = CV_MAX(largest, covey_row_partition_size(partition, owner));
    return cv_gpu_bits_below((uint64_t)largest);
}

covey_status cv_gpu_sort_ids(cv_gpu_sorter *sorter, const covey_row_partition *partition,
                             covey_ids ids, bool by_row, cv_sorted_ids *sorted)
{
    covey_row_partition uploaded;
    int local_bits = by_row ? bits_of_local_ids(partition) : 0;
    int bits = local_bits + cv_gpu_bits_below((uint64_t)partition->owners);
    if (bits >= 64)
        return cv_fail(COVEY_ERR_ARGUMENT, "no GPU holds a share of %" PRId64 " rows",
                       partition->rows);
    CV_TRY(cv_gpu_reserve_sort(sorter, ids.count));
    CV_TRY(upload(sorter, partition, &uploaded));
    uint64_t *keys = sorter->keys.data;
    uint32_t *places = sorter->places.data;
    CV_GPU_LAUNCH(sorter->queue, ids_key, ids.count, .partition = uploaded, .ids = ids,
                  .local_bits = local_bits, .keys = keys, .places = places);
    cv_gpu_sort(sorter->queue, (cv_gpu_sorting){.count = ids.count,
                                                .key_bytes = sizeof *keys,
                                                .bits = bits,
                                                .keys = keys,
                                                .values = places,
                                                .sorted_keys = keys + ids.count,
                                                .sorted_values = places + ids.count});
    *sorted = (cv_sorted_ids){.count = ids.count,
                              .local_bits = local_bits,
                              .keys = keys + ids.count,
                              .order = places + ids.count};
    return cv_gpu_flush(sorter->queue);
}

covey_status cv_gpu_permute(cv_gpu_sorter *sorter, const covey_row_partition *partition,
                            covey_ids ids, int64_t *order, int64_t *counts)
{
    cv_sorted_ids sorted;
    CV_TRY(cv_gpu_check_ids(sorter, ids, partition->rows));
    CV_TRY(cv_gpu_sort_ids(sorter, partition, ids, false, &sorted));
    CV_GPU_LAUNCH(sorter->queue, ids_pick, ids.count, .ids = cv_narrow_ids(sorted.order, ids.count),
                  .picked = order);
    CV_GPU_LAUNCH(sorter->queue, ids_count, (size_t)partition->owners, .sorted = sorted,
                  .counts = counts);
    return cv_gpu_flush(sorter->queue);
}
