/* Moves a table's records between main memory and a GPU. */
#include "embedding/cuda/shard.h"

#include "control/control.h"
#include "embedding/embedding.h"

#define CHUNK_BYTES ((size_t)4 << 20)

static void release_records(cv_gpu_shard *gpu)
{
    cv_gpu_release(gpu->queue, gpu->records.values);
    cv_gpu_release(gpu->queue, gpu->changes.is_listed);
    cv_gpu_release(gpu->queue, gpu->changes.locals);
    cv_gpu_release(gpu->queue, gpu->changes.count);
    gpu->records.values = NULL;
    gpu->changes = (cv_gpu_changes){0};
}

void cv_gpu_shard_destroy(cv_gpu_shard *gpu)
{
    if (!gpu)
        return;
    void *blocks[] = {gpu->chunk_locals,    gpu->chunk,         gpu->word,
                      gpu->pushed_ids.data, gpu->host_ids.data, gpu->host_rows.data,
                      gpu->pushed_rows.data};
    for (size_t i = 0; i < CV_COUNT(blocks); i++)
        cv_gpu_release(gpu->queue, blocks[i]);
    release_records(gpu);
    cv_gpu_exchanger_close(&gpu->exchanger);
    cv_gpu_sorter_close(&gpu->sorter);
    free(gpu);
}

void cv_gpu_shard_outdate(cv_gpu_shard *gpu)
{
    if (gpu)
        gpu->is_current = false;
}

/* The records with their padding, which lets them be copied in wide units. */
static cv_gpu_rows padded_records(const covey_table *table)
{
    const cv_gpu_records *records = &table->gpu->records;
    return cv_gpu_packed_rows(records->values, table->shard.rows, records->stride * sizeof(float));
}

/* Writes the host's records of `locals` over the GPU's, or without them of the first `total` rows.
 */
static covey_status upload(covey_table *table, const int64_t *locals, size_t total)
{
    cv_gpu_shard *gpu = table->gpu;
    for (size_t first = 0; first < total; first += gpu->chunk_rows) {
        size_t count = CV_MIN(total - first, gpu->chunk_rows);
        for (size_t i = 0; i < count; i++) {
            gpu->chunk_locals[i] = locals ? locals[first + i] : (int64_t)(first + i);
            memcpy(gpu->chunk + i * gpu->records.stride,
                   cv_record(table, &table->shard, gpu->chunk_locals[i]), cv_record_bytes(table));
        }
        cv_gpu_scatter(gpu->queue, gpu->chunk, cv_ids_of(gpu->chunk_locals, count),
                       padded_records(table));
        CV_TRY(cv_gpu_wait(gpu->queue));
        cv_control_report_progress();
    }
    return COVEY_OK;
}

static covey_status make_list(cv_gpu_shard *gpu, size_t rows)
{
    cv_gpu_changes *changes = &gpu->changes;
    if (rows > UINT32_MAX)
        return cv_fail(COVEY_ERR_RANGE,
                       "a GPU takes at most %u embedding rows, and got %zu; use more workers",
                       UINT32_MAX, rows);
    if (!changes->locals)
        CV_TRY(CV_GPU_NEW(gpu->queue, CV_GPU_DEVICE, changes->locals, rows));
    if (!changes->count)
        CV_TRY(CV_GPU_NEW(gpu->queue, CV_GPU_DEVICE, changes->count, 1));
    CV_TRY(CV_GPU_NEW(gpu->queue, CV_GPU_DEVICE, changes->is_listed, rows));
    cv_gpu_fill(gpu->queue, changes->is_listed, 0, rows);
    cv_gpu_fill(gpu->queue, changes->count, 0, sizeof *changes->count);
    return COVEY_OK;
}

static covey_status replace_records(covey_table *table)
{
    cv_gpu_shard *gpu = table->gpu;
    size_t rows = table->shard.rows;
    release_records(gpu);
    covey_status status =
        CV_GPU_NEW(gpu->queue, CV_GPU_DEVICE, gpu->records.values, rows * gpu->records.stride);
    if (status != COVEY_OK)
        return cv_fail(status, "no room for a worker's %zu embedding rows and their optimiser: %s",
                       rows, covey_last_error());
    CV_TRY(upload(table, NULL, rows));
    gpu->is_current = true;
    return COVEY_OK;
}

covey_status cv_gpu_shard_refresh(covey_table *table)
{
    cv_gpu_shard *gpu = table->gpu;
    if (!gpu->is_current)
        CV_TRY(replace_records(table));
    if (table->is_tracked && !gpu->changes.is_listed)
        CV_TRY(make_list(gpu, table->shard.rows));
    return COVEY_OK;
}

