/* Pull: the owners gather the rows that were asked for, and the askers put each in all its places.
 */
#include "rows/copy.h"
#include "rows/exchanger.h"

typedef struct pull {
    const covey_exchanger *exchanger;
    const cv_shard *shard;
    char *rows;
    bool stream;
} pull;

/* Returns row locals[index], and prefetches a later one. */
static const void *read_row(const cv_shard *shard, const int64_t *locals, size_t index, size_t end)
{
    size_t soon = (size_t)locals[CV_MIN(index + CV_ROWS_AHEAD, end - 1)];
    cv_row_prefetch(shard->base + soon * shard->stride, shard->row_bytes);
    const char *row = shard->base + (size_t)locals[index] * shard->stride;
    return shard->redirect ? shard->redirect(shard->context, row) : row;
}

static void pack(void *context, int peer, size_t first, size_t count, char *chunk)
{
    const pull *self = context;
    const covey_exchanger *exchanger = self->exchanger;
    const int64_t *locals = exchanger->received_ids.data + exchanger->receive_starts[peer];
    size_t row_bytes = self->shard->row_bytes;
    for (size_t i = 0; i < count; i++)
        memcpy(chunk + i * row_bytes,
               read_row(self->shard, locals, first + i, exchanger->receive_counts[peer]),
               row_bytes);
}

static void keep(void *context, int peer, size_t first, size_t count, char *chunk)
{
    (void)chunk;
    const pull *self = context;
    const cv_lane *lane = &self->exchanger->lanes[peer];
    size_t row_bytes = self->shard->row_bytes;
    for (size_t i = first; i < first + count; i++)
        cv_row_copy(self->rows + lane->places.data[i] * row_bytes,
                    read_row(self->shard, lane->ids.data, i, lane->ids.count), row_bytes,
                    self->stream);
    cv_rows_fence();
}

static void unpack(void *context, int peer, size_t first, size_t count, char *chunk)
{
    const pull *self = context;
    const uint32_t *places = self->exchanger->lanes[peer].places.data + first;
    const uint32_t *next = self->exchanger->next.data;
    size_t row_bytes = self->shard->row_bytes;
    for (size_t i = 0; i < count; i++)
        for (uint32_t place = places[i]; place != CV_CHAIN_END; place = next[place])
            cv_row_copy(self->rows + place * row_bytes, chunk + i * row_bytes, row_bytes,
                        self->stream);
    cv_rows_fence();
}

covey_status cv_pull_from(covey_exchanger *exchanger, covey_status status,
                          const covey_row_partition *partition, const cv_shard *shard,
                          covey_ids ids, void *rows)
{
    bool owns_rows = covey_row_partition_size(partition, covey_group_rank(exchanger->group)) > 0;
    if (status == COVEY_OK &&
        (shard->row_bytes == 0 || (owns_rows && !shard->base) || (ids.count && !rows)))
        status =
            cv_fail(COVEY_ERR_ARGUMENT,
                    "a pull needs the shard, room for the result, and rows of at least a byte");
    CV_TRY(cv_exchanger_route(exchanger, status, partition, ids, CV_ROUTE_PULL, shard->row_bytes));
    pull self = {exchanger, shard, rows, cv_rows_stream(rows, ids.count, shard->row_bytes)};
    /* The rows go back the way that the ids came. */
    cv_shipment shipment = {.row_bytes = shard->row_bytes,
                            .send_counts = exchanger->receive_counts,
                            .receive_counts = exchanger->send_counts,
                            .context = &self,
                            .pack = pack,
                            .keep = keep,
                            .unpack = unpack};
    return cv_conveyor_run(&exchanger->conveyor, exchanger->group, &shipment);
}

covey_status covey_pull(covey_exchanger *exchanger, const covey_row_partition *partition,
                        const void *shard, size_t row_bytes, covey_ids ids, void *rows)
{
    return cv_pull_from(exchanger, COVEY_OK, partition, &(cv_shard){shard, row_bytes, row_bytes},
                        ids, rows);
}
