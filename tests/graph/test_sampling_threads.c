/* A lone sample that is large enough to be spread over threads. */
#include "support.h"

#define NODES 12000
#define EDGES ((size_t)10 * NODES)
#define SEEDS 3100

static int64_t sources[EDGES];
static int64_t targets[EDGES];
static int64_t times[EDGES];
static float weights[EDGES];

/* Edges are sorted by target and then by time, so that in one part an edge's id is its place. */
static void make_edges(void)
{
    uint64_t random = 5;
    for (size_t i = 0; i < EDGES; i++) {
        sources[i] = (int64_t)next_below(&random, NODES);
        targets[i] = (int64_t)(i * i / EDGES * NODES / EDGES);
        times[i] = (int64_t)i;
        weights[i] = (float)next_below(&random, 4);
    }
}

static const char *write_graph(int parts)
{
    covey_node_arrays nodes = {sizeof nodes, .count = NODES};
    covey_edge_arrays edges = {sizeof edges, NULL, 0, 0, EDGES, sources, targets, times, weights};
    const char *path = scratch_path(parts == 1 ? "whole" : "parted");
    assert_ok(covey_graph_write(path, &nodes, 1, &edges, 1, parts, 0));
    return path;
}

/* Checks each edge's ends against its id, and sums the sample up. */
static uint64_t digest(covey_graph *graph, covey_sampling_options options)
{
    static int64_t ids[SEEDS];
    static int64_t limits[SEEDS];
    for (size_t i = 0; i < SEEDS; i++) {
        ids[i] = (int64_t)(i * 7 % NODES);
        limits[i] = (int64_t)(i * 991 % EDGES);
    }
    covey_seeds seeds = {.count = SEEDS, .ids = ids, .times = options.draw.time ? limits : NULL};
    covey_neighbor_sampler *sampler;
    const covey_sample *sample;
    assert_ok(covey_neighbor_sampler_create(graph, &options, &sampler));
    assert_ok(covey_neighbor_sample(sampler, &seeds, 1, &sample));
    const int64_t *nodes = covey_sample_nodes(sample, 0)->ids;
    const covey_sampled_edges *edges = covey_sample_edges(sample, 0);
    assert_true(edges->count > SEEDS);
    uint64_t sum = 0;
    for (size_t node = 0; node < edges->expanded; node++) {
        for (int64_t at = edges->offsets[node]; at < edges->offsets[node + 1]; at++) {
            int64_t neighbor = nodes[edges->neighbors[at]];
            int64_t id = edges->ids ? edges->ids[at] : 0;
            assert_true(!edges->ids || (sources[id] == neighbor && targets[id] == nodes[node]));
            sum = cv_draw(cv_draw(cv_draw(sum, node), (uint64_t)neighbor), (uint64_t)id);
        }
    }
    covey_neighbor_sampler_destroy(sampler);
    return sum;
}

static void compare_threads_and_parts(void)
{
    const covey_sampling_options modes[] = {
        {.draw = {.edge_ids = false}},
        {.draw = {.edge_ids = true}},
        {.draw = {.edge_ids = true}, .induced = true},
        {.draw = {.edge_ids = true, .disjoint = true}},
        {.draw = {.edge_ids = true, .weighted = true}},
        {.draw = {.edge_ids = true, .time = COVEY_TIME_UNIFORM}},
    };
    covey_group *groups[] = {lone_group(1), lone_group(3)};
    covey_graph *graphs[2];
    assert_ok(covey_graph_open(groups[0], write_graph(3), &graphs[0]));
    assert_ok(covey_graph_open(groups[1], write_graph(1), &graphs[1]));
    for (size_t i = 0; i < CV_COUNT(modes); i++) {
        covey_sampling_options options = modes[i];
        options.size = sizeof options;
        options.hops = 2;
        options.fanouts = (int[]){4, 3};
        assert_int_equal(digest(graphs[0], options), digest(graphs[1], options));
    }
    for (size_t i = 0; i < 2; i++) {
        covey_graph_close(graphs[i]);
        covey_group_destroy(groups[i]);
    }
}

static void threads_and_ids_that_equal_their_places_change_no_sample(void **unused)
{
    make_edges();
    compare_threads_and_parts();
}

static void ids_are_read_if_only_the_last_edges_are_out_of_order(void **unused)
{
    make_edges();
    targets[EDGES - 1] = NODES - 3;
    compare_threads_and_parts();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_and_ids_that_equal_their_places_change_no_sample),
        cmocka_unit_test(ids_are_read_if_only_the_last_edges_are_out_of_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
