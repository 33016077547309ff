#include "nn/factors.h"

covey_status cv_own_factors_find(covey_graph *graph, const cv_layer_kind *kind,
                                 cv_own_factors *self)
{
    cv_array *ids = &graph->nodes[0].arrays[CV_NODE_IDS];
    cv_array *lists = graph->edges[0].lists[0]->arrays;
    if (!kind->factors)
        return COVEY_OK;
    CV_TRY(cv_graph_use(graph, ids));
    CV_TRY(cv_graph_use(graph, &lists[CV_OFFSETS]));
    CV_TRY(cv_graph_use(graph, &lists[CV_NEIGHBORS]));
    size_t count = 0;
    for (int part = 0; part < ids->pieces; part++)
        count += ids->bases[part] ? ids->sizes[part] : 0;
    cv_arena_free(&self->arena);
    self->array = (cv_array){.kind = {.item_bytes = sizeof(cv_factors)},
                             .pieces = ids->pieces,
                             .sizes = ids->sizes,
                             .generation = ids->generation};
    CV_TRY(CV_ARENA_NEW(&self->arena, self->array.bases, (size_t)ids->pieces));
    CV_TRY(CV_ARENA_NEW(&self->arena, self->rows, count));
    cv_factors *next = self->rows;
    for (int part = 0; part < ids->pieces; part++) {
        const uint32_t *own = (const uint32_t *)ids->bases[part];
        const uint64_t *offsets = (const uint64_t *)lists[CV_OFFSETS].bases[part];
        const uint64_t *neighbors = (const uint64_t *)lists[CV_NEIGHBORS].bases[part];
        self->array.bases[part] = own ? (const char *)next : NULL;
        for (size_t row = 0; own && row < ids->sizes[part]; row++) {
            size_t loops = 0;
            for (uint64_t e = offsets[row]; e < offsets[row + 1]; e++)
                loops += cv_handle_id(neighbors[e]) == own[row];
            *next++ = kind->factors(offsets[row + 1] - offsets[row], loops);
        }
    }
    return COVEY_OK;
}
