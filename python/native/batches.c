/* Lays a sample out as the dense arrays of a batch. */
#include "glue.h"

#include "graph/graph.h"
#include "rows/rows.h"

void covey_py_edge_ends(const covey_sampled_edges *edges, int64_t *neighbors, int64_t *expanded)
{
    for (size_t i = 0; i < edges->count; i++)
        neighbors[i] = edges->neighbors[i];
    for (size_t node = 0; node < edges->expanded; node++)
        for (int64_t i = edges->offsets[node], end = edges->offsets[node + 1]; i < end; i++)
            expanded[i] = (int64_t)node;
}

covey_status covey_py_node_values(covey_graph *graph, covey_neighbor_sampler *sampler, int type,
                                  bool times, int64_t *values)
{
    cv_array *array = &graph->nodes[type].arrays[times ? CV_NODE_TIMES : CV_NODE_LABELS];
    cv_bytes rows = {0};
    covey_status status = cv_samples_copy_rows(sampler, type, array, false, &rows);
    for (size_t i = 0; status == COVEY_OK && i < rows.count / cv_row_bytes(&array->kind); i++)
        values[i] = times ? ((const int64_t *)rows.data)[i] : ((const int32_t *)rows.data)[i];
    free(rows.data);
    return status;
}

covey_status covey_py_sample(covey_neighbor_sampler *sampler, uint64_t seed,
                             const covey_seeds *seeds, const covey_seeds *roots,
                             const covey_sample **sample)
{
    cv_sampler_prepare(sampler, seed, roots);
    return covey_neighbor_sample(sampler, seeds, 1, sample);
}

covey_status covey_py_count_existing(covey_graph *graph, int type, size_t count, int64_t *values)
{
    cv_nodes *nodes = &graph->nodes[type];
    CV_TRY(cv_graph_use(graph, &nodes->arrays[CV_SORTED_TIMES]));
    const int64_t *times = (const int64_t *)nodes->arrays[CV_SORTED_TIMES].bases[0];
    for (size_t i = 0; i < count; i++)
        values[i] = (int64_t)cv_count_until(times, (size_t)nodes->info.count, values[i]);
    return COVEY_OK;
}

covey_status covey_py_nodes_by_time(covey_graph *graph, int type, size_t count, int64_t *values)
{
    cv_array *array = &graph->nodes[type].arrays[CV_NODES_BY_TIME];
    CV_TRY(cv_graph_use(graph, array));
    return cv_graph_look_up(graph, array, count, values);
}
