/* The GPU's sampler gives the CPU's samples, wherever the graph's arrays lie. */
#include "graph/sample/cuda/neighbor_sampler.h"
#include "graph/world.h"

#define CASES 120
#define SHARED_CASES (getenv("COVEY_TEST_GPU") ? 16u : 60u)
#define MOST_SLICES 11
#define HUB_NODES 3000
#define HUB_EDGES 20000

typedef struct sides {
    covey_group *group;
    covey_graph *graph;
    cv_gpu_queue *queue;
    cv_gpu_graph on_gpu;
    cv_bytes found;
    cv_bytes rows; /* on the GPU */
} sides;

static const char *world;

static sides open_sides(const char *folder, size_t budget)
{
    sides self = {.group = lone_group(1)};
    assert_ok(covey_graph_open(self.group, folder, &self.graph));
    assert_ok(cv_gpu_queue_create((cv_gpu_queue_options){0}, &self.queue));
    assert_ok(cv_gpu_graph_open(self.graph, self.queue, budget, &self.on_gpu));
    return self;
}

static void close_sides(sides *self)
{
    cv_gpu_graph_close(&self->on_gpu);
    cv_gpu_queue_destroy(self->queue);
    covey_graph_close(self->graph);
    covey_group_destroy(self->group);
    free(self->found.data);
}

/* The copy lasts until the next. */
static const void *fetch(sides *self, const void *from, size_t bytes)
{
    assert_ok(CV_RESERVE(self->found, bytes));
    cv_gpu_copy(self->queue, self->found.data, from, bytes);
    assert_ok(cv_gpu_wait(self->queue));
    return self->found.data;
}

static void assert_holds(sides *self, const void *on_gpu, const void *expected, size_t bytes)
{
    if (bytes)
        assert_memory_equal(fetch(self, on_gpu, bytes), expected, bytes);
}

static void assert_rows(sides *self, const float *const *expected, size_t count, size_t bytes)
{
    const char *rows = fetch(self, self->rows.data, count * bytes);
    for (size_t i = 0; i < count; i++)
        assert_memory_equal(rows + i * bytes, expected[i], bytes);
}

static void compare_nodes(sides *self, const covey_sampling_options *options, int type,
                          const covey_sampled_nodes *expected, const cv_gpu_nodes *nodes)
{
    size_t count = expected->count;
    assert_int_equal(nodes->handles.count, count);
    assert_memory_equal(nodes->hop_counts, expected->hop_counts, 8 * (size_t)(options->hops + 1));
    const uint64_t *handles = fetch(self, nodes->handles.data, 8 * count);
    for (size_t i = 0; i < count; i++)
        assert_int_equal(cv_handle_id(handles[i]), expected->ids[i]);
    if (options->draw.disjoint || options->draw.time)
        assert_holds(self, nodes->subgraphs.data, expected->subgraphs, 4 * count);
    if (!expected->features)
        return;
    cv_gpu_column column;
    assert_ok(cv_gpu_graph_features(&self->on_gpu, type, SIZE_MAX, &column));
    assert_ok(CV_GPU_RESERVE(self->queue, CV_GPU_DEVICE, self->rows, count * column.row_bytes));
    cv_gpu_gather_nodes(self->queue, column, nodes->handles.data, count, self->rows.data);
    assert_rows(self, expected->features, count, column.row_bytes);
}

static void compare_edges(sides *self, const covey_sampling_options *options, int type,
                          const covey_sampled_edges *expected, const cv_gpu_edges *edges)
{
    size_t count = expected->count;
    assert_int_equal(edges->neighbors.count, count);
    assert_int_equal(edges->offsets.count, expected->expanded + 1);
    assert_holds(self, edges->offsets.data, expected->offsets, 8 * edges->offsets.count);
    assert_holds(self, edges->neighbors.data, expected->neighbors, 4 * count);
    if (expected->hop_counts)
        assert_memory_equal(edges->hop_counts, expected->hop_counts, 8 * (size_t)options->hops);
    if (expected->ids)
        assert_holds(self, edges->ids.data, expected->ids, 8 * count);
    const int32_t *centers = fetch(self, edges->centers.data, 4 * count);
    for (size_t node = 0; node < expected->expanded; node++)
        for (int64_t e = expected->offsets[node]; e < expected->offsets[node + 1]; e++)
            assert_int_equal(centers[e], node);
    if (!expected->features)
        return;
    cv_gpu_column column;
    assert_ok(cv_gpu_graph_use(&self->on_gpu, self->on_gpu.host->edges[type].features, &column));
    assert_ok(CV_GPU_RESERVE(self->queue, CV_GPU_DEVICE, self->rows, count * column.row_bytes));
    cv_gpu_gather_edges(self->queue, &self->on_gpu, column, edges->ids.data, count,
                        self->rows.data);
    assert_rows(self, expected->features, count, column.row_bytes);
}

