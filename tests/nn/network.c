#include "nn/network.h"

#include <covey/graph_arrays.h>

#define EDGES 1800

static double any_bound(size_t in, size_t out, bool of_bias)
{
    return 1 / sqrt((double)in);
}

static cv_factors any_factors(size_t degree, size_t loops)
{
    float d = (float)degree;
    return (cv_factors){.own = 2 / (d + 1), .mean = 0.5f + (float)loops, .sent = 1 + d / 8};
}

const cv_layer_kind *kind_number(size_t number)
{
    static const cv_layer_kind others[] = {
        {.matrices = 1, .initial_bound = any_bound},
        {.matrices = 2, .initial_bound = any_bound, .factors = any_factors}};
    for (const cv_layer_kind *const *kind = cv_layer_kinds; *kind; kind++)
        if (number-- == 0)
            return *kind;
    return number < CV_COUNT(others) ? &others[number] : NULL;
}

float *floats_of(network *self, size_t count)
{
    float *values = cv_arena_allocate(&self->arena, count, sizeof *values);
    if (!values)
        abort();
    return values;
}

static void make_graph(network *self, variant chosen, int parts)
{
    static int32_t labels[NODES];
    static int64_t ends[2][EDGES];
    size_t width = chosen.features;
    float *features = floats_of(self, NODES * width);
    uint64_t random = 3;
    /* Some sparse rows are empty, and some nearly full. */
    for (size_t i = 0; i < NODES * width; i++)
        if (!chosen.is_sparse || next_below(&random, 100) < (i / width % 50 ? i / width % 9 : 90))
            features[i] = next_float(&random);
    for (size_t i = 0; i < EDGES; i++) {
        labels[i % NODES] = (int32_t)next_below(&random, CLASSES);
        ends[0][i] = (int64_t)next_below(&random, NODES);
        ends[1][i] = i % 20 ? (int64_t)next_below(&random, NODES) : ends[0][i];
    }
    covey_node_arrays nodes = {sizeof nodes, "node", NODES, (int)width, width ? features : NULL,
                               CLASSES,      labels};
    covey_edge_arrays edges = {sizeof edges, "edge", 0, 0, EDGES, ends[0], ends[1]};
    const char *folder = scratch_path("graph");
    assert_ok(covey_graph_write(folder, &nodes, 1, &edges, 1, parts, 0));
    assert_ok(covey_graph_open(self->group, folder, &self->graph));
}

void network_open(network *self, const cv_layer_kind *kind, variant chosen, int parts)
{
    *self = (network){.group = lone_group(2),
                      .task = cv_tasks[chosen.links],
                      .shape = {.kind = kind,
                                .depth = chosen.depth,
                                .features = chosen.features,
                                .embedding = chosen.embedding}};
    make_graph(self, chosen, parts);
    assert_ok(
        cv_shape_lay_out(&self->shape, chosen.hidden, chosen.links ? chosen.hidden : CLASSES));
    float *parameters = floats_of(self, self->shape.parameters);
    uint64_t random = 5;
    cv_shape_initialise(&self->shape, 2, parameters);
    /* A kind may start its biases at zero, which would hide their faults. */
    for (const cv_layer *layer = self->shape.layers; layer < self->shape.layers + chosen.depth;
         layer++)
        for (size_t i = 0; i < layer->out; i++)
            parameters[layer->bias + i] = next_float(&random) / 4;
    self->embeddings = floats_of(self, NODES * chosen.embedding);
    for (size_t i = 0; i < NODES * chosen.embedding; i++)
        self->embeddings[i] = next_float(&random);
    self->given = (cv_network){.shape = &self->shape,
                               .parameters = parameters,
                               .is_bf16 = chosen.is_bf16,
                               .dropout = chosen.dropout};
}

static covey_status pull(void *context, covey_ids ids, float *rows)
{
    const network *self = context;
    size_t width = self->shape.embedding;
    for (size_t i = 0; i < ids.count; i++)
        memcpy(rows + i * width, self->embeddings + cv_id_at(ids, i) * width, width * sizeof *rows);
    return COVEY_OK;
}

static cv_pass pass_of(network *self, const covey_sample *sample)
{
    const covey_sampled_nodes *nodes = covey_sample_nodes(sample, 0);
    const covey_sampled_edges *edges = covey_sample_edges(sample, 0);
    const covey_sampled_pairs *pairs = covey_sample_pairs(sample);
    float *embeddings = floats_of(self, nodes->count * self->shape.embedding);
    pull(self, cv_ids_of(nodes->ids, nodes->count), embeddings);
    return (cv_pass){.node_counts = nodes->hop_counts,
                     .edge_counts = edges->hop_counts,
                     .offsets = edges->offsets,
                     .neighbors = edges->neighbors,
                     .feature_rows = nodes->features,
                     .embeddings = embeddings,
                     .labels = nodes->labels,
                     .pairs = pairs->count,
                     .sources = pairs->sources,
                     .targets = pairs->targets,
                     .loss_scale = 0.25};
}

