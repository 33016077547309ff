#include "support.h"

#include "graph/write/build.h"
#include "io/manifest.h"

#include <math.h>

/* A third of the edges end at node 3, whose list is then longer than any small bucket. */
static covey_status read_edges(void *context, uint64_t first, size_t count, cv_edge *edges)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t random = cv_mix(first + i);
        edges[i].source = (uint32_t)next_below(&random, 200);
        edges[i].target = next_below(&random, 3) ? (uint32_t)next_below(&random, 200) : 3;
        edges[i].time = (int64_t)next_below(&random, 50);
        edges[i].weight = (float)next_below(&random, 9);
    }
    return COVEY_OK;
}

/* The manifest has every array's checksum. */
static json_t *build(const cv_edge_source *edges, size_t sort_items, int threads)
{
    cv_staging staging = {0};
    json_t *manifest;
    cv_graph_source source = {
        &(cv_node_source){"node", 210}, 1, edges, 1, 3, 0, threads, sort_items};
    assert_ok(cv_staging_begin(scratch_path("built"), &staging));
    assert_ok(cv_graph_build(&source, &staging));
    cv_staging_end(&staging);
    assert_ok(cv_json_read(scratch_path("built/" CV_GRAPH_MANIFEST), &manifest));
    return manifest;
}

static void sorting_through_small_buckets_on_any_threads_gives_the_same_files(void **unused)
{
    for (int form = 0; form < 5; form++) {
        cv_edge_source edges = {"edge",
                                .count = 9001,
                                .has_times = form == 1 || form == 4,
                                .has_weights = form == 2 || form == 4,
                                .undirected = form >= 2,
                                .drop_repeats = form == 3,
                                .read = read_edges};
        json_t *at_once = build(&edges, 0, 1);
        for (size_t items = 1; items < 3000; items *= 37) {
            json_t *in_buckets = build(&edges, items, 2 + form);
            assert_true(json_equal(in_buckets, at_once));
            json_decref(in_buckets);
        }
        json_decref(at_once);
    }
}

static void bad_arrays_are_refused_and_leave_nothing(void **unused)
{
    const char *folder = scratch_path("refused");
    const int64_t ends[] = {0, 1, 2};
    const struct {
        covey_node_arrays nodes;
        covey_edge_arrays edges;
        const char *message;
    } cases[] = {
        {{.count = 2}, {.count = 3, .sources = ends, .targets = ends}, "sources[2] is not a node"},
        {{.count = 2}, {.count = 1, .sources = ends, .targets = (int64_t[]){-1}}, "targets[0]"},
        {{.count = 2},
         {.count = 1, .sources = ends, .targets = ends, .weights = (float[]){-1}},
         "weights[0]"},
        {{.count = 2, .feature_count = 1, .features = (float[]){0, NAN}},
         {0},
         "features[1] is not finite"},
        {{.count = 2, .classes = 2, .labels = (int32_t[]){0, 2}}, {0}, "labels[1]"},
        {{.count = 1, .classes = 2, .labels = (int32_t[]){-1}, .splits = (uint8_t[]){1}},
         {0},
         "splits[0]"},
    };
    for (size_t i = 0; i < CV_COUNT(cases); i++) {
        covey_node_arrays nodes = cases[i].nodes;
        covey_edge_arrays edges = cases[i].edges;
        nodes.size = sizeof nodes;
        edges.size = sizeof edges;
        assert_fails(covey_graph_write(folder, &nodes, 1, &edges, 1, 2, 0), COVEY_ERR_RANGE,
                     cases[i].message);
        assert_false(cv_path_exists(folder));
    }
}

static void two_types_may_not_share_a_name(void **unused)
{
    const char *folder = scratch_path("named");
    covey_node_arrays nodes[] = {{sizeof *nodes, "u", 1}, {sizeof *nodes, "v", 1}};
    covey_edge_arrays edges[] = {{sizeof *edges, "a", 0, 1, .undirected = true},
                                 {sizeof *edges, "rev_a", 1, 0}};
    assert_fails(covey_graph_write(folder, nodes, 2, edges, 2, 1, 0), COVEY_ERR_ARGUMENT,
                 "two types are named \"rev_a\"");
    nodes[1].name = "u";
    assert_fails(covey_graph_write(folder, nodes, 2, edges, 1, 1, 0), COVEY_ERR_ARGUMENT,
                 "two types are named \"u\"");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sorting_through_small_buckets_on_any_threads_gives_the_same_files),
        cmocka_unit_test(two_types_may_not_share_a_name),
        cmocka_unit_test(bad_arrays_are_refused_and_leave_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