/* Returns the number of edges that were compared. */
static size_t compare(sides *self, const covey_sampling_options *options,
                      const covey_sample *expected, const cv_gpu_sample *sample)
{
    size_t edges = 0;
    for (int type = 0; type < self->graph->info.node_type_count; type++)
        compare_nodes(self, options, type, covey_sample_nodes(expected, type),
                      &sample->nodes[type]);
    for (int type = 0; type < self->graph->info.edge_type_count; type++) {
        compare_edges(self, options, type, covey_sample_edges(expected, type),
                      &sample->edges[type]);
        edges += sample->edges[type].neighbors.count;
    }
    const covey_sampled_pairs *pairs = covey_sample_pairs(expected);
    assert_int_equal(sample->pair_ends.count, 2 * pairs->count);
    assert_holds(self, sample->pair_ends.data, pairs->sources, 4 * pairs->count);
    assert_holds(self, sample->pair_ends.data + pairs->count, pairs->targets, 4 * pairs->count);
    return edges;
}

typedef struct samplers {
    covey_neighbor_sampler *cpu;
    cv_gpu_neighbor_sampler *gpu;
} samplers;

static samplers open_samplers(sides *self, const covey_sampling_options *options)
{
    samplers both;
    assert_ok(covey_neighbor_sampler_create(self->graph, options, &both.cpu));
    assert_ok(cv_gpu_neighbor_sampler_create(&self->on_gpu, self->queue, options, &both.gpu));
    return both;
}

static void close_samplers(samplers both)
{
    covey_neighbor_sampler_destroy(both.cpu);
    cv_gpu_neighbor_sampler_destroy(both.gpu);
}

static size_t sample_on_both(sides *self, const covey_sampling_options *options, samplers both,
                             const covey_seeds *seeds, size_t slices)
{
    const covey_sample *expected[MOST_SLICES];
    const cv_gpu_sample *samples;
    size_t edges = 0;
    assert_ok(covey_neighbor_sample(both.cpu, seeds, slices, expected));
    assert_ok(cv_gpu_neighbor_sample(both.gpu, seeds, slices, &samples));
    for (size_t s = 0; s < slices; s++)
        edges += compare(self, options, expected[s], &samples[s]);
    return edges;
}

static void every_mode_gives_the_cpus_samples(void **state)
{
    const size_t budgets[] = {SIZE_MAX, 0, 9000};
    size_t edges = 0;
    for (size_t b = 0; b < CV_COUNT(budgets); b++) {
        sides self = open_sides(world, budgets[b]);
        for (uint64_t number = b; number < CASES; number += CV_COUNT(budgets)) {
            world_case drawn;
            world_seeds own[MOST_SLICES];
            covey_seeds seeds[MOST_SLICES];
            world_draw_case(number, &drawn);
            samplers both = open_samplers(&self, &drawn.options);
            for (uint64_t step = 0; step < 2; step++) {
                size_t slices = number % 20 == step ? MOST_SLICES : (number + step) % 3;
                for (size_t s = 0; s < slices; s++) {
                    world_draw_seeds(&drawn, step, s, &own[s]);
                    seeds[s] = own[s].seeds;
                }
                edges += sample_on_both(&self, &drawn.options, both, seeds, slices);
            }
            close_samplers(both);
        }
        close_sides(&self);
    }
    assert_true(edges > 10000);
}

/* With four workers, one has no part. Some have no slices. */
static void workers_that_hold_only_their_own_parts_give_the_same(void **state)
{
    sides self = open_sides(world, SIZE_MAX);
    covey_group *group = launched_group();
    covey_graph *graph;
    cv_gpu_graph parts;
    size_t edges = 0;
    assert_ok(covey_graph_open(group, world, &graph));
    cv_gpu_graph_open_parts(graph, self.queue, covey_group_rank(group) == 1 ? 0 : SIZE_MAX, &parts);
    for (uint64_t number = 0; number < SHARED_CASES; number++) {
        world_case drawn;
        world_seeds own[3];
        covey_seeds seeds[3];
        samplers both;
        world_draw_case(number, &drawn);
        assert_ok(covey_neighbor_sampler_create(self.graph, &drawn.options, &both.cpu));
        assert_ok(cv_gpu_neighbor_sampler_create(&parts, self.queue, &drawn.options, &both.gpu));
        size_t slices = (number / 2 + (size_t)covey_group_rank(group)) % 4;
        for (size_t s = 0; s < slices; s++) {
            world_draw_seeds(&drawn, (uint64_t)covey_group_rank(group), s, &own[s]);
            seeds[s] = own[s].seeds;
        }
        edges += sample_on_both(&self, &drawn.options, both, seeds, slices);
        close_samplers(both);
    }
    assert_true(edges > 200);
    cv_gpu_graph_close(&parts);
    covey_graph_close(graph);
    close_sides(&self);
}

