/* Holds the GPU's passes against the CPU's, which test_gradient holds against plain loops. */
#include "support.h"

#include "graph/write/generate.h"
#include "train/sage/cuda/infer.h"
#include "train/sage/gradient.h"

#include <math.h>

#define NODES 700
#define CLASSES 5
#define SLICES 3
#define MOST_SEEDS 140
#define MOST_EMBEDDING 8

typedef struct variant {
    cv_sage_task task;
    int depth;
    int features;
    size_t embedding;
    size_t hidden;
    double dropout;
    bool is_bf16;
    size_t budget;
} variant;

typedef struct fixture {
    variant chosen;
    covey_group *group;
    covey_graph *graph;
    cv_sage_shape shape;
    cv_arena arena;
    float *parameters;
    float *embeddings; /* pinned; by local id, for every slice */
    covey_neighbor_sampler *cpu_sampler;
    const covey_sample *expected[SLICES];

    cv_gpu_space space;
    cv_gpu_graph whole;
    cv_gpu_sampler *sampler;
    cv_gpu_model model;
    float *padded; /* on the GPU */
    cv_gpu_pass passes[SLICES];
} fixture;

static const size_t seed_counts[SLICES] = {MOST_SEEDS, 1, 23};

static void *upload(fixture *self, const void *from, size_t bytes)
{
    char *copy;
    assert_ok(CV_GPU_NEW(self->space.queue, CV_GPU_DEVICE, copy, bytes));
    cv_gpu_copy(self->space.queue, copy, from, bytes);
    return copy;
}

static float *download(fixture *self, const float *from, size_t count)
{
    float *copy;
    assert_ok(CV_ARENA_NEW(&self->arena, copy, count));
    cv_gpu_copy(self->space.queue, copy, from, count * sizeof *copy);
    assert_ok(cv_gpu_wait(self->space.queue));
    return copy;
}

static void make_model(fixture *self)
{
    const variant *chosen = &self->chosen;
    self->shape = (cv_sage_shape){.task = chosen->task,
                                  .depth = chosen->depth,
                                  .features = (size_t)chosen->features,
                                  .embedding = chosen->embedding};
    assert_ok(cv_sage_shape_lay_out(&self->shape, chosen->hidden,
                                    chosen->task == CV_SAGE_LINK ? chosen->hidden : CLASSES));
    assert_ok(CV_ARENA_NEW(&self->arena, self->parameters, self->shape.parameters));
    cv_sage_initialise(&self->shape, 2, self->parameters);
    self->model = (cv_gpu_model){.layout = cv_gpu_layout_of(&self->shape),
                                 .is_bf16 = chosen->is_bf16,
                                 .dropout = chosen->dropout};
    size_t count = self->model.layout.parameters;
    float *padded;
    cv_bf16 *narrow;
    assert_ok(CV_ARENA_NEW(&self->arena, padded, count));
    assert_ok(CV_ARENA_NEW(&self->arena, narrow, count));
    cv_gpu_layout_pad(&self->model.layout, self->parameters, padded);
    cv_bf16_narrow(padded, count, narrow);
    self->padded = upload(self, padded, count * sizeof *padded);
    self->model.weights =
        chosen->is_bf16 ? upload(self, narrow, count * sizeof *narrow) : self->padded;
    if (chosen->features)
        assert_ok(cv_gpu_graph_features(&self->whole, 0, SIZE_MAX, &self->model.features));
}

