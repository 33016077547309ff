/* Push: the senders gather each owner's rows, which land straight in the owner's result. */
#include "rows/copy.h"
#include "rows/exchanger.h"

typedef struct push {
    covey_exchanger *exchanger;
    const char *rows;
    size_t row_bytes;
    covey_dtype dtype;
    size_t width; /* of the rows to be summed, or 0 to keep repeats */
    bool bypasses_cache;
} push;

void cv_sum_repeats(const cv_router *router, const void *rows, uint32_t place, covey_dtype dtype,
                    size_t width, void *sum)
{
    size_t row_bytes = width * cv_dtype_bytes(dtype);
    memmove(sum, (const char *)rows + place * row_bytes, row_bytes);
    while ((place = router->next.data[place]) != CV_NO_PLACE)
        cv_combine(COVEY_SUM, dtype, sum, (const char *)rows + place * row_bytes, width);
}

static void gather(const push *self, int peer, size_t first, size_t count, bool bypasses_cache,
                   char *to)
{
    const cv_router *router = &self->exchanger->router;
    const cv_uint32s *places = &router->requests[peer].places;
    size_t row_bytes = self->row_bytes;
    for (size_t i = first; i < first + count; i++, to += row_bytes) {
        uint32_t soon = places->data[CV_MIN(i + CV_ROWS_AHEAD, places->count - 1)];
        cv_row_prefetch(self->rows + soon * row_bytes, row_bytes);
        if (self->width)
            cv_sum_repeats(router, self->rows, places->data[i], self->dtype, self->width, to);
        else
            cv_row_copy(to, self->rows + places->data[i] * row_bytes, row_bytes, bypasses_cache);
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
    size_t row = self->exchanger->router.receive_starts[peer] + first;
    gather(self, peer, first, count, self->bypasses_cache,
           self->exchanger->received_rows.data + row * self->row_bytes);
    cv_rows_fence();
}

static covey_status deliver(push self, covey_status status, const covey_row_partition *partition,
                            covey_ids ids, covey_pushed *pushed)
{
    covey_exchanger *exchanger = self.exchanger;
    cv_router *router = &exchanger->router;
    CV_THEN(status, cv_check_push(self.row_bytes, ids, self.rows));
    CV_TRY(cv_exchanger_route(exchanger, status, partition, ids,
                              self.width ? CV_ROUTE_SUM : CV_ROUTE_PUSH,
                              cv_draw(self.row_bytes, (uint64_t)self.dtype)));
    size_t count = router->receive_starts[router->workers];
    const void *arrived = self.rows;
    if (router->workers > 1 || self.width) {
        CV_TRY(CV_RESERVE(exchanger->received_rows, count * self.row_bytes));
        arrived = exchanger->received_rows.data;
        self.bypasses_cache = cv_rows_bypass_cache(arrived, count, self.row_bytes);
        cv_row_stream stream = {.row_bytes = self.row_bytes,
                                .send_counts = router->send_counts,
                                .receive_counts = router->receive_counts,
                                .context = &self,
                                .pack = pack,
                                .keep = keep,
                                .destination = exchanger->received_rows.data};
        CV_TRY(cv_router_stream(router, &stream));
    }
    *pushed = (covey_pushed){.count = count, .ids = router->received.data, .rows = arrived};
    return COVEY_OK;
}

covey_status cv_push(covey_exchanger *exchanger, covey_status status,
                     const covey_row_partition *partition, covey_ids ids, const void *rows,
                     size_t row_bytes, covey_pushed *pushed)
{
    push self = {.exchanger = exchanger, .rows = rows, .row_bytes = row_bytes};
    return deliver(self, status, partition, ids, pushed);
}

covey_status covey_push(covey_exchanger *exchanger, const covey_row_partition *partition,
                        covey_ids ids, const void *rows, size_t row_bytes, covey_pushed *pushed)
{
    return cv_push(exchanger, COVEY_OK, partition, ids, rows, row_bytes, pushed);
}

covey_status cv_merge_arrivals(covey_exchanger *exchanger)
{
    cv_router *router = &exchanger->router;
    cv_id_list *arrivals = &exchanger->arrivals;
    size_t count = router->receive_starts[router->workers];
    if (count > COVEY_MAX_IDS)
        return cv_fail(COVEY_ERR_RANGE, "worker %d was sent %zu ids, and can take %u", router->rank,
                       count, COVEY_MAX_IDS);
    CV_TRY(CV_RESIZE(arrivals->ids, count));
    CV_TRY(CV_RESIZE(arrivals->places, count));
    for (size_t i = 0; i < count; i++) {
        arrivals->ids.data[i] = router->received.data[i];
        arrivals->places.data[i] = (uint32_t)i;
    }
    return cv_router_merge_repeats(router, arrivals, count);
}

covey_status covey_push_sum(covey_exchanger *exchanger, const covey_row_partition *partition,
                            covey_ids ids, const void *rows, covey_dtype dtype, size_t width,
                            covey_pushed *pushed)
{
    push self = {.exchanger = exchanger,
                 .rows = rows,
                 .row_bytes = width * cv_dtype_bytes(dtype),
                 .dtype = dtype,
                 .width = width};
    covey_status status = cv_dtype_bytes(dtype)
                              ? COVEY_OK
                              : cv_fail(COVEY_ERR_ARGUMENT, "a push names an unknown type");
    covey_pushed sums;
    CV_TRY(deliver(self, status, partition, ids, &sums));
    if (exchanger->router.workers > 1) {
        CV_TRY(cv_merge_arrivals(exchanger));
        const cv_id_list *arrivals = &exchanger->arrivals;
        /* Sum i can replace row i, since that row belongs to this sum or to an earlier one. */
        for (size_t i = 0; i < arrivals->ids.count; i++)
            cv_sum_repeats(&exchanger->router, sums.rows, arrivals->places.data[i], dtype, width,
                           exchanger->received_rows.data + i * self.row_bytes);
        sums.count = arrivals->ids.count;
        sums.ids = arrivals->ids.data;
    }
    *pushed = sums;
    return COVEY_OK;
}
