/* Pulls what the sampled nodes and edges carry from its owners. The pulls are listed first, and
 * then made in one exchange. */
#include "graph/sample/fetch.h"

#include "graph/sample/stages.h"

void cv_fetches_free(cv_fetches *fetches)
{
    for (size_t i = 0; i < fetches->routers.count; i++)
        cv_router_free(&fetches->routers.data[i]);
    free(fetches->routers.data);
    free(fetches->pulls.data);
    free(fetches->wants.data);
    free(fetches->copies.data);
    free(fetches->copied.data);
}

static covey_status add_pull(cv_fetches *self, cv_column column)
{
    return CV_PUSH(self->pulls, (cv_pull){.column = column});
}

/* These two add to the latest pull. */
static covey_status want_at(cv_fetches *self, const uint64_t *keys, size_t count, const void **rows)
{
    cv_want wanted = {.keys = keys, .count = count, .rows = rows};
    self->pulls.data[self->pulls.count - 1].want_count++;
    return CV_PUSH(self->wants, wanted);
}

static covey_status want(cv_fetches *self, const uint64_t *keys, size_t count, cv_pointers *rows)
{
    rows->count = 0;
    CV_TRY(CV_RESIZE(*rows, count));
    return want_at(self, keys, count, rows->data);
}

/* The rows' addresses last until the next call of these routers, of which each pull needs one. */
static covey_status pull_listed(covey_neighbor_sampler *sampler, covey_status status,
                                cv_router *routers)
{
    cv_fetches *self = &sampler->fetches;
    size_t count = self->pulls.count;
    CV_THEN(status, CV_RESERVE(self->wants, 0));
    for (size_t i = 0, at = 0; status == COVEY_OK && i < count; i++) {
        self->pulls.data[i].wants = self->wants.data + at;
        at += self->pulls.data[i].want_count;
    }
    self->pulls.count = self->wants.count = 0;
    if (count == 0)
        return cv_group_share_failure(sampler->graph->group, status);
    return cv_pull_together(routers, sampler->graph->group, status, self->pulls.data, count);
}

static covey_status add_array(covey_neighbor_sampler *sampler, cv_array *array)
{
    CV_TRY(cv_graph_use(sampler->graph, array));
    return add_pull(&sampler->fetches, cv_graph_column(sampler->graph, array));
}

/* The rows' addresses go to each node set's `pulled`. */
static covey_status list_for_seeds(covey_neighbor_sampler *sampler, int type, cv_array *array,
                                   bool only_timeless)
{
    CV_TRY(add_array(sampler, array));
    for (size_t s = 0; s < sampler->sample_count; s++) {
        covey_sample *sample = sampler->samples.data[s];
        cv_node_set *nodes = &sample->nodes[type];
        bool is_wanted = !only_timeless || sample->timeless_type == type;
        CV_TRY(want(&sampler->fetches, nodes->list.values.data,
                    is_wanted ? (size_t)nodes->hop_counts[0] : 0, &nodes->pulled));
    }
    return COVEY_OK;
}

covey_status cv_samples_fetch_times(covey_neighbor_sampler *sampler, covey_status status)
{
    for (int type = 0; type < sampler->graph->info.node_type_count; type++) {
        cv_array *times = &sampler->graph->nodes[type].arrays[CV_NODE_TIMES];
        if (!times->pieces)
            continue;
        CV_THEN(status, list_for_seeds(sampler, type, times, true));
        CV_TRY(pull_listed(sampler, status, &sampler->router));
        for (size_t s = 0; s < sampler->sample_count; s++) {
            covey_sample *sample = sampler->samples.data[s];
            for (size_t i = 0; i < sample->nodes[type].pulled.count; i++)
                sample->times.data[i] = *(const int64_t *)sample->nodes[type].pulled.data[i];
        }
    }
    return COVEY_OK;
}

static bool takes_labels(const covey_neighbor_sampler *sampler, int type)
{
    return sampler->options.labels && sampler->graph->nodes[type].info.classes;
}

static covey_status keep_labels(cv_node_set *nodes)
{
    CV_TRY(CV_RESERVE(nodes->labels, nodes->pulled.count));
    for (size_t i = 0; i < nodes->pulled.count; i++)
        nodes->labels.data[i] = *(const int32_t *)nodes->pulled.data[i];
    nodes->view.labels = nodes->labels.data;
    return COVEY_OK;
}

static size_t rows_in_sample(const covey_sample *sample, const cv_node_copy *copy)
{
    const cv_node_set *nodes = &sample->nodes[copy->type];
    return copy->of_seeds ? (size_t)nodes->hop_counts[0] : nodes->list.values.count;
}

static size_t rows_in_all(const covey_neighbor_sampler *sampler, const cv_node_copy *copy)
{
    size_t count = 0;
    for (size_t s = 0; s < sampler->sample_count; s++)
        count += rows_in_sample(sampler->samples.data[s], copy);
    return count;
}