static void draw_samples(fixture *self)
{
    bool links = self->chosen.task == CV_SAGE_LINK;
    covey_sampling_options options = COVEY_SAMPLING_OPTIONS_INIT;
    options.hops = self->chosen.depth;
    options.fanouts = (int[]){6, 3, 2};
    options.negatives = links ? 2 : 0;
    options.node_features = options.labels = true;
    int64_t ids[MOST_SEEDS + SLICES + 2];
    covey_seeds seeds[SLICES];
    for (size_t i = 0; i < CV_COUNT(ids); i++)
        ids[i] = (int64_t)i * 4;
    for (size_t s = 0; s < SLICES; s++)
        seeds[s] = (covey_seeds){.slice = s,
                                 .count = seed_counts[s],
                                 .ids = ids + s,
                                 .targets = links ? ids + s + 2 : NULL};
    const cv_gpu_sample *samples;
    cv_gpu_queue *queue = self->space.queue;
    assert_ok(covey_neighbor_sampler_create(self->graph, &options, &self->cpu_sampler));
    assert_ok(covey_neighbor_sample(self->cpu_sampler, seeds, SLICES, self->expected));
    assert_ok(cv_gpu_sampler_create(&self->whole, queue, &options, &self->sampler));
    assert_ok(cv_gpu_neighbor_sample(self->sampler, seeds, SLICES, &samples));
    for (size_t s = 0; s < SLICES; s++) {
        cv_gpu_pass *pass = &self->passes[s];
        size_t values = self->model.layout.parameters + 1;
        *pass = (cv_gpu_pass){.sample = &samples[s],
                              .dropout_key = 11 + s,
                              .loss_scale = 0.25,
                              .edge_count = seed_counts[s],
                              .embeddings = self->embeddings};
        const covey_sampled_nodes *nodes = covey_sample_nodes(self->expected[s], 0);
        pass->labels = upload(self, nodes->labels, (size_t)nodes->hop_counts[0] * sizeof(int32_t));
        if (self->model.features.is_pinned) {
            float *rows;
            assert_ok(CV_GPU_NEW(queue, CV_GPU_DEVICE, rows, nodes->count * self->shape.features));
            cv_gpu_gather_nodes(queue, self->model.features, samples[s].nodes->handles.data,
                                nodes->count, rows);
            pass->features = rows;
        }
        assert_ok(CV_GPU_NEW(queue, CV_GPU_DEVICE, pass->gradient, values));
        cv_gpu_fill(queue, pass->gradient, 0, values * sizeof(float));
        assert_ok(CV_GPU_NEW(queue, CV_GPU_DEVICE, pass->embedding_gradients,
                             samples[s].nodes->handles.count * self->shape.embedding));
    }
}

/* The graph is sparse enough to have nodes without neighbours. */
static void set_up(fixture *self, variant chosen)
{
    const char *folder = scratch_path("graph");
    *self = (fixture){.chosen = chosen, .group = lone_group(1)};
    assert_ok(cv_graph_generate(
        &(cv_generate_options){NODES, 2400, CV_MAX(chosen.features, 1), CLASSES, 3, 1}, folder));
    assert_ok(covey_graph_open(self->group, folder, &self->graph));
    assert_ok(cv_gpu_queue_create((cv_gpu_queue_options){0}, &self->space.queue));
    assert_ok(cv_gpu_graph_open(self->graph, self->space.queue, chosen.budget, &self->whole));
    assert_ok(CV_GPU_NEW(self->space.queue, CV_GPU_PINNED, self->embeddings,
                         (size_t)NODES * MOST_EMBEDDING));
    uint64_t random = 5;
    for (int i = 0; i < NODES * MOST_EMBEDDING; i++)
        self->embeddings[i] = next_float(&random);
    make_model(self);
}

static void tear_down(fixture *self)
{
    cv_gpu_sampler_destroy(self->sampler);
    cv_gpu_graph_close(&self->whole);
    cv_gpu_queue_destroy(self->space.queue);
    covey_neighbor_sampler_destroy(self->cpu_sampler);
    covey_graph_close(self->graph);
    covey_group_destroy(self->group);
    cv_arena_free(&self->arena);
}

static void assert_close(const float *found, const float *expected, size_t count, double tolerance)
{
    double error = 0;
    double size = 0;
    for (size_t i = 0; i < count; i++) {
        error += pow(found[i] - expected[i], 2);
        size += pow(expected[i], 2);
    }
    assert_true(size > 0);
    assert_near(sqrt(error / size), 0, tolerance);
}

/* With bf16 the CPU still works in floats. A rounding then turns a few ReLUs on or off. */
static void compare_slice(fixture *self, size_t s)
{
    const cv_sage_shape *shape = &self->shape;
    double tolerance = self->chosen.is_bf16 ? 0.1 : 1e-5;
    size_t values = covey_sample_nodes(self->expected[s], 0)->count * shape->embedding;
    float *expected;
    float *found;
    assert_ok(CV_ARENA_NEW(&self->arena, expected, shape->parameters + values));
    assert_ok(CV_ARENA_NEW(&self->arena, found, shape->parameters));
    cv_sage_pass pass = {.kernels = cv_kernels_for(cv_cpu_detect()),
                         .shape = shape,
                         .parameters = self->parameters,
                         .nodes = covey_sample_nodes(self->expected[s], 0),
                         .edges = covey_sample_edges(self->expected[s], 0),
                         .dropout = self->chosen.dropout,
                         .dropout_key = self->passes[s].dropout_key,
                         .loss_scale = self->passes[s].loss_scale,
                         .pairs = covey_sample_pairs(self->expected[s]),
                         .edge_count = seed_counts[s],
                         .embeddings = self->embeddings,
                         .embedding_gradients = expected + shape->parameters};
    cv_sage_space space = {0};
    double loss;
    assert_ok(cv_sage_gradient(&pass, &space, expected, &loss));
    cv_sage_space_free(&space);

    size_t count = self->model.layout.parameters;
    const float *padded = download(self, self->passes[s].gradient, count + 1);
    assert_near(padded[count] / loss, 1, tolerance / 5);
    cv_gpu_layout_unpad(&self->model.layout, padded, found);
    for (const cv_sage_layer *layer = shape->layers; layer < shape->layers + shape->depth;
         layer++) {
        assert_close(found + layer->weights, expected + layer->weights, 2 * layer->in * layer->out,
                     tolerance);
        assert_close(found + layer->bias, expected + layer->bias, layer->out, tolerance);
    }
    if (values)
        assert_close(download(self, self->passes[s].embedding_gradients, values),
                     pass.embedding_gradients, values, tolerance);
    float *again;
    assert_ok(CV_ARENA_NEW(&self->arena, again, count));
    cv_gpu_layout_pad(&self->model.layout, found, again);
    for (size_t i = 0; i < count; i++)
        assert_true(again[i] == padded[i]);
}

