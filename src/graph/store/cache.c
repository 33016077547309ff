/* Chooses which remote feature rows a worker keeps. A node turns up in samples about as often as it
 * has edges, so the choice is fixed: the nodes with the most. */
#include "graph/store/open.h"

/* What a cached row costs in the map, at worst. */
#define ROW_OVERHEAD (4 * sizeof(cv_idmap_slot))

void covey_graph_set_cache(covey_graph *graph, size_t bytes)
{
    graph->cache_bytes = bytes;
    graph->cache_generation = 0;
}

static double feature_bytes(const cv_nodes *nodes)
{
    return (double)nodes->info.count * nodes->info.features * sizeof(float);
}

static size_t cached_row_bytes(const cv_nodes *nodes)
{
    return nodes->sparse.bases ? nodes->sparse.cached_row_bytes
                               : cv_row_bytes(&nodes->arrays[CV_NODE_FEATURES].kind);
}

static covey_status lay_out_cache(covey_graph *graph, cv_nodes *nodes, size_t budget)
{
    cv_array *hot = &nodes->arrays[CV_HOT_NODES];
    cv_array *places = &nodes->arrays[CV_PLACES];
    size_t row_bytes = cached_row_bytes(nodes);
    size_t room = hot->pieces ? CV_MIN(budget / (row_bytes + ROW_OVERHEAD), hot->sizes[0]) : 0;
    cv_row_cache_free(&nodes->cache);
    if (room == 0 || covey_group_workers(graph->group) == 1)
        return COVEY_OK;
    CV_TRY(cv_graph_use(graph, hot));
    CV_TRY(cv_graph_use(graph, places));
    CV_TRY(cv_row_cache_reset(&nodes->cache, room, row_bytes));
    int rank = covey_group_rank(graph->group);
    int64_t *found;
    CV_TRY(CV_NEW(found, hot->sizes[0]));
    for (size_t i = 0; i < hot->sizes[0]; i++)
        found[i] = ((const uint32_t *)hot->bases[0])[i];
    covey_status status = cv_graph_look_up(graph, places, hot->sizes[0], found);
    for (size_t i = 0; status == COVEY_OK && i < hot->sizes[0] && nodes->cache.count < room; i++)
        if (graph->owners[cv_place_part((uint64_t)found[i], graph->part_bits)] != rank)
            cv_row_cache_admit(&nodes->cache, (uint64_t)found[i]);
    free(found);
    return status;
}

/* The types share the budget in proportion to the size of their features. */
static covey_status lay_out_caches(covey_graph *graph)
{
    double total = 0;
    for (int type = 0; type < graph->info.node_type_count; type++)
        total += feature_bytes(&graph->nodes[type]);
    for (int type = 0; total > 0 && type < graph->info.node_type_count; type++) {
        double share = (double)graph->cache_bytes * feature_bytes(&graph->nodes[type]) / total;
        CV_TRY(lay_out_cache(graph, &graph->nodes[type], (size_t)CV_MIN(share, 0x1p62)));
    }
    graph->cache_generation = cv_group_generation(graph->group);
    return COVEY_OK;
}

covey_status cv_graph_features(covey_graph *graph, int type, cv_column *column)
{
    cv_nodes *nodes = &graph->nodes[type];
    *column = cv_graph_column(graph, &nodes->arrays[CV_NODE_FEATURES]);
    CV_TRY(cv_graph_use(graph, &nodes->arrays[CV_NODE_FEATURES]));
    if (graph->cache_generation != cv_group_generation(graph->group))
        CV_TRY(lay_out_caches(graph));
    if (nodes->sparse.bases) {
        column->bases = nodes->sparse.bases;
        column->starts = nodes->sparse.starts;
        column->row_bytes = cached_row_bytes(nodes);
    }
    column->sends_bf16 = graph->sends_bf16 && !nodes->sparse.bases;
    column->cache = nodes->cache.count ? &nodes->cache : NULL;
    return COVEY_OK;
}
