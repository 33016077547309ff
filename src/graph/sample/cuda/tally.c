/* Counts on the GPU whose totals the host needs, to make room for the next stage. */
#include "graph/sample/cuda/shares.h"

static size_t entry_count(const cv_gpu_shares *self)
{
    size_t entries = 0;
    for (size_t s = 0; s < self->list.count; s++)
        entries += self->list.data[s].items + 1;
    return entries;
}

covey_status cv_gpu_tallies_lay_out(cv_gpu_shares *self, cv_int64s *room)
{
    CV_TRY(CV_SAMPLER_RESERVE(self, *room, entry_count(self)));
    int64_t *next = room->data;
    for (size_t s = 0; s < self->list.count; next += self->list.data[s++].items + 1)
        self->list.data[s].tally = next;
    return COVEY_OK;
}

covey_status cv_gpu_tallies_add_up(cv_gpu_shares *self)
{
    const cv_gpu_share *shares = self->list.data;
    CV_TRY(CV_GPU_RESERVE(self->queue, CV_GPU_PINNED, self->totals, self->list.count));
    if (self->list.count)
        cv_gpu_scan(self->queue, shares[0].tally, entry_count(self));
    for (size_t s = 0; s < self->list.count; s++)
        CV_GPU_LAUNCH_BESIDE(self->queue, report_total, 1, .tally = shares[s].tally,
                             .count = shares[s].items, .total = self->totals.data + s);
    return cv_gpu_wait(self->queue);
}
