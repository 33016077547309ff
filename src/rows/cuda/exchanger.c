/* The ids are sorted by owner, the counts travel through the group's own backend, and the ids and
 * the rows between the GPUs. */
#include "rows/cuda/exchanger.h"

#define WIDEST_UNIT 16

/* These differ from cv_routing's values, so that a call on a GPU never matches one in main memory.
 */
typedef enum direction {
    PULL = 16,
    PUSH
} direction;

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

covey_status cv_gpu_exchanger_open(cv_gpu_queue *queue, cv_gpu_exchanger *exchanger)
{
    *exchanger = (cv_gpu_exchanger){0};
    return cv_gpu_sorter_open(queue, &exchanger->sorter);
}

void cv_gpu_exchanger_close(cv_gpu_exchanger *self)
{
    void *blocks[] = {self->counts.data,      self->marks.data,     self->slots.data,
                      self->sent_ids.data,    self->sent_rows.data, self->received_rows.data,
                      self->received_ids.data};
    for (size_t i = 0; i < CV_COUNT(blocks); i++)
        cv_gpu_release(self->sorter.queue, blocks[i]);
    free(self->host_counts.data);
    cv_gpu_sorter_close(&self->sorter);
}

/* Leaves each local id once in `sent_ids`, and in `slots` which of them each place wants. */
static covey_status merge_repeats(cv_gpu_exchanger *self)
{
    cv_gpu_queue *queue = self->sorter.queue;
    size_t count = self->sorted.count;
    CV_TRY(CV_GPU_RESERVE(queue, CV_GPU_DEVICE, self->marks, count + 1));
    CV_TRY(CV_GPU_RESERVE(queue, CV_GPU_DEVICE, self->slots, count));
    CV_GPU_LAUNCH(queue, ids_mark_firsts, count + 1, .sorted = self->sorted,
                  .marks = self->marks.data);
    cv_gpu_scan(queue, self->marks.data, count + 1);
    CV_GPU_LAUNCH(queue, ids_merge, count, .sorted = self->sorted, .before = self->marks.data,
                  .locals = self->sent_ids.data, .slots = self->slots.data);
    return COVEY_OK;
}

/* Fills `sent_ids`, owner after owner, and `send_counts`. */
static covey_status sort_by_owner(cv_gpu_exchanger *self, const covey_row_partition *partition,
                                  covey_ids ids, direction way)
{
    cv_gpu_queue *queue = self->sorter.queue;
    size_t owners = (size_t)partition->owners;
    CV_TRY(CV_RESERVE(self->host_counts, 2 * owners));
    self->send_counts = self->host_counts.data;
    self->receive_counts = self->host_counts.data + owners;
    CV_TRY(cv_gpu_check_ids(&self->sorter, ids, partition->rows));
    CV_TRY(CV_GPU_RESERVE(queue, CV_GPU_PINNED, self->counts, owners));
    CV_TRY(CV_GPU_RESERVE(queue, CV_GPU_DEVICE, self->sent_ids, ids.count));
    CV_TRY(cv_gpu_sort_ids(&self->sorter, partition, ids, way == PULL, &self->sorted));
    if (way == PULL)
        CV_TRY(merge_repeats(self));
    else
        CV_GPU_LAUNCH(queue, ids_pick, ids.count, .ids = ids, .order = self->sorted.order,
                      .picked = self->sent_ids.data);
    CV_GPU_LAUNCH(queue, ids_count, owners, .sorted = self->sorted,
                  .before = way == PULL ? self->marks.data : NULL, .counts = self->counts.data);
    CV_TRY(cv_gpu_wait(queue));
    for (size_t owner = 0; owner < owners; owner++)
        self->send_counts[owner] = (size_t)self->counts.data[owner];
    return COVEY_OK;
}

/* Of the counts of the workers before `end`. */
static size_t sum_before(const size_t *counts, int end)
{
    size_t sum = 0;
    for (int worker = 0; worker < end; worker++)
        sum += counts[worker];
    return sum;
}

static covey_status route(cv_gpu_exchanger *self, covey_group *group, covey_status status,
                          const covey_row_partition *partition, covey_ids ids, direction way,
                          size_t row_bytes)
{
    if (status == COVEY_OK) {
        status = cv_check_owners(partition, covey_group_workers(group));
        CV_THEN(status, sort_by_owner(self, partition, ids, way));
        if (status != COVEY_OK)
            cv_set_error("worker %d: %s", covey_group_rank(group), covey_last_error());
    }
    uint64_t signature = cv_draw(cv_draw(partition->signature, row_bytes), (uint64_t)way);
    CV_TRY(cv_group_swap_counts(group, status, signature, self->send_counts, self->receive_counts));
    self->received = sum_before(self->receive_counts, partition->owners);
    return COVEY_OK;
}

static void post_ids(cv_gpu_exchanger *self, covey_group *group, int64_t *received_ids)
{
    cv_own_share own = cv_group_post_shares(group, sizeof(int64_t), self->sent_ids.data,
                                            self->send_counts, received_ids, self->receive_counts);
    cv_gpu_copy(self->sorter.queue, own.to, own.from, own.bytes);
}

/* Gathers the rows that `picks` names, and posts them. The worker's own go straight to their share
 * of `in`. */