static const variant variants[] = {{CV_SAGE_NODE, 3, 12, 0, 32, 0, false, SIZE_MAX},
                                   {CV_SAGE_NODE, 2, 17, 0, 35, 0.4, false, SIZE_MAX},
                                   {CV_SAGE_NODE, 1, 3, 0, 8, 0.4, false, SIZE_MAX},
                                   {CV_SAGE_NODE, 2, 8, 0, 9, 0, false, 0},
                                   {CV_SAGE_NODE, 2, 30, 0, 9, 0, false, 20000},
                                   {CV_SAGE_NODE, 3, 5, 6, 18, 0.2, false, SIZE_MAX},
                                   {CV_SAGE_NODE, 1, 0, 8, 18, 0, false, SIZE_MAX},
                                   {CV_SAGE_LINK, 2, 17, 0, 35, 0.3, false, SIZE_MAX},
                                   {CV_SAGE_LINK, 2, 0, 3, 16, 0, false, SIZE_MAX},
                                   {CV_SAGE_NODE, 3, 17, 0, 35, 0.3, true, SIZE_MAX},
                                   {CV_SAGE_LINK, 2, 12, 5, 32, 0, true, SIZE_MAX}};

static void gradients_equal_the_cpus_and_padding_gets_none(void **state)
{
    for (size_t v = 0; v < CV_COUNT(variants); v++) {
        fixture self;
        set_up(&self, variants[v]);
        draw_samples(&self);
        assert_ok(cv_gpu_gradients(&self.model, self.passes, SLICES, &self.space));
        for (size_t s = 0; s < SLICES; s++)
            compare_slice(&self, s);
        tear_down(&self);
    }
}

static void a_slice_has_the_same_bits_in_any_company(void **state)
{
    for (size_t v = CV_COUNT(variants) - 4; v < CV_COUNT(variants); v++) {
        fixture self;
        set_up(&self, variants[v]);
        draw_samples(&self);
        size_t count = self.model.layout.parameters + 1;
        const float *together[SLICES];
        assert_ok(cv_gpu_gradients(&self.model, self.passes, SLICES, &self.space));
        for (size_t s = 0; s < SLICES; s++)
            together[s] = download(&self, self.passes[s].gradient, count);
        for (size_t s = 0; s < SLICES; s++) {
            cv_gpu_fill(self.space.queue, self.passes[s].gradient, 0, count * sizeof(float));
            assert_ok(cv_gpu_gradients(&self.model, self.passes + s, 1, &self.space));
            assert_memory_equal(download(&self, self.passes[s].gradient, count), together[s],
                                count * sizeof(float));
        }
        tear_down(&self);
    }
}

static void inference_equals_the_cpus(void **state)
{
    for (size_t v = 0; v < CV_COUNT(variants); v++) {
        if (variants[v].embedding)
            continue;
        fixture self;
        cv_sage_outputs expected;
        cv_sage_outputs found;
        set_up(&self, variants[v]);
        cv_sage_weights weights = {.shape = &self.shape, .parameters = self.parameters};
        cv_gpu_inference inference = {.graph = self.graph,
                                      .whole = &self.whole,
                                      .queue = self.space.queue,
                                      .model = &self.model,
                                      .parameters = self.padded};
        assert_ok(cv_sage_infer(self.group, self.graph, &weights, false, &expected));
        assert_ok(cv_gpu_infer(&inference, &found));
        for (size_t node = 0; node < NODES; node++)
            assert_close(found.values + node * found.stride,
                         expected.values + node * expected.stride, cv_sage_width(&self.shape),
                         1e-4);
        free(expected.values);
        free(found.values);
        tear_down(&self);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gradients_equal_the_cpus_and_padding_gets_none),
        cmocka_unit_test(a_slice_has_the_same_bits_in_any_company),
        cmocka_unit_test(inference_equals_the_cpus)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
