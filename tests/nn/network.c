#include "nn/network.h"

#include "graph/sample/seeds.h"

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
        if ((*kind)->matrices && !(*kind)->attends && number-- == 0)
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

double relative_error(const float *found, const float *expected, size_t count)
{
    double error = 0;
    double size = 0;
    for (size_t i = 0; i < count; i++) {
        error += pow(found[i] - expected[i], 2);
        size += pow(expected[i], 2);
    }
    return error == 0 ? 0 : sqrt(error / size);
}

static void make_graph(network *self, variant chosen, int parts)
{
    static int64_t ends[3][EDGES];
    size_t width = chosen.features;
    float *features = floats_of(self, NODES * width);
    uint64_t random = 3;
    /* Some sparse rows are empty, and some nearly full. */
    for (size_t i = 0; i < NODES * width; i++)
        if (!chosen.is_sparse || next_below(&random, 100) < (i / width % 50 ? i / width % 9 : 90))
            features[i] = next_float(&random);
    for (size_t i = 0; i < EDGES; i++) {
        ends[2][i] = (int64_t)next_below(&random, OTHER_NODES - 5);
        ends[0][i] = (int64_t)next_below(&random, NODES);
        ends[1][i] = i % 20 ? (int64_t)next_below(&random, NODES) : ends[0][i];
    }
    covey_node_arrays nodes[] = {
        {sizeof *nodes, "node", NODES, (int)width, width ? features : NULL},
        {sizeof *nodes, "other", OTHER_NODES}};
    covey_edge_arrays edges[] = {{sizeof *edges, "edge", 0, 0, EDGES, ends[0], ends[1]},
                                 {sizeof *edges, "tie", 1, 0, EDGES / 3, ends[2], ends[1] + 7}};
    const char *folder = scratch_path("graph");
    int types = 1 + chosen.is_typed;
    assert_ok(covey_graph_write(folder, nodes, types, edges, types, parts, 0));
    assert_ok(covey_graph_open(self->group, folder, &self->graph));
    assert_ok(cv_graph_add_reverse_types(self->graph));
}

static void make_shape(network *self, const cv_layer_kind *kind, variant chosen)
{
    bool links = self->task->learns_edges;
    bool adds_embedding = self->task->ranks || !kind->matrices;
    size_t labels = self->task == &cv_quantity_task ? 1 : chosen.classes ? chosen.classes : CLASSES;
    size_t embedding = adds_embedding ? chosen.hidden : chosen.embedding;
    self->shape = (cv_shape){.kind = kind,
                             .depth = chosen.depth,
                             .hidden = chosen.hidden,
                             .heads = kind->attends ? chosen.heads : 1,
                             .outputs = links ? chosen.hidden : labels,
                             .adds_embedding = adds_embedding,
                             .node_types = self->graph->info.node_type_count,
                             .edge_types = self->graph->info.edge_type_count,
                             .inputs = {{kind->matrices ? chosen.features : 0, embedding},
                                        {0, embedding ? embedding : 4, embedding ? NODES : 0}},
                             .ends = {{0, 0}, {1, 0}, {0, 1}},
                             .output_types = {links && chosen.is_typed, 0}};
    assert_ok(cv_shape_lay_out(&self->shape));
}

static float *random_floats(network *self, size_t count, uint64_t random)
{
    float *values = floats_of(self, count);
    for (size_t i = 0; i < count; i++)
        values[i] = next_float(&random);
    return values;
}

static void make_loss(network *self, variant chosen)
{
    size_t outputs = self->shape.outputs;
    size_t words = self->task == &cv_label_set_task ? cv_label_set_words(outputs) : 1;
    self->loss = self->task->loss;
    self->loss.context = &self->loss_context;
    self->loss.label_bytes = self->task == &cv_link_task ? 0 : words * sizeof(float);
    self->loss_context.scaling = (cv_scaling){.center = 0.5, .scale = 2};
    if (!chosen.is_weighted)
        return;
    self->loss.on_gpu = NULL;
    self->loss_context.class_weights = floats_of(self, outputs);
    for (size_t k = 0; k < outputs; k++)
        self->loss_context.class_weights[k] = 0.5f + (float)(k % 3);
}