/* Where the width allows it, records are aligned to a sector of the GPU's memory (8 floats), or
 * else to its widest access (4 floats). */
static cv_gpu_records lay_out(const covey_table *table)
{
    size_t width = (size_t)table->options.width;
    size_t floats = table->record_floats;
    size_t bound = width % 8 == 0 ? 8 : width % 4 == 0 ? 4 : 1;
    return (cv_gpu_records){.stride = (floats + bound - 1) / bound * bound,
                            .width = width,
                            .snapshot_at = table->options.snapshots ? floats - 1 - width : 0,
                            .stamp_at = floats - 1};
}

static covey_status set_up(covey_table *table, cv_gpu_queue *queue)
{
    cv_gpu_shard *gpu = table->gpu;
    gpu->queue = queue;
    gpu->records = lay_out(table);
    size_t record_bytes = gpu->records.stride * sizeof(float);
    gpu->chunk_rows = CV_MIN(CHUNK_BYTES / record_bytes + 1, (size_t)table->options.rows);
    CV_TRY(cv_gpu_exchanger_open(queue, &gpu->exchanger));
    CV_TRY(cv_gpu_sorter_open(queue, &gpu->sorter));
    CV_TRY(CV_GPU_NEW(queue, CV_GPU_PINNED, gpu->word, 1));
    CV_TRY(CV_GPU_NEW(queue, CV_GPU_PINNED, gpu->chunk_locals, gpu->chunk_rows));
    CV_TRY(CV_GPU_NEW(queue, CV_GPU_PINNED, gpu->chunk, gpu->chunk_rows * gpu->records.stride));
    memset(gpu->chunk, 0, gpu->chunk_rows * record_bytes);
    return cv_gpu_shard_refresh(table);
}

covey_status cv_table_move_to_gpu(covey_table *table, cv_gpu_queue *queue)
{
    if (table->gpu || !table->is_pristine)
        return cv_fail(COVEY_ERR_ARGUMENT, "a table moves to a GPU once, before its first update");
    CV_TRY(CV_NEW(table->gpu, 1));
    covey_status status = set_up(table, queue);
    if (status != COVEY_OK) {
        cv_gpu_shard_destroy(table->gpu);
        table->gpu = NULL;
    }
    return status;
}

static void store_chunk(covey_table *table, size_t count)
{
    const cv_gpu_shard *gpu = table->gpu;
    for (size_t i = 0; i < count; i++) {
        int64_t soon = gpu->chunk_locals[CV_MIN(i + CV_ROWS_AHEAD / 2, count - 1)];
        cv_row_prefetch(cv_record(table, &table->shard, soon), cv_record_bytes(table));
        int64_t local = gpu->chunk_locals[i];
        float *record = cv_record(table, &table->shard, local);
        int64_t slot = cv_embedding_note_change(table, local);
        if (slot != CV_NO_SLOT)
            memcpy(table->undo.data + (size_t)slot * table->record_floats, record,
                   cv_record_bytes(table));
        memcpy(record, gpu->chunk + i * gpu->records.stride, cv_record_bytes(table));
    }
}

covey_status cv_gpu_shard_collect(covey_table *table)
{
    cv_gpu_shard *gpu = table->gpu;
    if (!gpu->is_current || !gpu->changes.is_listed)
        return cv_gpu_flush(gpu->queue);
    cv_gpu_copy(gpu->queue, gpu->word, gpu->changes.count, sizeof *gpu->word);
    CV_TRY(cv_gpu_wait(gpu->queue));
    size_t total = *gpu->word;
    CV_TRY(cv_embedding_reserve_changes(table, total));
    for (size_t first = 0; first < total; first += gpu->chunk_rows) {
        size_t count = CV_MIN(total - first, gpu->chunk_rows);
        const int64_t *locals = gpu->changes.locals + first;
        cv_gpu_copy(gpu->queue, gpu->chunk_locals, locals, count * sizeof *locals);
        cv_gpu_gather(gpu->queue, padded_records(table), cv_ids_of(locals, count), gpu->chunk);
        CV_TRY(cv_gpu_wait(gpu->queue));
        store_chunk(table, count);
    }
    CV_GPU_LAUNCH(gpu->queue, table_unlist, total, .changes = gpu->changes);
    return cv_gpu_flush(gpu->queue);
}

/* If this fails, all records are replaced at their next use, which reports the failure. */
void cv_gpu_shard_restore(covey_table *table)
{
    cv_gpu_shard *gpu = table->gpu;
    if (gpu->is_current && upload(table, table->changed.data, table->changed.count) != COVEY_OK)
        gpu->is_current = false;
}
