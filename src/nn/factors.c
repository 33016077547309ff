#include "nn/factors.h"

size_t cv_factor_count(const cv_shape *shape, int type)
{
    size_t count = 0;
    for (int edges = 0; edges < shape->edge_types; edges++)
        count += shape->ends[edges][CV_TARGET] == type;
    return CV_MAX(count, 1);
}

/* The in-edges of one type of node, by their type. */
typedef struct incoming {
    cv_lists *lists[COVEY_MAX_TYPES];
    size_t count;
} incoming;

static void find_row(const cv_layer_kind *kind, const incoming *from, int part, size_t row,
                     uint32_t id, cv_factors *factors)
{
    size_t degrees[COVEY_MAX_TYPES];
    size_t total = 0;
    size_t loops = 0;
    for (size_t i = 0; i < from->count; i++) {
        const cv_lists *lists = from->lists[i];
        const uint64_t *offsets = (const uint64_t *)lists->arrays[CV_OFFSETS].bases[part] + row;
        const uint64_t *neighbors = (const uint64_t *)lists->arrays[CV_NEIGHBORS].bases[part];
        degrees[i] = offsets[1] - offsets[0];
        total += degrees[i];
        for (uint64_t e = offsets[0]; lists->node_type == lists->neighbor_type && e < offsets[1];
             e++)
            loops += cv_handle_id(neighbors[e]) == id;
    }
    cv_factors all = factors[0] = kind->factors(total, loops);
    for (size_t i = 0; i < from->count; i++) {
        factors[i] = all;
        factors[i].mean *= total ? (float)((double)degrees[i] / (double)total) : 1;
    }
}

covey_status cv_own_factors_find(covey_graph *graph, const cv_shape *shape, int type,
                                 cv_own_rows *self)
{
    cv_array *ids = &graph->nodes[type].arrays[CV_NODE_IDS];
    incoming from = {.count = 0};
    if (!shape->kind->factors)
        return COVEY_OK;
    for (int edges = 0; edges < shape->edge_types; edges++) {
        if (shape->ends[edges][CV_TARGET] != type)
            continue;
        cv_lists *lists = from.lists[from.count++] = graph->edges[edges].lists[0];
        CV_TRY(cv_graph_use(graph, &lists->arrays[CV_OFFSETS]));
        CV_TRY(cv_graph_use(graph, &lists->arrays[CV_NEIGHBORS]));
    }
    size_t each = cv_factor_count(shape, type);
    CV_TRY(cv_own_rows_make(graph, type, each * sizeof(cv_factors), self));
    cv_factors *next = self->values;
    for (int part = 0; part < ids->pieces; part++) {
        const uint32_t *own = (const uint32_t *)ids->bases[part];
        for (size_t row = 0; own && row < ids->sizes[part]; row++, next += each)
            find_row(shape->kind, &from, part, row, own[row], next);
    }
    return COVEY_OK;
}