void network_open(network *self, const cv_layer_kind *kind, variant chosen, int parts)
{
    *self = (network){.group = lone_group(2), .task = chosen.task ? chosen.task : &cv_class_task};
    make_graph(self, chosen, parts);
    make_shape(self, kind, chosen);
    make_loss(self, chosen);
    const cv_shape *shape = &self->shape;
    float *parameters = floats_of(self, shape->parameters);
    uint64_t random = 5;
    assert_ok(cv_shape_initialise(shape, 2, parameters));
    /* A kind may start its biases at zero, which would hide their faults. */
    for (int b = 0; kind->matrices && b < shape->depth * shape->node_types; b++)
        for (size_t i = 0; i < shape->blocks[b].out; i++)
            parameters[shape->blocks[b].bias + i] = next_float(&random) / 4;
    self->embeddings = random_floats(self, (NODES + OTHER_NODES) * shape->embedding, 6);
    self->given = (cv_network){.shape = shape,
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

/* Random floats serve as quantities, as sets of labels and as corrections. */
static const void *draw_labels(network *self, size_t seeds)
{
    float *labels = random_floats(self, seeds * self->loss.label_bytes / sizeof *labels, seeds);
    for (size_t i = 0; self->task == &cv_class_task && i < seeds; i++)
        memcpy(&labels[i], &(int32_t){(int32_t)(i * 7 % self->shape.outputs)}, sizeof *labels);
    return labels;
}

static cv_pass pass_of(network *self, const covey_sample *sample)
{
    const covey_sampled_pairs *pairs = covey_sample_pairs(sample);
    cv_pass pass = {.pairs = pairs->count,
                    .sources = pairs->sources,
                    .targets = pairs->targets,
                    .loss_scale = 0.25};
    assert_ok(CV_ARENA_NEW(&self->arena, pass.nodes, 2));
    assert_ok(CV_ARENA_NEW(&self->arena, pass.edges, 3));
    for (int type = 0; type < self->shape.node_types; type++) {
        const covey_sampled_nodes *nodes = covey_sample_nodes(sample, type);
        cv_node_inputs inputs = self->shape.inputs[type];
        float *embeddings = floats_of(self, nodes->count * inputs.embedding);
        for (size_t i = 0; inputs.embedding && i < nodes->count; i++)
            pull(self, cv_ids_of(&(int64_t){inputs.first_row + nodes->ids[i]}, 1),
                 embeddings + i * inputs.embedding);
        pass.nodes[type] = (cv_pass_nodes){.counts = nodes->hop_counts,
                                           .ids = nodes->ids,
                                           .feature_rows = nodes->features,
                                           .embeddings = embeddings};
    }
    for (int type = 0; type < self->shape.edge_types; type++) {
        const covey_sampled_edges *edges = covey_sample_edges(sample, type);
        pass.edges[type] = (cv_pass_edges){edges->hop_counts, edges->offsets, edges->neighbors};
    }
    pass.labels = draw_labels(self, (size_t)pass.nodes->counts[0]);
    return pass;
}

static void add_factors(network *self, int type)
{
    cv_own_rows own = {0};
    cv_bytes rows = {0};
    assert_ok(cv_own_factors_find(self->graph, &self->shape, type, &own));
    assert_ok(cv_samples_copy_rows(self->sampler, type, &own.array, false, &rows));
    assert_ok(CV_PUSH(self->arena.blocks, rows.data));
    const cv_factors *next = (const cv_factors *)rows.data;
    for (size_t s = 0; s < SLICES; s++) {
        self->passes[s].nodes[type].factors = next;
        next +=
            covey_sample_nodes(self->samples[s], type)->count * cv_factor_count(&self->shape, type);
    }
    cv_arena_free(&own.arena);
}

void network_sample(network *self, int fanout)
{
    bool links = self->task->learns_edges && fanout >= 0;
    int type = links ? self->shape.output_types[CV_SOURCE] : 0;
    /* The first is over a tile. */
    size_t counts[SLICES] = {fanout < 0          ? NODES
                             : self->task->ranks ? 140
                             : links             ? 60
                                                 : 210,
                             1, 23};
    static int64_t ids[2][NODES + 4];
    covey_seeds seeds[SLICES];
    for (int64_t i = 0; i < NODES + 4; i++) {
        ids[0][i] = i % NODES;
        ids[1][i] = i % OTHER_NODES;
    }
    for (size_t s = 0; s < SLICES; s++)
        seeds[s] = (covey_seeds){.slice = s,
                                 .type = type,
                                 .count = counts[s],
                                 .ids = ids[type] + s,
                                 .targets = links ? ids[0] + s + 2 : NULL};
    covey_sampling_options options = COVEY_SAMPLING_OPTIONS_INIT;
    options.hops = self->shape.depth;
    options.fanouts = (int[]){fanout, fanout, fanout, fanout};
    options.negatives = links ? 2 : 0;
    options.node_features = true;
    covey_neighbor_sampler_destroy(self->sampler);
    assert_ok(covey_neighbor_sampler_create(self->graph, &options, &self->sampler));
    cv_sampler_draw_by_node(self->sampler, self->shares_rows);
    assert_ok(covey_neighbor_sample(self->sampler, seeds, SLICES, self->samples));
    for (size_t s = 0; s < SLICES; s++) {
        self->passes[s] = pass_of(self, self->samples[s]);
        self->passes[s].samples = counts[s];
        self->passes[s].dropout_key = 11 + s;
    }
    for (type = 0; self->shape.kind->factors && type < self->shape.node_types; type++)
        add_factors(self, type);
}

size_t embedding_values(const network *self, size_t slice)
{
    size_t values = 0;
    for (int type = 0; type < self->shape.node_types; type++)
        values += cv_pass_rows(&self->passes[slice], &self->shape, type, CV_INPUTS) *
                  self->shape.inputs[type].embedding;
    return values;
}

void network_close(network *self)
{
    covey_neighbor_sampler_destroy(self->sampler);
    cv_shape_free(&self->shape);
    covey_graph_close(self->graph);
    covey_group_destroy(self->group);
    cv_arena_free(&self->arena);
}

void space_open(const cv_nn_backend *backend, cv_nn_space *space)
{
    cv_gpu_queue *queue = NULL;
    if (backend->allocate)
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

static cv_network upload_network(network *self, cv_nn_space *space)
{
    cv_network copy = self->given;
    size_t length = cv_nn_length(space->backend, &self->shape);
    float *packed = floats_of(self, length);
    cv_nn_pack(space->backend, &self->shape, copy.parameters, packed);
    copy.parameters = upload(space, packed, length * sizeof *packed);
    assert_ok(cv_nn_prepare(space, &copy));
    return copy;
}

static cv_pass_nodes upload_nodes(network *self, cv_nn_space *space, const cv_pass *pass, int type)
{
    cv_pass_nodes nodes = pass->nodes[type];
    size_t count = cv_pass_rows(pass, &self->shape, type, CV_INPUTS);
    size_t width = self->shape.inputs[type].features;
    float *features = floats_of(self, count * width);
    for (size_t i = 0; width && !self->given.has_sparse_features && i < count; i++)
        memcpy(features + i * width, nodes.feature_rows[i], width * sizeof *features);
    nodes.features = upload(space, features, count * width * sizeof(float));
    nodes.feature_rows = space->queue ? NULL : nodes.feature_rows;
    nodes.factors = upload(space, nodes.factors,
                           count * cv_factor_count(&self->shape, type) * sizeof(cv_factors));
    nodes.embeddings =
        upload(space, nodes.embeddings, count * self->shape.inputs[type].embedding * sizeof(float));
    return nodes;
}

static cv_pass_edges upload_edges(network *self, cv_nn_space *space,
                                  const covey_sampled_edges *edges)
{
    int32_t *centers = (int32_t *)floats_of(self, edges->count);
    for (size_t i = 0; i < edges->expanded; i++)
        for (int64_t e = edges->offsets[i]; e < edges->offsets[i + 1]; e++)
            centers[e] = (int32_t)i;
    return (cv_pass_edges){
        .counts = edges->hop_counts,
        .offsets = upload(space, edges->offsets, (edges->expanded + 1) * sizeof(int64_t)),
        .neighbors = upload(space, edges->neighbors, edges->count * sizeof(int32_t)),
        .centers = upload(space, centers, edges->count * sizeof(int32_t))};
}

static cv_pass upload_pass(network *self, cv_nn_space *space, size_t s)
{
    const cv_shape *shape = &self->shape;
    cv_pass pass = self->passes[s];
    int32_t *ends = (int32_t *)floats_of(self, 2 * pass.pairs);
    float *slopes;
    assert_ok(CV_ARENA_NEW(&self->arena, pass.nodes, 2));
    assert_ok(CV_ARENA_NEW(&self->arena, pass.edges, 3));
    assert_ok(cv_nn_allocate(space, embedding_values(self, s) * sizeof *slopes, &slopes));
    for (int type = 0; type < shape->node_types; type++) {
        pass.nodes[type] = upload_nodes(self, space, &self->passes[s], type);
        pass.nodes[type].embedding_gradients = slopes;
        slopes += cv_pass_rows(&pass, shape, type, CV_INPUTS) * shape->inputs[type].embedding;
    }
    for (int type = 0; type < shape->edge_types; type++)
        pass.edges[type] = upload_edges(self, space, covey_sample_edges(self->samples[s], type));
    for (size_t i = 0; i < 2 * pass.pairs; i++)
        ends[i] = i < pass.pairs ? pass.sources[i] : pass.targets[i - pass.pairs];
    pass.labels =
        upload(space, pass.labels, (size_t)pass.nodes->counts[0] * self->loss.label_bytes);
    pass.sources = upload(space, ends, 2 * pass.pairs * sizeof *ends);
    pass.targets = pass.sources + pass.pairs;
    assert_ok(cv_nn_allocate(space, (cv_nn_length(space->backend, shape) + 1) * sizeof(float),
                             &pass.gradient));
    return pass;
}

static float *download_results(network *self, cv_nn_space *space, const cv_pass *pass,
                               size_t values)
{
    const cv_nn_backend *backend = space->backend;
    size_t count = self->shape.parameters;
    size_t length = cv_nn_length(backend, &self->shape);
    float *results = floats_of(self, count + 1 + values);
    float *packed = floats_of(self, length + 1);
    assert_ok(cv_nn_copy(space, packed, pass->gradient, (length + 1) * sizeof(float)));
    assert_ok(cv_nn_copy(space, results + count + 1, pass->nodes->embedding_gradients,
                         values * sizeof(float)));
    /* A layout's padding must get no gradient. */
    float *again = floats_of(self, length);
    results[count] = packed[length];
    cv_nn_unpack(backend, &self->shape, packed, results);
    cv_nn_pack(backend, &self->shape, results, again);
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
    cv_shared_rows shared = {0};
    if (self->shares_rows && backend->share) {
        assert_ok(cv_shared_rows_find(&shared, &self->shape, passes, count));
        for (size_t tile = 0; tile < cv_shared_tiles(&shared); tile++)
            assert_ok(backend->share(&space, &copy, &shared, tile));
        self->shared_rows = shared.first_nodes.count;
    }
    /* The second round finds the first one's values in the workspace and the gradients. */
    for (int round = 0; round < 2; round++)
        for (size_t s = 0; s < count; s += backend->most_passes)
            assert_ok(cv_nn_gradients(&space, &copy, &self->loss, passes + s,
                                      CV_MIN(count - s, backend->most_passes)));
    for (size_t s = 0; s < count; s++)
        results[s] = download_results(self, &space, &passes[s], embedding_values(self, first + s));
    cv_shared_rows_free(&shared);
    space_close(&space);
}

static covey_status keep_outputs(const cv_nn_loss *self, const cv_pass *pass,
                                 const cv_loss_rows *rows, double *loss)
{
    for (size_t i = 0; i < NODES; i++)
        memcpy((float *)self->context + i * rows->width,
               rows->outputs[CV_TARGET] + i * rows->stride, rows->width * sizeof(float));
    *loss = 0;
    return COVEY_OK;
}

float *network_forward_all(network *self, const cv_nn_backend *backend)
{
    float *outputs = floats_of(self, NODES * self->shape.outputs);
    cv_nn_loss loss = self->loss;
    self->loss = (cv_nn_loss){.on_host = keep_outputs, .label_bytes = 4, .context = outputs};
    self->given.dropout = 0;
    self->given.is_bf16 = false;
    network_sample(self, COVEY_ALL_NEIGHBORS);
    network_run(self, backend, 0, 1, &(float *){NULL});
    self->loss = loss;
    return outputs;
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
    cv_own_rows own = {0};
    space_open(backend, &space);
    cv_network copy = upload_network(self, &space);
    if (space.queue) {
        copy.graph = &whole;
        assert_ok(cv_gpu_graph_open(self->graph, space.queue, SIZE_MAX, &whole));
        assert_ok(cv_gpu_graph_features(&whole, 0, SIZE_MAX, &copy.features));
        assert_ok(cv_own_factors_find(whole.host, &self->shape, 0, &own));
        assert_ok(cv_gpu_graph_use(&whole, &own.array, &copy.factors));
    }
    cv_inference inference = {.graph = self->graph,
                              .may_leave_unfinished = !self->task->learns_edges,
                              .pull = pull_into_space,
                              .context = &(puller){self, &space}};
    cv_outputs outputs;
    assert_ok(backend->infer
                  ? backend->infer(&space, &copy, &inference, &outputs)
                  : cv_infer(&self->shape, self->given.parameters, &inference, &outputs));
    const covey_part_nodes *parts;
    size_t part_count;
    size_t width = self->shape.outputs;
    float *by_id = floats_of(self, NODES * width);
    const float *row = outputs.values[CV_TARGET];
    assert_ok(covey_graph_own_nodes(self->graph, 0, &parts, &part_count));
    for (size_t part = 0; part < part_count; part++) {
        for (size_t i = 0; i < parts[part].count; i++, row += outputs.strides[CV_TARGET]) {
            if (outputs.unfinished)
                assert_ok(cv_outputs_finish(&outputs, &row, 1, &space.scratch));
            memcpy(by_id + parts[part].ids[i] * width,
                   outputs.unfinished ? space.scratch.data : row, width * sizeof *row);
        }
    }
    cv_outputs_free(&outputs);
    cv_arena_free(&own.arena);
    cv_gpu_graph_close(&whole);
    space_close(&space);
    return by_id;
}
