/* Push: the senders gather each owner's rows, which land straight in the owner's result. */
#include "rows/copy.h"
#include "rows/exchanger.h"

typedef struct push {
    const covey_exchanger *exchanger;
    const char *rows;
    size_t row_bytes;
    covey_dtype dtype;
    size_t width; /* 0 keeps duplicates */
    bool stream;
} push;

static void gather(const push *self, int peer, size_t first, size_t count, bool stream, char *to)
{
    const cv_uint32s *places = &self->exchanger->lanes[peer].places;
    size_t row_bytes = self->row_bytes;
    for (size_t i = first; i < first + count; i++, to += row_bytes) {
        uint32_t soon = places->data[CV_MIN(i + CV_ROWS_AHEAD, places->count - 1)];
        cv_row_prefetch(self->rows + soon * row_bytes, row_bytes);
        if (self->width)
            cv_exchanger_sum_chain(self->exchanger, self->rows, places->data[i], self->dtype,
                                   self->width, to);
        else
            cv_row_copy(to, self->rows + places->data[i] * row_bytes, row_bytes, stream);
    }
}

static void pack(void *context, int peer, size_t first, size_t count, char *chunk)
{
    gather(context, peer, first, count, false, chunk);
}

static void keep(void *context, int peer, size_t first, size_t count, char *chunk)
{
    (void)chunk;
    const push *self = context;
    const covey_exchanger *exchanger = self->exchanger;
    size_t row = exchanger->receive_starts[peer] + first;
    gather(self, peer, first, count, self->stream,
           exchanger->received_rows.data + row * self->row_bytes);
    cv_rows_fence();
}

static covey_status deliver(covey_exchanger *exchanger, covey_status status,
                            const covey_row_partition *partition, covey_ids ids, push *self,
                            covey_pushed *pushed)
{
    if (status == COVEY_OK && (self->row_bytes == 0 || (ids.count && !self->rows)))
        status = cv_fail(COVEY_ERR_ARGUMENT, "a push needs its rows, of at least a byte each");
    CV_TRY(cv_exchanger_route(exchanger, status, partition, ids,
                              self->width ? CV_ROUTE_SUM : CV_ROUTE_PUSH,
                              cv_draw(self->row_bytes, (uint64_t)self->dtype)));
    size_t count = exchanger->receive_starts[covey_group_workers(exchanger->group)];
    *pushed = (covey_pushed){count, exchanger->received_ids.data, self->rows};
    if (covey_group_workers(exchanger->group) == 1 && !self->width)
        return COVEY_OK;
    CV_TRY(CV_RESERVE(exchanger->received_rows, count * self->row_bytes));
    pushed->rows = exchanger->received_rows.data;
    self->stream = cv_rows_stream(pushed->rows, count, self->row_bytes);
    cv_shipment shipment = {.row_bytes = self->row_bytes,
                            .send_counts = exchanger->send_counts,
                            .receive_counts = exchanger->receive_counts,
                            .context = self,
                            .pack = pack,
                            .keep = keep,
                            .destination = exchanger->received_rows.data};
    return cv_conveyor_run(&exchanger->conveyor, exchanger->group, &shipment);
}

covey_status cv_push(covey_exchanger *exchanger, covey_status status,
                     const covey_row_partition *partition, covey_ids ids, const void *rows,
                     size_t row_bytes, covey_pushed *pushed)
{
    push self = {.exchanger = exchanger, .rows = rows, .row_bytes = row_bytes};
    covey_pushed result;
    CV_TRY(deliver(exchanger, status, partition, ids, &self, &result));
    *pushed = result;
    return COVEY_OK;
}

covey_status covey_push(covey_exchanger *exchanger, const covey_row_partition *partition,
                        covey_ids ids, const void *rows, size_t row_bytes, covey_pushed *pushed)
{
    return cv_push(exchanger, COVEY_OK, partition, ids, rows, row_bytes, pushed);
}

covey_status covey_push_sum(covey_exchanger *exchanger, const covey_row_partition *partition,
                            covey_ids ids, const void *rows, covey_dtype dtype, size_t width,
                            covey_pushed *pushed)
{
    push self = {exchanger, rows, width * cv_dtype_bytes(dtype), dtype, width};
    covey_status status = cv_dtype_bytes(dtype)
                              ? COVEY_OK
                              : cv_fail(COVEY_ERR_ARGUMENT, "a push names an unknown type");
    covey_pushed sums;
    CV_TRY(deliver(exchanger, status, partition, ids, &self, &sums));
    if (covey_group_workers(exchanger->group) > 1) {
        CV_TRY(cv_exchanger_merge_arrivals(exchanger, sums.ids, sums.count));
        const cv_lane *arrivals = &exchanger->arrivals;
        /* Sum i replaces row i, which belongs to that sum or to an earlier one. */
        for (size_t i = 0; i < arrivals->ids.count; i++)
            cv_exchanger_sum_chain(exchanger, sums.rows, arrivals->places.data[i], dtype, width,
                                   exchanger->received_rows.data + i * self.row_bytes);
        sums.count = arrivals->ids.count;
        sums.ids = arrivals->ids.data;
    }
    *pushed = sums;
    return COVEY_OK;
}
