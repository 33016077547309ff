/* The ids are sorted by owner, the counts travel through the group's own backend, and the ids and
 * the rows between the GPUs. */
#include "rows/cuda/exchanger.h"

#include "base/base.h"
#include "group/group.h"

/* These set a call's signature apart from those of the calls on main memory. */
typedef enum direction {
    PULL = 16,
    PUSH
} direction;

covey_status cv_gpu_exchanger_open(cv_gpu_queue *queue, cv_gpu_exchanger *exchanger)
{
    *exchanger = (cv_gpu_exchanger){0};
    return cv_gpu_router_open(queue, &exchanger->router);
}

void cv_gpu_exchanger_close(cv_gpu_exchanger *self)
{
    void *blocks[] = {self->counts.data,      self->marks.data,  self->slots.data,
                      self->sent_ids.data,    self->outbox.data, self->inbox.data,
                      self->received_ids.data};
    for (size_t i = 0; i < CV_COUNT(blocks); i++)
        cv_gpu_release(self->router.queue, blocks[i]);
    free(self->tallies.data);
    cv_gpu_router_close(&self->router);
}

static covey_status check_owners(const covey_group *group, const covey_row_partition *partition)
{
    if (partition->owners == covey_group_workers(group))
        return COVEY_OK;
    return cv_fail(COVEY_ERR_ARGUMENT, "the partition has %d owners, and the group %d workers",
                   partition->owners, covey_group_workers(group));
}

/* Leaves each local id once in `sent_ids`, and in `slots` which of them each place wants. */
static covey_status merge_repeats(cv_gpu_exchanger *self)
{
    cv_gpu_queue *queue = self->router.queue;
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
    cv_gpu_queue *queue = self->router.queue;
    size_t owners = (size_t)partition->owners;
    CV_TRY(CV_RESERVE(self->tallies, 2 * owners));
    self->send_counts = self->tallies.data;
    self->receive_counts = self->tallies.data + owners;
    CV_TRY(cv_gpu_check_ids(&self->router, ids, partition->rows));
    CV_TRY(CV_GPU_RESERVE(queue, CV_GPU_PINNED, self->counts, owners));
    CV_TRY(CV_GPU_RESERVE(queue, CV_GPU_DEVICE, self->sent_ids, ids.count));
    CV_TRY(cv_gpu_sort_ids(&self->router, partition, ids, way == PULL, &self->sorted));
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
        status = check_owners(group, partition);
        CV_THEN(status, sort_by_owner(self, partition, ids, way));
        if (status != COVEY_OK)
            cv_set_error("worker %d: %s", covey_group_rank(group), covey_last_error());
    }
    uint64_t signature = cv_draw(cv_draw(partition->signature, row_bytes), (uint64_t)way);
    CV_TRY(cv_group_swap_counts(group, status, signature, self->send_counts, self->receive_counts));
    self->received = sum_before(self->receive_counts, covey_group_workers(group));
    return COVEY_OK;
}

/* Items that lie end to end, worker after worker. */
typedef struct shares {
    const void *items;
    const size_t *counts;
    size_t item_bytes;
} shares;

static char *share_of(shares all, int worker)
{
    return (char *)all.items + sum_before(all.counts, worker) * all.item_bytes;
}

/* Adds the other workers' shares to the group's batch. */
static void post(covey_group *group, shares out, shares in)
{
    size_t sent = 0;
    size_t received = 0;
    for (int peer = 0; peer < covey_group_workers(group); peer++) {
        size_t send_bytes = out.counts[peer] * out.item_bytes;
        size_t receive_bytes = in.counts[peer] * in.item_bytes;
        if (peer != covey_group_rank(group) && send_bytes)
            cv_group_send(group, peer, (const char *)out.items + sent, send_bytes);
        if (peer != covey_group_rank(group) && receive_bytes)
            cv_group_receive(group, peer, (char *)in.items + received, receive_bytes);
        sent += send_bytes;
        received += receive_bytes;
    }
}

static void post_ids(cv_gpu_exchanger *self, covey_group *group, int64_t *received_ids)
{
    shares out = {
        .items = self->sent_ids.data, .counts = self->send_counts, .item_bytes = sizeof(int64_t)};
    shares in = {
        .items = received_ids, .counts = self->receive_counts, .item_bytes = sizeof(int64_t)};
    size_t kept = out.counts[covey_group_rank(group)] * sizeof(int64_t);
    if (kept)
        cv_gpu_copy(self->router.queue, share_of(in, covey_group_rank(group)),
                    share_of(out, covey_group_rank(group)), kept);
    post(group, out, in);
}

/* Gathers the rows that `picks` names, and posts them. The worker's own go straight to their share
 * of `in`. */
