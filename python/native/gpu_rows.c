/* Partitions, push, pull and tables for tensors on a GPU, in the order of the caller's stream. */
#include "glue.h"

#include "control/control.h"
#include "embedding/embedding.h"
#include "rows/rows.h"

#include <assert.h>

struct covey_py_gpu {
    cv_gpu_queue *queue;
    cv_gpu_exchanger exchanger;
};

/* The plug-in may have no code for this model of GPU, which only a launch shows. */
static covey_status try_kernel(covey_py_gpu *gpu)
{
    int64_t *id;
    CV_TRY(CV_GPU_NEW(gpu->queue, CV_GPU_PINNED, id, 1));
    *id = 0;
    covey_status status = cv_gpu_check_ids(&gpu->exchanger.sorter, cv_ids_of(id, 1), 1);
    return status == COVEY_ERR_IO ? COVEY_ERR_UNSUPPORTED : status;
}

covey_status covey_py_gpu_create(int number, covey_py_gpu **result)
{
    covey_py_gpu *gpu;
    cv_gpu_queue_options options = {
        .gpu = number,
        .advice = "use more workers or fewer rows, or call torch.cuda.empty_cache() first"};
    CV_TRY(CV_NEW(gpu, 1));
    covey_status status = cv_gpu_queue_create(options, &gpu->queue);
    CV_THEN(status, cv_gpu_exchanger_open(gpu->queue, &gpu->exchanger));
    CV_THEN(status, try_kernel(gpu));
    if (status == COVEY_OK)
        *result = gpu;
    else
        covey_py_gpu_destroy(gpu);
    return status;
}

void covey_py_gpu_destroy(covey_py_gpu *gpu)
{
    cv_gpu_exchanger_close(&gpu->exchanger);
    cv_gpu_queue_destroy(gpu->queue);
    free(gpu);
}

static void *pointer(uint64_t address)
{
    return (void *)(uintptr_t)address;
}

static covey_ids ids_at(uint64_t address, size_t count, bool is_narrow)
{
    return (covey_ids){
        .dtype = is_narrow ? COVEY_INT32 : COVEY_INT64, .count = count, .values = pointer(address)};
}

static cv_gpu_exchanger *enter(covey_py_gpu *gpu, uint64_t stream)
{
    cv_gpu_borrow_stream(gpu->queue, pointer(stream));
    return &gpu->exchanger;
}

/* The call's own failure comes first, since all the workers have that one. */
static covey_status leave(covey_py_gpu *gpu, covey_status status)
{
    if (status == COVEY_OK)
        return cv_gpu_return_stream(gpu->queue);
    cv_failure failure = {0};
    cv_failure_keep(&failure, status);
    cv_gpu_return_stream(gpu->queue);
    return cv_failure_raise(&failure);
}

covey_status covey_py_gpu_local_ids(covey_py_gpu *gpu, uint64_t stream, uint64_t ids, size_t count,
                                    bool is_narrow, const covey_row_partition *partition,
                                    uint64_t locals)
{
    return leave(gpu, cv_gpu_local_ids(&enter(gpu, stream)->sorter, partition,
                                       ids_at(ids, count, is_narrow), pointer(locals)));
}

covey_status covey_py_gpu_global_ids(covey_py_gpu *gpu, uint64_t stream, uint64_t ids, size_t count,
                                     bool is_narrow, const covey_row_partition *partition,
                                     int owner, uint64_t globals)
{
    return leave(gpu, cv_gpu_global_ids(&enter(gpu, stream)->sorter, partition, owner,
                                        ids_at(ids, count, is_narrow), pointer(globals)));
}

covey_status covey_py_gpu_permute(covey_py_gpu *gpu, uint64_t stream, uint64_t ids, size_t count,
                                  bool is_narrow, const covey_row_partition *partition,
                                  uint64_t order, uint64_t counts)
{
    return leave(gpu,
                 cv_gpu_permute(&enter(gpu, stream)->sorter, partition,
                                ids_at(ids, count, is_narrow), pointer(order), pointer(counts)));
}

covey_status covey_py_gpu_pull(covey_py_gpu *gpu, uint64_t stream, uint64_t ids, size_t count,
                               bool is_narrow, covey_group *group,
                               const covey_row_partition *partition, uint64_t shard,
                               size_t row_bytes, uint64_t rows)
{
    size_t size = (size_t)covey_row_partition_size(partition, covey_group_rank(group));
    cv_gpu_rows own = cv_gpu_packed_rows(pointer(shard), size, row_bytes);
    covey_ids wanted = ids_at(ids, count, is_narrow);
    if (covey_group_workers(group) > 1)
        return leave(gpu, cv_gpu_pull(enter(gpu, stream), group, COVEY_OK, partition, own, wanted,
                                      pointer(rows)));
    void *before = cv_gpu_swap_stream(gpu->queue, pointer(stream));
    covey_status status =
        cv_gpu_pull(&gpu->exchanger, group, COVEY_OK, partition, own, wanted, pointer(rows));
    cv_gpu_swap_stream(gpu->queue, before);
    cv_control_report_progress();
    return status;
}

covey_status covey_py_gpu_push_count(covey_py_gpu *gpu, uint64_t stream, uint64_t ids, size_t count,
                                     bool is_narrow, covey_group *group,
                                     const covey_row_partition *partition, size_t row_bytes,
                                     size_t *received)
{
    return leave(gpu, cv_gpu_push_count(enter(gpu, stream), group, COVEY_OK, partition,
                                        ids_at(ids, count, is_narrow), row_bytes, received));
}

covey_status covey_py_gpu_push_deliver(covey_py_gpu *gpu, uint64_t stream, uint64_t ids,
                                       size_t count, bool is_narrow, covey_group *group,
                                       uint64_t rows, size_t row_bytes, uint64_t received_ids,
                                       uint64_t received_rows)
{
    covey_status status = COVEY_OK;
    size_t received = gpu->exchanger.received;
    if (received && !received_rows)
        status = cv_fail(COVEY_ERR_MEMORY,
                         "worker %d has no room on its GPU for the %.1f MB that a push brings; "
                         "push fewer rows at a time",
                         covey_group_rank(group), (double)received * (double)row_bytes / 1e6);
    return leave(gpu, cv_gpu_push_deliver(enter(gpu, stream), group, status,
                                          ids_at(ids, count, is_narrow), pointer(rows), row_bytes,
                                          pointer(received_ids), pointer(received_rows)));
}

covey_status covey_py_gpu_take_table(covey_py_gpu *gpu, covey_table *table)
{
    return cv_table_move_to_gpu(table, gpu->queue);
}

covey_status covey_py_gpu_table_pull(covey_py_gpu *gpu, uint64_t stream, uint64_t ids, size_t count,
                                     bool is_narrow, covey_table *table, uint64_t rows)
{
    assert(!is_narrow);
    enter(gpu, stream);
    return leave(gpu, cv_table_pull_on_gpu(table, pointer(ids), count, pointer(rows)));
}

covey_status covey_py_gpu_table_update(covey_py_gpu *gpu, uint64_t stream, uint64_t ids,
                                       size_t count, bool is_narrow, covey_table *table,
                                       uint64_t gradients, double learning_rate)
{
    assert(!is_narrow);
    enter(gpu, stream);
    return leave(
        gpu, cv_table_update_on_gpu(table, pointer(ids), count, pointer(gradients), learning_rate));
}