void network_sample(network *self, int fanout)
{
    bool links = self->task->learns_edges;
    /* The first is over a tile. */
    size_t counts[SLICES] = {fanout < 0 ? NODES : links ? 60 : 210, 1, 23};
    static int64_t ids[NODES + 2];
    covey_seeds seeds[SLICES];
    for (int64_t i = 0; i < NODES + 2; i++)
        ids[i] = i % NODES;
    for (size_t s = 0; s < SLICES; s++)
        seeds[s] = (covey_seeds){
            .slice = s, .count = counts[s], .ids = ids + s, .targets = links ? ids + s + 2 : NULL};
    covey_sampling_options options = COVEY_SAMPLING_OPTIONS_INIT;
    options.hops = self->shape.depth;
    options.fanouts = (int[]){fanout, fanout, fanout, fanout};
    options.negatives = links ? 2 : 0;
    options.node_features = options.labels = true;
    covey_neighbor_sampler_destroy(self->sampler);
    assert_ok(covey_neighbor_sampler_create(self->graph, &options, &self->sampler));
    assert_ok(covey_neighbor_sample(self->sampler, seeds, SLICES, self->samples));

    cv_own_factors own = {0};
    cv_bytes factors = {0};
    assert_ok(cv_own_factors_find(self->graph, self->shape.kind, &own));
    if (own.rows) {
        assert_ok(cv_samples_copy_rows(self->sampler, 0, &own.array, false, &factors));
        assert_ok(CV_PUSH(self->arena.blocks, factors.data));
    }
    for (size_t s = 0, first = 0; s < SLICES;
         first += covey_sample_nodes(self->samples[s++], 0)->count) {
        self->passes[s] = pass_of(self, self->samples[s]);
        self->passes[s].samples = counts[s];
        self->passes[s].dropout_key = 11 + s;
        self->passes[s].factors = own.rows ? (const cv_factors *)factors.data + first : NULL;
    }
    cv_arena_free(&own.arena);
}

void network_close(network *self)
{
    covey_neighbor_sampler_destroy(self->sampler);
    covey_graph_close(self->graph);
    covey_group_destroy(self->group);
    cv_arena_free(&self->arena);
}

void space_open(const cv_nn_backend *backend, cv_nn_space *space)
{
    cv_gpu_queue *queue = NULL;
    if (backend == &cv_nn_cuda)
        assert_ok(cv_gpu_queue_create((cv_gpu_queue_options){0}, &queue));
    assert_ok(cv_nn_open(backend, queue, space));
}

void space_close(cv_nn_space *space)
{
    cv_nn_close(space);
    cv_gpu_queue_destroy(space->queue);
}

void *upload(cv_nn_space *space, const void *from, size_t bytes)
{
    void *copy = NULL;
    if (from) {
        assert_ok(cv_nn_allocate(space, bytes, &copy));
        assert_ok(cv_nn_copy(space, copy, from, bytes));
    }
    return copy;
}

static size_t length_of(const network *self, const cv_nn_backend *backend)
{
    return backend->length ? backend->length(&self->shape) : self->shape.parameters;
}

static cv_network upload_network(network *self, cv_nn_space *space)
{
    cv_network copy = self->given;
    size_t length = length_of(self, space->backend);
    float *packed = floats_of(self, length);
    if (space->backend->pack)
        space->backend->pack(&self->shape, copy.parameters, packed);
    copy.parameters =
        upload(space, space->backend->pack ? packed : copy.parameters, length * sizeof *packed);
    if (space->backend->prepare)
        assert_ok(space->backend->prepare(space, &copy));
    return copy;
}

static cv_pass upload_pass(network *self, cv_nn_space *space, size_t s)
{
    cv_pass pass = self->passes[s];
    const covey_sampled_edges *edges = covey_sample_edges(self->samples[s], 0);
    size_t nodes = cv_pass_rows(&pass, &self->shape, -1);
    size_t width = self->shape.features;
    size_t embedding_bytes = nodes * self->shape.embedding * sizeof(float);
    float *features = floats_of(self, nodes * width);
    int32_t *centers = (int32_t *)floats_of(self, edges->count);
    int32_t *ends = (int32_t *)floats_of(self, 2 * pass.pairs);
    for (size_t i = 0; width && !self->given.has_sparse_features && i < nodes; i++)
        memcpy(features + i * width, pass.feature_rows[i], width * sizeof *features);
    for (size_t i = 0; i < edges->expanded; i++)
        for (int64_t e = pass.offsets[i]; e < pass.offsets[i + 1]; e++)
            centers[e] = (int32_t)i;
    for (size_t i = 0; i < 2 * pass.pairs; i++)
        ends[i] = i < pass.pairs ? pass.sources[i] : pass.targets[i - pass.pairs];
    pass.offsets = upload(space, pass.offsets, (edges->expanded + 1) * sizeof(int64_t));
    pass.neighbors = upload(space, pass.neighbors, edges->count * sizeof(int32_t));
    pass.centers = upload(space, centers, edges->count * sizeof(int32_t));
    pass.features = upload(space, features, nodes * width * sizeof(float));
    pass.factors = upload(space, pass.factors, nodes * sizeof(cv_factors));
    pass.embeddings = upload(space, pass.embeddings, embedding_bytes);
    pass.labels = upload(space, pass.labels, (size_t)pass.node_counts[0] * sizeof(int32_t));
    pass.sources = upload(space, ends, 2 * pass.pairs * sizeof *ends);
    pass.targets = pass.sources + pass.pairs;
    assert_ok(cv_nn_allocate(space, (length_of(self, space->backend) + 1) * sizeof(float),
                             &pass.gradient));
    assert_ok(cv_nn_allocate(space, embedding_bytes, &pass.embedding_gradients));
    return pass;
}

