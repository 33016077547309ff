/* Pulls what the sampled nodes and edges carry from its owners. */
#include "graph/sample/fetch.h"

#include "graph/sample/stages.h"

static covey_status want(covey_neighbor_sampler *sampler, const uint64_t *keys, size_t count,
                         cv_pointers *rows)
{
    rows->count = 0;
    CV_TRY(CV_RESIZE(*rows, count));
    cv_want wanted = {.keys = keys, .count = count, .rows = rows->data};
    return CV_PUSH(sampler->wants, wanted);
}

static covey_status pull_wanted(covey_neighbor_sampler *sampler, cv_router *router,
                                covey_status status, const cv_column *column)
{
    size_t count = sampler->wants.count;
    sampler->wants.count = 0;
    return cv_pull_rows(router, sampler->graph->group, status, column, sampler->wants.data, count);
}

typedef enum node_choice {
    ALL_NODES,
    SEEDS,
    SEEDS_WITHOUT_TIMES
} node_choice;

/* Leaves the rows' addresses in each node set's `pulled`. They last until the next hop or pull. */
static covey_status pull_array(covey_neighbor_sampler *sampler, covey_status status, int type,
                               cv_array *array, node_choice choice)
{
    CV_THEN(status, cv_graph_use(sampler->graph, array));
    for (size_t s = 0; status == COVEY_OK && s < sampler->sample_count; s++) {
        covey_sample *sample = sampler->samples.data[s];
        cv_node_set *nodes = &sample->nodes[type];
        size_t count =
            choice == ALL_NODES ? nodes->list.values.count : (size_t)nodes->hop_counts[0];
        if (choice == SEEDS_WITHOUT_TIMES && sample->timeless_type != type)
            count = 0;
        status = want(sampler, nodes->list.values.data, count, &nodes->pulled);
    }
    cv_column column = cv_graph_column(sampler->graph, array);
    return pull_wanted(sampler, &sampler->router, status, &column);
}

covey_status cv_samples_fetch_times(covey_neighbor_sampler *sampler, covey_status status)
{
    for (int type = 0; type < sampler->graph->info.node_type_count; type++) {
        cv_array *times = &sampler->graph->nodes[type].arrays[CV_NODE_TIMES];
        if (!times->pieces)
            continue;
        CV_TRY(pull_array(sampler, status, type, times, SEEDS_WITHOUT_TIMES));
        for (size_t s = 0; s < sampler->sample_count; s++) {
            covey_sample *sample = sampler->samples.data[s];
            for (size_t i = 0; i < sample->nodes[type].pulled.count; i++)
                sample->times.data[i] = *(const int64_t *)sample->nodes[type].pulled.data[i];
        }
    }
    return COVEY_OK;
}

static covey_status fetch_labels(covey_neighbor_sampler *sampler, covey_status status, int type)
{
    cv_array *labels = &sampler->graph->nodes[type].arrays[CV_NODE_LABELS];
    CV_TRY(pull_array(sampler, status, type, labels, SEEDS));
    for (size_t s = 0; s < sampler->sample_count; s++) {
        cv_node_set *nodes = &sampler->samples.data[s]->nodes[type];
        CV_TRY(CV_RESERVE(nodes->labels, nodes->pulled.count));
        for (size_t i = 0; i < nodes->pulled.count; i++)
            nodes->labels.data[i] = *(const int32_t *)nodes->pulled.data[i];
        nodes->view.labels = nodes->labels.data;
    }
    return COVEY_OK;
}

covey_status cv_samples_copy_rows(covey_neighbor_sampler *sampler, int type, cv_array *array,
                                  bool of_seeds, cv_bytes *rows)
{
    size_t row_bytes = cv_row_bytes(&array->kind);
    CV_TRY(pull_array(sampler, COVEY_OK, type, array, of_seeds ? SEEDS : ALL_NODES));
    rows->count = 0;
    for (size_t s = 0; s < sampler->sample_count; s++) {
        const cv_pointers *from = &sampler->samples.data[s]->nodes[type].pulled;
        CV_TRY(CV_RESERVE(*rows, rows->count + from->count * row_bytes));
        for (size_t i = 0; i < from->count; i++, rows->count += row_bytes)
            memcpy(rows->data + rows->count, from->data[i], row_bytes);
    }
    return COVEY_OK;
}

static covey_status fetch_node_features(covey_neighbor_sampler *sampler, covey_status status,
                                        int type)
{
    cv_column column = {0};
    CV_THEN(status, cv_graph_features(sampler->graph, type, &column));
    for (size_t s = 0; status == COVEY_OK && s < sampler->sample_count; s++) {
        cv_node_set *nodes = &sampler->samples.data[s]->nodes[type];
        status = want(sampler, nodes->list.values.data, nodes->list.values.count, &nodes->rows);
        nodes->view.features = (const float *const *)nodes->rows.data;
    }
    return pull_wanted(sampler, &sampler->feature_routers[type], status, &column);
}

static covey_status fetch_edge_features(covey_neighbor_sampler *sampler, covey_status status,
                                        int type)
{
    covey_graph *graph = sampler->graph;
    uint64_t parts = (uint64_t)graph->info.parts;
    CV_THEN(status, cv_graph_use(graph, graph->edges[type].features));
    for (size_t s = 0; status == COVEY_OK && s < sampler->sample_count; s++) {
        cv_edge_set *edges = &sampler->samples.data[s]->edges[type];
        status = CV_RESERVE(edges->keys, edges->ids.count);
        for (size_t i = 0; status == COVEY_OK && i < edges->ids.count; i++) {
            uint64_t id = (uint64_t)edges->ids.data[i];
            edges->keys.data[i] = id / parts << graph->part_bits | id % parts;
        }
        CV_THEN(status, want(sampler, edges->keys.data, edges->ids.count, &edges->rows));
        edges->view.features = (const float *const *)edges->rows.data;
    }
    cv_column column = cv_graph_column(graph, graph->edges[type].features);
    column.key_mask = UINT64_MAX;
    return pull_wanted(sampler, &sampler->feature_routers[graph->info.node_type_count + type],
                       status, &column);
}

covey_status cv_samples_fetch_rows(covey_neighbor_sampler *sampler, covey_status status)
{
    const covey_graph *graph = sampler->graph;
    const covey_sampling_options *options = &sampler->options;
    bool shared = false;
    for (int type = 0; type < graph->info.node_type_count; type++) {
        bool labels = options->labels && graph->nodes[type].info.classes;
        bool features = options->node_features && graph->nodes[type].info.features;
        if (labels)
            CV_TRY(fetch_labels(sampler, status, type));
        if (features)
            CV_TRY(fetch_node_features(sampler, status, type));
        shared |= labels || features;
    }
    for (int type = 0; options->edge_features && type < graph->info.edge_type_count; type++) {
        if (graph->edges[type].info.features)
            CV_TRY(fetch_edge_features(sampler, status, type));
        shared |= graph->edges[type].info.features > 0;
    }
    return shared ? COVEY_OK : cv_group_share_failure(graph->group, status);
}
