/* What a trainer may change in an open graph, while its files stay as they are. */
#include "graph/store/open.h"

#include <stdio.h>

static bool lacks_reverse(const covey_graph *graph, int type)
{
    const cv_edges *edges = &graph->edges[type];
    for (int other = 0; other < graph->info.edge_type_count; other++)
        if (graph->edges[other].reverse_of == type)
            return false;
    return edges->reverse_of < 0 && edges->info.source != edges->info.target;
}

covey_status cv_graph_add_reverse_types(covey_graph *graph)
{
    int stored = graph->info.edge_type_count;
    cv_edges *all;
    CV_TRY(CV_ARENA_NEW(&graph->arena, all, 2 * (size_t)stored));
    graph->edges = memcpy(all, graph->edges, (size_t)stored * sizeof *all);
    for (int type = 0; type < stored; type++) {
        const cv_edges *forward = &all[type];
        size_t bytes = strlen(forward->info.name) + sizeof "rev_";
        char *name;
        if (!lacks_reverse(graph, type))
            continue;
        if (graph->info.edge_type_count == COVEY_MAX_TYPES)
            return cv_fail(COVEY_ERR_INPUT, "%s: with their reverses there are over %d edge types",
                           graph->folder, COVEY_MAX_TYPES);
        CV_TRY(CV_ARENA_NEW(&graph->arena, name, bytes));
        snprintf(name, bytes, "rev_%s", forward->info.name);
        all[graph->info.edge_type_count++] = cv_edges_reversed(graph, type, name);
    }
    return COVEY_OK;
}

covey_status cv_graph_imitate(covey_graph *graph, const covey_graph *like)
{
    for (int type = 0; type < graph->info.node_type_count; type++) {
        const cv_scaling *scalings = like->nodes[type].arrays[CV_NODE_FEATURES].scalings;
        for (int i = 0; scalings && i < graph->nodes[type].info.features; i++)
            CV_TRY(cv_graph_scale_features(graph, type, (size_t)i, scalings[i]));
    }
    bool lacks_types = graph->info.edge_type_count < like->info.edge_type_count;
    return lacks_types ? cv_graph_add_reverse_types(graph) : COVEY_OK;
}

covey_status cv_own_rows_make(covey_graph *graph, int type, size_t row_bytes, cv_own_rows *self)
{
    cv_array *ids = &graph->nodes[type].arrays[CV_NODE_IDS];
    CV_TRY(cv_graph_use(graph, ids));
    cv_arena_free(&self->arena);
    self->array = (cv_array){.kind = {.item_bytes = (int)row_bytes},
                             .pieces = ids->pieces,
                             .sizes = ids->sizes,
                             .generation = ids->generation};
    CV_TRY(CV_ARENA_NEW(&self->arena, self->array.bases, (size_t)ids->pieces));
    if (!(self->values =
              cv_arena_allocate(&self->arena, cv_graph_own_count(graph, type), row_bytes)))
        return COVEY_ERR_MEMORY;
    cv_graph_own_column(graph, type, self->values, row_bytes, self->array.bases);
    return COVEY_OK;
}