static void post_rows(cv_gpu_exchanger *self, covey_group *group, cv_gpu_rows rows, covey_ids picks,
                      const size_t *send_counts, void *in, const size_t *receive_counts)
{
    int rank = covey_group_rank(group);
    cv_own_share own = cv_group_post_shares(group, rows.row_bytes, self->sent_rows.data,
                                            send_counts, in, receive_counts);
    size_t own_start = sum_before(send_counts, rank);
    size_t ends[] = {own_start, own_start + send_counts[rank], picks.count};
    for (size_t run = 0, first = 0; run < CV_COUNT(ends); first = ends[run++]) {
        if (ends[run] == first)
            continue;
        covey_ids some = picks;
        some.count = ends[run] - first;
        some.values = (const char *)picks.values + first * cv_dtype_bytes(picks.dtype);
        cv_gpu_gather(self->sorter.queue, rows, some,
                      run == 1 ? own.to : self->sent_rows.data + first * rows.row_bytes);
    }
}

/* The gather runs while the ids are checked, and the call does not wait for it. */
static covey_status pull_alone(cv_gpu_exchanger *self, const covey_row_partition *partition,
                               cv_gpu_rows shard, covey_ids ids, void *rows)
{
    CV_TRY(cv_gpu_start_check(&self->sorter, ids, partition->rows));
    cv_gpu_gather(self->sorter.queue, shard, ids, rows);
    return cv_gpu_finish_check(&self->sorter, ids, partition->rows);
}

static covey_status reserve_for_pull(cv_gpu_exchanger *self, size_t asked, size_t row_bytes)
{
    cv_gpu_queue *queue = self->sorter.queue;
    CV_TRY(CV_GPU_RESERVE(queue, CV_GPU_DEVICE, self->received_ids, self->received));
    CV_TRY(CV_GPU_RESERVE(queue, CV_GPU_DEVICE, self->sent_rows, self->received * row_bytes));
    return CV_GPU_RESERVE(queue, CV_GPU_DEVICE, self->received_rows, asked * row_bytes);
}

covey_status cv_gpu_pull(cv_gpu_exchanger *self, covey_group *group, covey_status status,
                         const covey_row_partition *partition, cv_gpu_rows shard, covey_ids ids,
                         void *rows)
{
    cv_gpu_queue *queue = self->sorter.queue;
    size_t row_bytes = shard.row_bytes;
    int workers = covey_group_workers(group);
    CV_THEN(status, cv_check_pull(row_bytes, !shard.count || shard.base, ids, rows));
    if (workers == 1) {
        CV_THEN(status, cv_check_owners(partition, workers));
        return status == COVEY_OK ? pull_alone(self, partition, shard, ids, rows) : status;
    }
    CV_TRY(route(self, group, status, partition, ids, PULL, row_bytes));
    size_t asked = sum_before(self->send_counts, workers);
    CV_TRY(cv_group_connect_gpus(group, reserve_for_pull(self, asked, row_bytes), queue));
    post_ids(self, group, self->received_ids.data);
    CV_TRY(cv_group_transfer_on_gpu(group, queue));

    /* The rows go back the way that the ids came. */
    post_rows(self, group, shard, cv_ids_of(self->received_ids.data, self->received),
              self->receive_counts, self->received_rows.data, self->send_counts);
    CV_TRY(cv_group_transfer_on_gpu(group, queue));
    cv_gpu_gather(queue, cv_gpu_packed_rows(self->received_rows.data, asked, row_bytes),
                  cv_narrow_ids(self->slots.data, ids.count), rows);
    return cv_gpu_flush(queue);
}

covey_status cv_gpu_push_count(cv_gpu_exchanger *self, covey_group *group, covey_status status,
                               const covey_row_partition *partition, covey_ids ids,
                               size_t row_bytes, size_t *count)
{
    if (covey_group_workers(group) > 1) {
        CV_TRY(route(self, group, status, partition, ids, PUSH, row_bytes));
    } else {
        CV_TRY(status);
        CV_TRY(cv_check_owners(partition, covey_group_workers(group)));
        CV_TRY(cv_gpu_check_ids(&self->sorter, ids, partition->rows));
        self->received = ids.count;
    }
    *count = self->received;
    return COVEY_OK;
}

covey_status cv_gpu_push_deliver(cv_gpu_exchanger *self, covey_group *group, covey_status status,
                                 covey_ids ids, const void *rows, size_t row_bytes,
                                 int64_t *received_ids, void *received_rows)
{
    cv_gpu_queue *queue = self->sorter.queue;
    CV_THEN(status, cv_check_push(row_bytes, ids, rows));
    if (covey_group_workers(group) == 1) {
        CV_TRY(status);
        CV_GPU_LAUNCH(queue, ids_pick, ids.count, .ids = ids, .picked = received_ids);
        cv_gpu_copy(queue, received_rows, rows, ids.count * row_bytes);
        return cv_gpu_flush(queue);
    }
    CV_THEN(status, CV_GPU_RESERVE(queue, CV_GPU_DEVICE, self->sent_rows, ids.count * row_bytes));
    CV_TRY(cv_group_connect_gpus(group, status, queue));
    post_ids(self, group, received_ids);
    post_rows(self, group, cv_gpu_packed_rows(rows, ids.count, row_bytes),
              cv_narrow_ids(self->sorted.order, ids.count), self->send_counts, received_rows,
              self->receive_counts);
    return cv_group_transfer_on_gpu(group, queue);
}