static void post_rows(cv_gpu_exchanger *self, covey_group *group, cv_gpu_rows rows, covey_ids picks,
                      shares out, shares in)
{
    size_t own_start = sum_before(out.counts, covey_group_rank(group));
    size_t ends[] = {own_start, own_start + out.counts[covey_group_rank(group)], picks.count};
    for (size_t run = 0, first = 0; run < CV_COUNT(ends); first = ends[run++]) {
        if (ends[run] == first)
            continue;
        covey_ids some = {.dtype = picks.dtype,
                          .count = ends[run] - first,
                          .values =
                              (const char *)picks.values + first * cv_dtype_bytes(picks.dtype)};
        char *to = run == 1 ? share_of(in, covey_group_rank(group))
                            : (char *)out.items + first * out.item_bytes;
        cv_gpu_gather(self->router.queue, rows, some, to);
    }
    post(group, out, in);
}

/* The gather runs while the ids are checked, and the call does not wait for it. */
static covey_status pull_alone(cv_gpu_exchanger *self, const covey_row_partition *partition,
                               cv_gpu_rows shard, covey_ids ids, void *rows)
{
    CV_TRY(cv_gpu_start_check(&self->router, ids, partition->rows));
    cv_gpu_gather(self->router.queue, shard, ids, rows);
    return cv_gpu_finish_check(&self->router, ids, partition->rows);
}

static covey_status reserve_for_pull(cv_gpu_exchanger *self, size_t asked, size_t row_bytes)
{
    cv_gpu_queue *queue = self->router.queue;
    CV_TRY(CV_GPU_RESERVE(queue, CV_GPU_DEVICE, self->received_ids, self->received));
    CV_TRY(CV_GPU_RESERVE(queue, CV_GPU_DEVICE, self->outbox, self->received * row_bytes));
    return CV_GPU_RESERVE(queue, CV_GPU_DEVICE, self->inbox, asked * row_bytes);
}

covey_status cv_gpu_pull(cv_gpu_exchanger *self, covey_group *group, covey_status status,
                         const covey_row_partition *partition, cv_gpu_rows shard, covey_ids ids,
                         void *rows)
{
    cv_gpu_queue *queue = self->router.queue;
    size_t row_bytes = shard.row_bytes;
    if (status == COVEY_OK &&
        (row_bytes == 0 || (shard.count && !shard.base) || (ids.count && !rows)))
        status =
            cv_fail(COVEY_ERR_ARGUMENT,
                    "a pull needs the shard, room for the result, and rows of at least a byte");
    if (covey_group_workers(group) == 1) {
        CV_THEN(status, check_owners(group, partition));
        return status == COVEY_OK ? pull_alone(self, partition, shard, ids, rows) : status;
    }
    CV_TRY(route(self, group, status, partition, ids, PULL, row_bytes));
    size_t asked = sum_before(self->send_counts, covey_group_workers(group));
    CV_TRY(cv_group_connect_gpus(group, reserve_for_pull(self, asked, row_bytes), queue));
    post_ids(self, group, self->received_ids.data);
    CV_TRY(cv_group_transfer_on_gpu(group, queue));

    /* The rows go back the way that the ids came. */
    shares out = {
        .items = self->outbox.data, .counts = self->receive_counts, .item_bytes = row_bytes};
    shares in = {.items = self->inbox.data, .counts = self->send_counts, .item_bytes = row_bytes};
    post_rows(self, group, shard, cv_ids_of(self->received_ids.data, self->received), out, in);
    CV_TRY(cv_group_transfer_on_gpu(group, queue));
    cv_gpu_gather(queue, cv_gpu_packed_rows(in.items, asked, row_bytes),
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
        CV_TRY(check_owners(group, partition));
        CV_TRY(cv_gpu_check_ids(&self->router, ids, partition->rows));
        self->received = ids.count;
    }
    *count = self->received;
    return COVEY_OK;
}

covey_status cv_gpu_push_deliver(cv_gpu_exchanger *self, covey_group *group, covey_status status,
                                 covey_ids ids, const void *rows, size_t row_bytes,
                                 int64_t *received_ids, void *received_rows)
{
    cv_gpu_queue *queue = self->router.queue;
    if (status == COVEY_OK && (row_bytes == 0 || (ids.count && !rows)))
        status = cv_fail(COVEY_ERR_ARGUMENT, "a push needs its rows, of at least a byte each");
    if (covey_group_workers(group) == 1) {
        CV_TRY(status);
        CV_GPU_LAUNCH(queue, ids_pick, ids.count, .ids = ids, .picked = received_ids);
        cv_gpu_copy(queue, received_rows, rows, ids.count * row_bytes);
        return cv_gpu_flush(queue);
    }
    CV_THEN(status, CV_GPU_RESERVE(queue, CV_GPU_DEVICE, self->outbox, ids.count * row_bytes));
    CV_TRY(cv_group_connect_gpus(group, status, queue));
    shares out = {.items = self->outbox.data, .counts = self->send_counts, .item_bytes = row_bytes};
    shares in = {.items = received_rows, .counts = self->receive_counts, .item_bytes = row_bytes};
    post_ids(self, group, received_ids);
    post_rows(self, group, cv_gpu_packed_rows(rows, ids.count, row_bytes),
              cv_narrow_ids(self->sorted.order, ids.count), out, in);
    return cv_group_transfer_on_gpu(group, queue);
}
