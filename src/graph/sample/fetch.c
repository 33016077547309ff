/* Pulls what the sampled nodes and edges carry from its owners. */
#include "graph/sample/sampler.h"

/* Labels and times are copied out at once, so they share the last workspace. */
static cv_pull *passing_pull(covey_neighbor_sampler *sampler)
{
    const covey_graph_info *info = &sampler->graph->info;
    return &sampler->pulls[info->node_type_count + info->edge_type_count];
}

static covey_status want(covey_neighbor_sampler *sampler, const uint64_t *keys, size_t count,
                         cv_pointers *rows)
{
    rows->count = 0;
    CV_TRY(CV_RESIZE(*rows, count));
    cv_want wanted = {keys, count, rows->data};
    return CV_PUSH(sampler->wants, wanted);
}

static covey_status pull_wanted(covey_neighbor_sampler *sampler, cv_pull *pull, covey_status status,
                                const cv_column *column)
{
    size_t count = sampler->wants.count;
    sampler->wants.count = 0;
    return cv_pull_rows(pull, sampler->graph->group, status, column, sampler->wants.data, count);
}

/* Leaves the addresses in each node set's `rows`. */
static covey_status pull_for_seeds(covey_neighbor_sampler *sampler, covey_status status, int type,
                                   cv_node_array which)
{
    cv_array *array = &sampler->graph->nodes[type].arrays[which];
    CV_THEN(status, cv_graph_use(sampler->graph, array));
    for (size_t s = 0; status == COVEY_OK && s < sampler->sample_count; s++) {
        covey_sample *sample = sampler->samples.data[s];
        cv_node_set *nodes = &sample->nodes[type];
        bool needed = which == CV_NODE_LABELS || sample->timeless_type == type;
        status = want(sampler, nodes->list.values.data, needed ? (size_t)nodes->hop_counts[0] : 0,
                      &nodes->rows);
    }
    cv_column column = cv_graph_column(sampler->graph, array);
    return pull_wanted(sampler, passing_pull(sampler), status, &column);
}

covey_status cv_samples_fetch_times(covey_neighbor_sampler *sampler, covey_status status)
{
    for (int type = 0; type < sampler->graph->info.node_type_count; type++) {
        if (!sampler->graph->nodes[type].info.has_times)
            continue;
        CV_TRY(pull_for_seeds(sampler, status, type, CV_NODE_TIMES));
        for (size_t s = 0; s < sampler->sample_count; s++) {
            covey_sample *sample = sampler->samples.data[s];
            for (size_t i = 0; i < sample->nodes[type].rows.count; i++)
                sample->times.data[i] = *(const int64_t *)sample->nodes[type].rows.data[i];
        }
    }
    return COVEY_OK;
}

static covey_status fetch_labels(covey_neighbor_sampler *sampler, covey_status status, int type)
{
    for (size_t s = 0; status == COVEY_OK && s < sampler->sample_count; s++) {
        cv_node_set *nodes = &sampler->samples.data[s]->nodes[type];
        status = CV_RESERVE(nodes->labels, (size_t)nodes->hop_counts[0]);
    }
    CV_TRY(pull_for_seeds(sampler, status, type, CV_NODE_LABELS));
    for (size_t s = 0; s < sampler->sample_count; s++) {
        cv_node_set *nodes = &sampler->samples.data[s]->nodes[type];
        for (size_t i = 0; i < nodes->rows.count; i++)
            nodes->labels.data[i] = *(const int32_t *)nodes->rows.data[i];
        nodes->view.labels = nodes->labels.data;
    }
    return COVEY_OK;
}

covey_status cv_sample_fetch_values(covey_neighbor_sampler *sampler, int type, cv_node_array which,
                                    int64_t *values)
{
    cv_array *array = &sampler->graph->nodes[type].arrays[which];
    cv_node_set *nodes = &sampler->samples.data[0]->nodes[type];
    covey_status status = cv_graph_use(sampler->graph, array);
    CV_THEN(status, want(sampler, nodes->list.values.data, nodes->list.values.count, &nodes->rows));
    cv_column column = cv_graph_column(sampler->graph, array);
    CV_TRY(pull_wanted(sampler, passing_pull(sampler), status, &column));
    for (size_t i = 0; i < nodes->rows.count; i++)
        values[i] = which == CV_NODE_LABELS ? *(const int32_t *)nodes->rows.data[i]
                                            : *(const int64_t *)nodes->rows.data[i];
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
    return pull_wanted(sampler, &sampler->pulls[type], status, &column);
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
    return pull_wanted(sampler, &sampler->pulls[graph->info.node_type_count + type], status,
                       &column);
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

covey_status cv_samples_copy_rows(covey_neighbor_sampler *sampler, int type, cv_array *array,
                                  bool of_seeds, cv_bytes *rows)
{
    covey_status status = cv_graph_use(sampler->graph, array);
    size_t total = 0;
    for (size_t s = 0; status == COVEY_OK && s < sampler->sample_count; s++) {
        cv_node_set *nodes = &sampler->samples.data[s]->nodes[type];
        size_t count = of_seeds ? (size_t)nodes->hop_counts[0] : nodes->list.values.count;
        status = want(sampler, nodes->list.values.data, count, &nodes->copied);
        total += count;
    }
    cv_column column = cv_graph_column(sampler->graph, array);
    CV_THEN(status, CV_RESERVE(*rows, total * column.row_bytes));
    CV_TRY(pull_wanted(sampler, passing_pull(sampler), status, &column));
    char *to = rows->data;
    for (size_t s = 0; s < sampler->sample_count; s++) {
        const cv_pointers *from = &sampler->samples.data[s]->nodes[type].copied;
        for (size_t i = 0; i < from->count; i++, to += column.row_bytes)
            memcpy(to, from->data[i], column.row_bytes);
    }
    return COVEY_OK;
}