static covey_status list_copies(covey_neighbor_sampler *sampler, const cv_node_copy *copies,
                                size_t count)
{
    cv_fetches *self = &sampler->fetches;
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += rows_in_all(sampler, &copies[i]);
    CV_TRY(CV_RESERVE(self->copied, total));
    const void **addresses = self->copied.data;
    for (size_t i = 0; i < count; i++) {
        CV_TRY(add_array(sampler, copies[i].array));
        for (size_t s = 0; s < sampler->sample_count; s++) {
            const covey_sample *sample = sampler->samples.data[s];
            size_t rows = rows_in_sample(sample, &copies[i]);
            CV_TRY(want_at(self, sample->nodes[copies[i].type].list.values.data, rows, addresses));
            addresses += rows;
        }
    }
    return COVEY_OK;
}

static covey_status make_copies(const covey_neighbor_sampler *sampler, const cv_node_copy *copies,
                                size_t count)
{
    const void **from = sampler->fetches.copied.data;
    for (size_t i = 0; i < count; i++) {
        cv_bytes *rows = copies[i].rows;
        size_t row_bytes = cv_row_bytes(&copies[i].array->kind);
        size_t bytes = rows_in_all(sampler, &copies[i]) * row_bytes;
        rows->count = 0;
        CV_TRY(CV_RESIZE(*rows, bytes));
        for (size_t at = 0; at < bytes; at += row_bytes)
            memcpy(rows->data + at, *from++, row_bytes);
    }
    return COVEY_OK;
}

covey_status cv_samples_copy_rows(covey_neighbor_sampler *sampler, int type, cv_array *array,
                                  bool of_seeds, cv_bytes *rows)
{
    cv_node_copy copy = {.type = type, .array = array, .of_seeds = of_seeds, .rows = rows};
    CV_TRY(pull_listed(sampler, list_copies(sampler, &copy, 1), &sampler->router));
    return make_copies(sampler, &copy, 1);
}

covey_status cv_sampler_copy_also(covey_neighbor_sampler *sampler, const cv_node_copy *copies,
                                  size_t count)
{
    sampler->fetches.copies.count = 0;
    for (size_t i = 0; i < count; i++)
        CV_TRY(CV_PUSH(sampler->fetches.copies, copies[i]));
    return COVEY_OK;
}

static covey_status list_node_features(covey_neighbor_sampler *sampler, int type)
{
    cv_column column;
    CV_TRY(cv_graph_features(sampler->graph, type, &column));
    CV_TRY(add_pull(&sampler->fetches, column));
    for (size_t s = 0; s < sampler->sample_count; s++) {
        cv_node_set *nodes = &sampler->samples.data[s]->nodes[type];
        const cv_uint64s *keys = &nodes->list.values;
        CV_TRY(want(&sampler->fetches, keys->data, keys->count, &nodes->rows));
        nodes->view.features = (const float *const *)nodes->rows.data;
    }
    return COVEY_OK;
}

static covey_status list_edge_features(covey_neighbor_sampler *sampler, int type)
{
    covey_graph *graph = sampler->graph;
    uint64_t parts = (uint64_t)graph->info.parts;
    CV_TRY(cv_graph_use(graph, graph->edges[type].features));
    cv_column column = cv_graph_column(graph, graph->edges[type].features);
    column.key_mask = UINT64_MAX;
    CV_TRY(add_pull(&sampler->fetches, column));
    for (size_t s = 0; s < sampler->sample_count; s++) {
        cv_edge_set *edges = &sampler->samples.data[s]->edges[type];
        CV_TRY(CV_RESERVE(edges->keys, edges->ids.count));
        for (size_t i = 0; i < edges->ids.count; i++) {
            uint64_t id = (uint64_t)edges->ids.data[i];
            edges->keys.data[i] = id / parts << graph->part_bits | id % parts;
        }
        CV_TRY(want(&sampler->fetches, edges->keys.data, edges->ids.count, &edges->rows));
        edges->view.features = (const float *const *)edges->rows.data;
    }
    return COVEY_OK;
}

static covey_status list_all(covey_neighbor_sampler *sampler)
{
    covey_graph *graph = sampler->graph;
    cv_fetches *self = &sampler->fetches;
    for (int type = 0; type < graph->info.node_type_count; type++) {
        cv_nodes *nodes = &graph->nodes[type];
        if (takes_labels(sampler, type))
            CV_TRY(list_for_seeds(sampler, type, &nodes->arrays[CV_NODE_LABELS], false));
        if (sampler->options.node_features && nodes->info.features)
            CV_TRY(list_node_features(sampler, type));
    }
    for (int type = 0; type < graph->info.edge_type_count; type++)
        if (sampler->options.edge_features && graph->edges[type].info.features)
            CV_TRY(list_edge_features(sampler, type));
    CV_TRY(list_copies(sampler, self->copies.data, self->copies.count));
    while (self->routers.count < self->pulls.count)
        CV_TRY(CV_PUSH(self->routers, (cv_router){0}));
    return COVEY_OK;
}

covey_status cv_samples_fetch_rows(covey_neighbor_sampler *sampler, covey_status status)
{
    cv_fetches *self = &sampler->fetches;
    CV_THEN(status, list_all(sampler));
    CV_TRY(pull_listed(sampler, status, self->routers.data));
    for (int type = 0; type < sampler->graph->info.node_type_count; type++)
        for (size_t s = 0; takes_labels(sampler, type) && s < sampler->sample_count; s++)
            CV_TRY(keep_labels(&sampler->samples.data[s]->nodes[type]));
    return make_copies(sampler, self->copies.data, self->copies.count);
}