static float *download_results(network *self, cv_nn_space *space, const cv_pass *pass)
{
    const cv_nn_backend *backend = space->backend;
    size_t count = self->shape.parameters;
    size_t length = length_of(self, backend);
    size_t values = cv_pass_rows(pass, &self->shape, -1) * self->shape.embedding;
    float *results = floats_of(self, count + 1 + values);
    float *packed = backend->pack ? floats_of(self, length + 1) : results;
    assert_ok(cv_nn_copy(space, packed, pass->gradient, (length + 1) * sizeof(float)));
    assert_ok(
        cv_nn_copy(space, results + count + 1, pass->embedding_gradients, values * sizeof(float)));
    if (!backend->pack)
        return results;
    /* A layout's padding must get no gradient. */
    float *again = floats_of(self, length);
    results[count] = packed[length];
    backend->unpack(&self->shape, packed, results);
    backend->pack(&self->shape, results, again);
    for (size_t i = 0; i < length; i++)
        assert_true(again[i] == packed[i]);
    return results;
}

void network_run(network *self, const cv_nn_backend *backend, size_t first, size_t count,
                 float **results)
{
    cv_nn_space space;
    cv_pass passes[SLICES];
    space_open(backend, &space);
    cv_network copy = upload_network(self, &space);
    for (size_t s = 0; s < count; s++)
        passes[s] = upload_pass(self, &space, first + s);
    /* The second round finds the first one's values in the workspace and the gradients. */
    for (int round = 0; round < 2; round++)
        for (size_t s = 0; s < count; s += backend->most_passes)
            assert_ok(cv_nn_gradients(&space, &copy, &self->task->loss, passes + s,
                                      CV_MIN(count - s, backend->most_passes)));
    for (size_t s = 0; s < count; s++)
        results[s] = download_results(self, &space, &passes[s]);
    space_close(&space);
}

typedef struct puller {
    network *network;
    cv_nn_space *space;
} puller;

static covey_status pull_into_space(void *context, covey_ids ids, float *rows)
{
    const puller *self = context;
    size_t values = ids.count * self->network->shape.embedding;
    float *found = floats_of(self->network, values);
    void *listed = floats_of(self->network, 2 * ids.count);
    CV_TRY(cv_nn_copy(self->space, listed, ids.values, ids.count * cv_dtype_bytes(ids.dtype)));
    ids.values = listed;
    pull(self->network, ids, found);
    return cv_nn_copy(self->space, rows, found, values * sizeof *rows);
}

float *network_infer(network *self, const cv_nn_backend *backend)
{
    cv_nn_space space;
    cv_gpu_graph whole = {0};
    cv_own_factors own = {0};
    space_open(backend, &space);
    cv_network copy = upload_network(self, &space);
    if (space.queue) {
        copy.graph = &whole;
        assert_ok(cv_gpu_graph_open(self->graph, space.queue, SIZE_MAX, &whole));
        assert_ok(cv_gpu_graph_features(&whole, 0, SIZE_MAX, &copy.features));
        assert_ok(cv_own_factors_find(whole.host, self->shape.kind, &own));
        assert_ok(cv_gpu_graph_use(&whole, &own.array, &copy.factors));
    }
    cv_inference inference = {
        .graph = self->graph, .pull = pull_into_space, .context = &(puller){self, &space}};
    cv_outputs outputs;
    assert_ok(backend->infer(&space, &copy, &inference, &outputs));
    size_t width = cv_shape_outputs(&self->shape);
    float *by_id = floats_of(self, NODES * width);
    const float *row = outputs.values;
    for (size_t part = 0; part < outputs.part_count; part++)
        for (size_t i = 0; i < outputs.parts[part].count; i++, row += outputs.stride)
            memcpy(by_id + outputs.parts[part].ids[i] * width, row, width * sizeof *row);
    free(outputs.values);
    cv_arena_free(&own.arena);
    cv_gpu_graph_close(&whole);
    space_close(&space);
    return by_id;
}
