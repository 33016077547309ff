/* Hiding seed edges in long lists. Each worker stores its own copy of a graph. */
#include "support.h"

#include "graph/sample/stages.h"

#include <sys/mman.h>
#include <unistd.h>

#define NODES 200000
#define SEEDS 40
#define LATEST 50

static int64_t sources[NODES];
static int64_t targets[NODES];
static int64_t times[NODES];

static covey_graph *open_graph(covey_group *group, const covey_edge_arrays *edges, int parts)
{
    covey_node_arrays nodes = {sizeof nodes, .count = NODES};
    covey_graph *graph;
    assert_ok(covey_graph_write(scratch_path("hubs"), &nodes, 1, edges, 1, parts, 0));
    assert_ok(covey_graph_open(group, scratch_path("hubs"), &graph));
    return graph;
}

static const covey_sample *sample(covey_neighbor_sampler *sampler, const covey_seeds *seeds)
{
    const covey_sample *result;
    assert_ok(covey_neighbor_sample(sampler, seeds, 1, &result));
    return result;
}

/* Nodes 0 to 7 get lists on both sides of CV_HUB_DEGREE, in which most edges are repeated. Node 7's
 * are all the same edge. Returns the number of edges. */
static size_t make_hubs(void)
{
    const size_t degrees[] = {3000, CV_HUB_DEGREE - 1, CV_HUB_DEGREE, 0, 900, 20, 5000, 400};
    uint64_t random = 1;
    size_t count = 0;
    for (size_t hub = 0; hub < CV_COUNT(degrees); hub++) {
        for (size_t i = 0; i < degrees[hub]; i++, count++) {
            size_t other = hub == 7 ? 0 : next_below(&random, degrees[hub] / 3);
            sources[count] = (int64_t)(8 + other * 7919 % (NODES - 8));
            targets[count] = (int64_t)hub;
            times[count] = (int64_t)next_below(&random, LATEST);
        }
    }
    return count;
}

static void assert_same_sample(const covey_sample *indexed, const covey_sample *scanned)
{
    const covey_sampled_edges *a = covey_sample_edges(indexed, 0);
    const covey_sampled_edges *b = covey_sample_edges(scanned, 0);
    assert_true(a->count > 0 && a->count == b->count && a->expanded == b->expanded);
    assert_memory_equal(a->offsets, b->offsets, (a->expanded + 1) * sizeof *a->offsets);
    assert_memory_equal(a->neighbors, b->neighbors, a->count * sizeof *a->neighbors);
    assert_memory_equal(a->ids, b->ids, a->count * sizeof *a->ids);
}

static void compare_with_scan(covey_graph *graph, size_t edges, covey_draw_mode mode, int fanout)
{
    mode.edge_ids = true;
    covey_sampling_options options = {sizeof options, 2, (int[]){fanout, 2}, .draw = mode,
                                      .hide_seed_edges = true};
    covey_neighbor_sampler *indexing;
    covey_neighbor_sampler *scanning;
    assert_ok(covey_neighbor_sampler_create(graph, &options, &indexing));
    assert_ok(covey_neighbor_sampler_create(graph, &options, &scanning));
    sample(scanning, &(covey_seeds){0});
    for (int part = 0; part < graph->info.parts; part++)
        scanning->views[part].hubs = NULL;
    uint64_t random = (uint64_t)covey_group_rank(graph->group);
    for (uint64_t step = 0; step < 4; step++) {
        int64_t ends[2][SEEDS];
        int64_t limits[SEEDS];
        for (size_t i = 0; i < SEEDS; i++) {
            /* Every fourth seed is most likely no edge of the graph. */
            size_t edge = next_below(&random, edges);
            ends[0][i] = sources[edge];
            ends[1][i] = i % 4 ? targets[edge] : (int64_t)next_below(&random, 8);
            limits[i] = (int64_t)next_below(&random, LATEST);
        }
        covey_seeds seeds = {step, 0, 0, SEEDS, ends[0], ends[1], mode.time ? limits : NULL};
        const covey_sample *indexed = sample(indexing, &seeds);
        assert_same_sample(indexed, sample(scanning, &seeds));
    }
    covey_neighbor_sampler_destroy(indexing);
    covey_neighbor_sampler_destroy(scanning);
}

static void the_index_gives_the_samples_of_a_scan(void **unused)
{
    const covey_draw_mode modes[] = {{0},
                                     {.replace = true},
                                     {.disjoint = true},
                                     {COVEY_TIME_UNIFORM},
                                     {COVEY_TIME_LAST, .strictly_before = true}};
    const int fanouts[] = {5, 2 * CV_FEW_PICKS, CV_HUB_DEGREE - 2, COVEY_ALL_NEIGHBORS};
    size_t count = make_hubs();
    covey_edge_arrays edges = {sizeof edges, .count = (int64_t)count, sources, targets,
                               times,        .undirected = true};
    covey_graph *graph = open_graph(launched_group(), &edges, 4);
    for (size_t mode = 0; mode < CV_COUNT(modes); mode++)
        for (size_t fanout = 0; fanout < CV_COUNT(fanouts); fanout++)
            compare_with_scan(graph, count, modes[mode], fanouts[fanout]);
    covey_graph_close(graph);
}

static void protect(const uint64_t *first, size_t count, int access)
{
    uintptr_t begin = (uintptr_t)first & -(uintptr_t)sysconf(_SC_PAGESIZE);
    assert_int_equal(mprotect((void *)begin, (uintptr_t)(first + count) - begin, access), 0);
}

/* In this star an edge's id is its place in the hub's list. */
static void a_draw_reads_only_the_drawn_edges_of_a_hub(void **unused)
{
    for (size_t i = 0; i < NODES - 1; i++) {
        sources[i] = NODES - 1 - (int64_t)i;
        targets[i] = 0;
    }
    covey_edge_arrays edges = {sizeof edges, .count = NODES - 1, sources, targets};
    covey_group *group = lone_group(1);
    covey_graph *graph = open_graph(group, &edges, 1);
    covey_sampling_options options = {sizeof options, 1, (int[]){5}, .draw = {.edge_ids = true},
                                      .hide_seed_edges = true};
    covey_neighbor_sampler *sampler;
    assert_ok(covey_neighbor_sampler_create(graph, &options, &sampler));
    covey_seeds seeds = {.count = SEEDS, .ids = sources + 1000, .targets = targets};
    int64_t drawn[5];
    memcpy(drawn, covey_sample_edges(sample(sampler, &seeds), 0)->ids, sizeof drawn);

    const uint64_t *list = sampler->views[0].neighbors;
    protect(list, NODES - 1, PROT_NONE);
    for (size_t i = 0; i < CV_COUNT(drawn); i++)
        protect(list + drawn[i], 1, PROT_READ);
    assert_memory_equal(covey_sample_edges(sample(sampler, &seeds), 0)->ids, drawn, sizeof drawn);
    protect(list, NODES - 1, PROT_READ);
    covey_neighbor_sampler_destroy(sampler);
    covey_graph_close(graph);
    covey_group_destroy(group);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_index_gives_the_samples_of_a_scan),
        cmocka_unit_test(a_draw_reads_only_the_drawn_edges_of_a_hub),
    };
    launched_group();
    return finish_tests(cmocka_run_group_tests(tests, NULL, NULL));
}