/* Low ids have most of the edges, and a few edges have most of the weight. */
static const char *write_hubs(void)
{
    static int64_t ends[2][HUB_EDGES];
    static float weights[HUB_EDGES];
    static float features[HUB_NODES * 8];
    static const char *folder;
    if (folder)
        return folder;
    uint64_t random = 5;
    for (size_t i = 0; i < HUB_EDGES; i++) {
        ends[0][i] = (int64_t)next_below(&random, HUB_NODES);
        ends[1][i] = (int64_t)next_below(&random, i % 2 ? 4 : HUB_NODES);
        weights[i] = i % 499 ? (float)next_below(&random, 3) : 1e6f;
    }
    for (size_t i = 0; i < CV_COUNT(features); i++)
        features[i] = next_float(&random);
    covey_node_arrays nodes = {sizeof nodes, "node", HUB_NODES, 8, features};
    covey_edge_arrays edges = {sizeof edges, "edge", 0,       0, HUB_EDGES, ends[0],
                               ends[1],      NULL,   weights, 0, NULL,      true};
    folder = scratch_path("hubs");
    assert_ok(covey_graph_write(folder, &nodes, 1, &edges, 1, 3, 0));
    return folder;
}

static void long_lists_give_the_cpus_draws(void **state)
{
    sides self = open_sides(write_hubs(), SIZE_MAX);
    int64_t sources[200];
    int64_t targets[200];
    for (int64_t i = 0; i < 200; i++) {
        sources[i] = i * 13;
        targets[i] = i % 4;
    }
    for (int form = 0; form < 8; form++) {
        covey_sampling_options options = COVEY_SAMPLING_OPTIONS_INIT;
        options.hops = 2;
        options.fanouts = (int[]){70, 6};
        options.draw = (covey_draw_mode){.weighted = form & 1, .replace = form & 2};
        options.hide_seed_edges = form & 4;
        options.node_features = true;
        covey_seeds seeds = {.step = 3, .count = 200, .ids = sources, .targets = targets};
        samplers both = open_samplers(&self, &options);
        assert_true(sample_on_both(&self, &options, both, &seeds, 1) > 2000);
        close_samplers(both);
    }
    close_sides(&self);
}

static void features_past_the_budget_keep_the_hottest_rows_on_the_gpu(void **state)
{
    sides self = open_sides(write_hubs(), (size_t)100 * (8 * 4 + 4));
    cv_gpu_column column;
    assert_ok(cv_gpu_graph_features(&self.on_gpu, 0, SIZE_MAX, &column));
    assert_true(column.is_pinned);
    assert_int_equal(column.cached_count, 100);

    cv_uint32s places = {0};
    uint64_t hubs[4];
    assert_ok(cv_graph_hottest_places(self.graph, 0, 4, &places));
    assert_ok(cv_graph_handles(self.graph, 0, (int64_t[]){0, 1, 2, 3}, 4, hubs));
    assert_int_equal(places.count, 4);
    for (size_t i = 0; i < 4; i++) {
        const uint32_t *cached = fetch(&self, column.cached_places, 100 * sizeof *cached);
        assert_non_null(memmem(places.data, 4 * sizeof(uint32_t), &hubs[i], sizeof(uint32_t)));
        assert_non_null(memmem(cached, 100 * sizeof *cached, &hubs[i], sizeof(uint32_t)));
    }
    free(places.data);

    covey_sampling_options options = COVEY_SAMPLING_OPTIONS_INIT;
    options.hops = 1;
    options.fanouts = (int[]){COVEY_ALL_NEIGHBORS};
    options.node_features = true;
    samplers both = open_samplers(&self, &options);
    sample_on_both(&self, &options, both, &(covey_seeds){.count = 2, .ids = (int64_t[]){2, 9}}, 1);
    close_samplers(both);
    close_sides(&self);
}

static void a_node_that_the_graph_lacks_is_refused(void **state)
{
    sides self = open_sides(world, SIZE_MAX);
    covey_sampling_options options = COVEY_SAMPLING_OPTIONS_INIT;
    options.hops = 1;
    options.fanouts = (int[]){2};
    samplers both = open_samplers(&self, &options);
    const cv_gpu_sample *samples;
    int64_t id = 90;
    covey_seeds seeds = {.count = 1, .ids = &id};
    assert_fails(cv_gpu_neighbor_sample(both.gpu, &seeds, 1, &samples), COVEY_ERR_RANGE, "no a 90");
    id = 1;
    assert_true(sample_on_both(&self, &options, both, &seeds, 1) > 0);
    close_samplers(both);
    close_sides(&self);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_mode_gives_the_cpus_samples),
        cmocka_unit_test(long_lists_give_the_cpus_draws),
        cmocka_unit_test(features_past_the_budget_keep_the_hottest_rows_on_the_gpu),
        cmocka_unit_test(a_node_that_the_graph_lacks_is_refused)};
    const struct CMUnitTest in_a_group[] = {
        cmocka_unit_test(workers_that_hold_only_their_own_parts_give_the_same)};
    world = world_write(3);
    if (covey_group_workers(launched_group()) > 1)
        return finish_tests(cmocka_run_group_tests(in_a_group, NULL, NULL));
    return finish_tests(cmocka_run_group_tests(tests, NULL, NULL));
}
