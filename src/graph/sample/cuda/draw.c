/* Draws neighbours for nodes whose lists are within the GPU's reach: counts each node's draws, and
 * once there is room, makes them. */
#include "graph/sample/cuda/shares.h"

static size_t tally_length(const cv_gpu_shares *self)
{
    size_t length = 0;
    for (size_t s = 0; s < self->list.count; s++)
        length += self->list.data[s].items + 1;
    return length;
}

covey_status cv_gpu_tallies_lay_out(cv_gpu_shares *self, cv_int64s *room)
{
    CV_TRY(CV_RESERVE_ON_GPU(self, *room, tally_length(self)));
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
        cv_gpu_scan(self->queue, shares[0].tally, tally_length(self));
    for (size_t s = 0; s < self->list.count; s++)
        CV_GPU_LAUNCH_BESIDE(self->queue, report_total, 1, .tally = shares[s].tally,
                             .count = shares[s].items, .total = self->totals.data + s);
    return cv_gpu_wait(self->queue);
}

static covey_status lay_out_by_node(cv_gpu_shares *self, cv_int64s *room)
{
    for (size_t s = 0; s < self->list.count; s++)
        self->list.data[s].items = self->list.data[s].request.count;
    return cv_gpu_tallies_lay_out(self, room);
}

/* A seed edge often ends at a node with very many edges, so each edge gets a thread of its own. */
static covey_status find_visible_edges(cv_gpu_shares *self)
{
    cv_gpu_share *shares = self->list.data;
    CV_TRY(lay_out_by_node(self, &self->candidates));
    for (size_t s = 0; s < self->list.count; s++) {
        shares[s].request.candidates = shares[s].tally;
        CV_GPU_LAUNCH_BESIDE(self->queue, count_candidates, shares[s].items + 1,
                             .request = shares[s].request);
    }
    CV_TRY(cv_gpu_tallies_add_up(self));
    for (size_t s = 0; s < self->list.count; s++)
        shares[s].items = (size_t)self->totals.data[s];
    CV_TRY(cv_gpu_tallies_lay_out(self, &self->visible));
    bool is_weighted = shares[0].request.mode.weighted;
    CV_TRY(CV_RESERVE_ON_GPU(self, self->sums, is_weighted ? tally_length(self) : 0));
    for (size_t s = 0; s < self->list.count; s++) {
        shares[s].request.visible = shares[s].tally;
        if (is_weighted)
            shares[s].request.sums = self->sums.data + (shares[s].tally - shares[0].tally);
        CV_GPU_LAUNCH_BESIDE(self->queue, mark_visible, shares[s].items + 1,
                             .request = shares[s].request, .candidate_count = shares[s].items);
    }
    cv_gpu_scan(self->queue, shares[0].tally, tally_length(self));
    return COVEY_OK;
}

covey_status cv_gpu_lay_out_counts(cv_gpu_shares *self)
{
    CV_TRY(lay_out_by_node(self, &self->counts));
    for (size_t s = 0; s < self->list.count; s++)
        self->list.data[s].request.counts = self->list.data[s].tally;
    return COVEY_OK;
}

covey_status cv_gpu_count_draws(cv_gpu_shares *self)
{
    const cv_gpu_share *shares = self->list.data;
    bool has_hidden = false;
    for (size_t s = 0; s < self->list.count; s++)
        has_hidden |= shares[s].request.hidden_count > 0;
    if (has_hidden)
        CV_TRY(find_visible_edges(self));
    CV_TRY(cv_gpu_lay_out_counts(self));
    for (size_t s = 0; s < self->list.count; s++)
        CV_GPU_LAUNCH_BESIDE(self->queue, count_draws, shares[s].items + 1,
                             .request = shares[s].request);
    return cv_gpu_tallies_add_up(self);
}

covey_status cv_gpu_lay_out_drawn(cv_gpu_shares *self, size_t *total)
{
    *total = 0;
    for (size_t s = 0; s < self->list.count; s++)
        *total += (size_t)self->totals.data[s];
    CV_TRY(CV_RESERVE_ON_GPU(self, self->drawn, *total));
    uint64_t *next = self->drawn.data;
    for (size_t s = 0; s < self->list.count; next += self->totals.data[s++])
        self->list.data[s].request.drawn = next;
    return COVEY_OK;
}

void cv_gpu_draw(cv_gpu_shares *self)
{
    const cv_gpu_share *shares = self->list.data;
    for (size_t s = 0; s < self->list.count; s++)
        CV_GPU_LAUNCH_BESIDE(self->queue, pick_edges, shares[s].request.count + 1,
                             .request = shares[s].request, .into = shares[s].into);
    for (size_t s = 0; s < self->list.count; s++)
        CV_GPU_LAUNCH_BESIDE(self->queue, fetch_edges, (size_t)self->totals.data[s],
                             .request = shares[s].request, .into = shares[s].into);
}
