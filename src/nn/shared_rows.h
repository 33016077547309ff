/* The rows of the first layer that several of a worker's slices have in common.
 *
 * If draws do not depend on the slice, a node that two slices reach in the same hop has the same
 * neighbours in both, and so the same input and the same product. Those are computed once. Each
 * slice still finds its own gradient from them, since sums follow the order of the slices. */
#ifndef CV_NN_SHARED_ROWS_H
#define CV_NN_SHARED_ROWS_H

#include "nn/backend.h"

#define CV_UNSHARED UINT32_MAX
/* How many of the rows a thread computes at a time. */
#define CV_SHARED_TILE 192

/* It starts zeroed. */
typedef struct cv_shared_rows {
    const cv_pass *passes;
    /* By shared row: the first pass that has it, and its node there. */
    cv_uint32s first_passes;
    cv_uint32s first_nodes;
    cv_bytes inputs; /* in the backend's form */
    cv_floats products;

    cv_uint32s places; /* of all passes, end to end */
    cv_idmap numbers;  /* of the distinct rows */
    cv_uint32s by_number;
} cv_shared_rows;

/* Finds them in the passes of a fused network with a hidden layer, and points each pass to them.
 * The backend's `share` must then compute every tile, before the passes run. */
covey_status cv_shared_rows_find(cv_shared_rows *self, const cv_shape *shape, cv_pass *passes,
                                 size_t count);
void cv_shared_rows_free(cv_shared_rows *self);

static inline size_t cv_shared_tiles(const cv_shared_rows *self)
{
    return (self->first_nodes.count + CV_SHARED_TILE - 1) / CV_SHARED_TILE;
}

#endif
