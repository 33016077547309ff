/* Pulls from a table on a GPU, and updates it. */
#include "embedding/cuda/shard.h"
#include "embedding/embedding.h"

#include <assert.h>

static size_t row_bytes_of(const covey_table *table)
{
    return (size_t)table->options.width * sizeof(float);
}

static covey_status pull(covey_table *table, covey_status status, bool snapshot, covey_ids ids,
                         float *rows)
{
    const cv_gpu_records *records = &table->gpu->records;
    covey_row_partition partition = cv_embedding_partition(table);
    CV_THEN(status, cv_embedding_check_ready(table));
    CV_THEN(status, cv_gpu_shard_refresh(table));
    cv_gpu_rows shard = {.base = records->values,
                         .count = table->shard.rows,
                         .stride = records->stride * sizeof(float),
                         .row_bytes = row_bytes_of(table),
                         .aside_offset = snapshot ? records->snapshot_at * sizeof(float) : 0,
                         .stamp_offset = records->stamp_at * sizeof(float),
                         .latest_stamp = (uint32_t)table->counts.snapshots};
    return cv_gpu_pull(&table->gpu->exchanger, table->group, status, &partition, shard, ids, rows);
}

covey_status cv_table_pull_on_gpu(covey_table *table, const int64_t *ids, size_t count, float *rows)
{
    assert(table->gpu);
    return pull(table, COVEY_OK, false, cv_ids_of(ids, count), rows);
}

static covey_status check_update(covey_table *table, covey_ids ids, const float *gradients,
                                 double learning_rate)
{
    cv_gpu_shard *gpu = table->gpu;
    CV_TRY(cv_embedding_check_update(table, learning_rate));
    CV_TRY(cv_ids_check_form(ids));
    if (ids.count && !gradients)
        return cv_fail(COVEY_ERR_ARGUMENT, "an update needs its gradients");
    CV_TRY(cv_gpu_shard_refresh(table));
    *gpu->word = 0;
    CV_GPU_LAUNCH(gpu->queue, table_check, ids.count * gpu->records.width, .gradients = gradients,
                  .is_bad = gpu->word);
    CV_TRY(cv_gpu_wait(gpu->queue));
    return *gpu->word ? cv_embedding_refuse_gradients(table) : COVEY_OK;
}

static covey_status reserve_for_push(cv_gpu_shard *gpu, size_t count)
{
    CV_TRY(CV_GPU_RESERVE(gpu->queue, CV_GPU_DEVICE, gpu->pushed_ids, count));
    return CV_GPU_RESERVE(gpu->queue, CV_GPU_DEVICE, gpu->pushed_rows, count * gpu->records.width);
}

/* Replaces the ids and the gradients by those that this worker owns. */
static covey_status push(covey_table *table, covey_status status, covey_ids *ids,
                         const float **gradients)
{
    cv_gpu_shard *gpu = table->gpu;
    covey_row_partition partition = cv_embedding_partition(table);
    size_t count;
    CV_TRY(cv_gpu_push_count(&gpu->exchanger, table->group, status, &partition, *ids,
                             row_bytes_of(table), &count));
    if (covey_group_workers(table->group) == 1)
        return cv_gpu_reserve_sort(&gpu->sorter, count);
    status = cv_gpu_reserve_sort(&gpu->sorter, count);
    CV_THEN(status, reserve_for_push(gpu, count));
    CV_TRY(cv_gpu_push_deliver(&gpu->exchanger, table->group, status, *ids, *gradients,
                               row_bytes_of(table), gpu->pushed_ids.data, gpu->pushed_rows.data));
    *ids = cv_ids_of(gpu->pushed_ids.data, count);
    *gradients = gpu->pushed_rows.data;
    return COVEY_OK;
}

static covey_status update(covey_table *table, covey_status status, covey_ids ids,
                           const float *gradients, double learning_rate)
{
    cv_gpu_shard *gpu = table->gpu;
    covey_row_partition partition = cv_embedding_partition(table);
    cv_sorted_ids sorted;
    CV_THEN(status, check_update(table, ids, gradients, learning_rate));
    CV_TRY(push(table, status, &ids, &gradients));
    CV_TRY(cv_gpu_sort_ids(&gpu->sorter, &partition, ids, true, &sorted));

    uint32_t stamp = (uint32_t)table->counts.snapshots + 1;
    cv_row_step step = cv_embedding_count_update(table, learning_rate);
    CV_GPU_LAUNCH(gpu->queue, table_step, sorted.count * gpu->records.width,
                  .records = gpu->records, .sorted = sorted, .gradients = gradients,
                  .optimizer = table->options.optimizer, .step = step, .stamp = stamp);
    CV_GPU_LAUNCH(gpu->queue, table_stamp, sorted.count, .records = gpu->records, .sorted = sorted,
                  .stamp = stamp, .changes = gpu->changes);
    /* An updated table cannot join a state, so the host's shard has no use any more. */
    if (!table->is_tracked) {
        free(table->shard.records);
        table->shard.records = NULL;
    }
    return cv_gpu_flush(gpu->queue);
}

covey_status cv_table_update_on_gpu(covey_table *table, const int64_t *ids, size_t count,
                                    const float *gradients, double learning_rate)
{
    assert(table->gpu);
    return update(table, COVEY_OK, cv_ids_of(ids, count), gradients, learning_rate);
}

/* Replaces the ids by a copy on the GPU, and makes room there for a row each. */
static covey_status bring_ids(cv_gpu_shard *gpu, covey_ids *ids, const float *rows)
{
    CV_TRY(cv_ids_check_form(*ids));
    if (ids->count && !rows)
        return cv_fail(COVEY_ERR_ARGUMENT, "a table's call needs a row for each id");
    size_t bytes = ids->count * cv_dtype_bytes(ids->dtype);
    size_t floats = ids->count * gpu->records.width;
    CV_TRY(CV_GPU_RESERVE(gpu->queue, CV_GPU_DEVICE, gpu->host_ids, bytes));
    CV_TRY(CV_GPU_RESERVE(gpu->queue, CV_GPU_DEVICE, gpu->host_rows, floats));
    cv_gpu_copy(gpu->queue, gpu->host_ids.data, ids->values, bytes);
    ids->values = gpu->host_ids.data;
    return COVEY_OK;
}

covey_status cv_gpu_table_pull_to_host(covey_table *table, covey_status status, bool snapshot,
                                       covey_ids ids, float *rows)
{
    cv_gpu_shard *gpu = table->gpu;
    CV_THEN(status, bring_ids(gpu, &ids, rows));
    CV_TRY(pull(table, status, snapshot, ids, gpu->host_rows.data));
    cv_gpu_copy(gpu->queue, rows, gpu->host_rows.data, ids.count * row_bytes_of(table));
    return cv_gpu_wait(gpu->queue);
}

covey_status cv_gpu_table_update_from_host(covey_table *table, covey_ids ids,
                                           const float *gradients, double learning_rate)
{
    cv_gpu_shard *gpu = table->gpu;
    covey_status status = bring_ids(gpu, &ids, gradients);
    if (status == COVEY_OK)
        cv_gpu_copy(gpu->queue, gpu->host_rows.data, gradients, ids.count * row_bytes_of(table));
    return update(table, status, ids, gpu->host_rows.data, learning_rate);
}
