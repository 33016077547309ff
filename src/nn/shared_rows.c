#include "nn/shared_rows.h"

#define PREFETCH_NODES 12
/* A distinct row's entry while it is known to be shared, and has no place yet. */
#define UNPLACED (CV_UNSHARED - 1)

static uint64_t key_of(int64_t id, int hop)
{
    return (uint64_t)id * COVEY_MAX_HOPS + (uint64_t)hop;
}

/* Gives each node past the seeds the number of its distinct row. Seeds are left out, since a slice
 * may hide edges between them. */
static void number_rows(cv_shared_rows *self, const cv_shape *shape, const cv_pass_nodes *nodes,
                        uint32_t *numbers)
{
    size_t at = (size_t)nodes->counts[0];
    for (int hop = 1; hop < shape->depth; hop++) {
        for (size_t end = at + (size_t)nodes->counts[hop]; at < end; at++) {
            if (at + PREFETCH_NODES < end)
                cv_idmap_prefetch(&self->numbers, key_of(nodes->ids[at + PREFETCH_NODES], hop));
            uint32_t fresh = (uint32_t)self->by_number.count;
            numbers[at] = cv_idmap_insert(&self->numbers, key_of(nodes->ids[at], hop), fresh);
            self->by_number.data[numbers[at]] = numbers[at] == fresh ? CV_UNSHARED : UNPLACED;
            self->by_number.count += numbers[at] == fresh;
        }
    }
}

static covey_status place_rows(cv_shared_rows *self, size_t pass, size_t rows, uint32_t *places)
{
    size_t seeds = (size_t)self->passes[pass].nodes->counts[0];
    for (size_t i = 0; i < seeds; i++)
        places[i] = CV_UNSHARED;
    for (size_t i = seeds; i < rows; i++) {
        uint32_t *place = &self->by_number.data[places[i]];
        if (*place == UNPLACED) {
            *place = (uint32_t)self->first_nodes.count;
            CV_TRY(CV_PUSH(self->first_passes, (uint32_t)pass));
            CV_TRY(CV_PUSH(self->first_nodes, (uint32_t)i));
        }
        places[i] = *place;
    }
    return COVEY_OK;
}

covey_status cv_shared_rows_find(cv_shared_rows *self, const cv_shape *shape, cv_pass *passes,
                                 size_t count)
{
    size_t total = 0;
    for (size_t p = 0; p < count; p++)
        total += cv_pass_rows(&passes[p], shape, 0, 0);
    if (total >= UNPLACED)
        return cv_fail(COVEY_ERR_RANGE, "a worker's slices have %zu nodes; use a smaller --batch",
                       total);
    self->passes = passes;
    self->first_passes.count = self->first_nodes.count = self->by_number.count = 0;
    cv_idmap_clear(&self->numbers);
    CV_TRY(cv_idmap_reserve(&self->numbers, total));
    CV_TRY(CV_RESERVE(self->by_number, total));
    CV_TRY(CV_RESERVE(self->places, total + 1));
    for (size_t p = 0, at = 0; p < count; at += cv_pass_rows(&passes[p++], shape, 0, 0)) {
        passes[p].shared = self;
        passes[p].shared_places = self->places.data + at;
        number_rows(self, shape, passes[p].nodes, self->places.data + at);
    }
    for (size_t p = 0, at = 0; p < count; at += cv_pass_rows(&passes[p++], shape, 0, 0))
        CV_TRY(place_rows(self, p, cv_pass_rows(&passes[p], shape, 0, 0), self->places.data + at));
    size_t rows = cv_shared_tiles(self) * CV_SHARED_TILE;
    CV_TRY(CV_RESERVE(self->products, rows * shape->layers[0].out));
    return CV_RESERVE(self->inputs,
                      rows * cv_float_stride(shape->layers[0].matrix_rows) * sizeof(float));
}

void cv_shared_rows_free(cv_shared_rows *self)
{
    free(self->first_passes.data);
    free(self->first_nodes.data);
    free(self->inputs.data);
    free(self->products.data);
    free(self->places.data);
    free(self->numbers.slots);
    free(self->by_number.data);
}
