#include "support.h"

#include "graph/store/open.h"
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

static covey_status read_loops(void *context, uint64_t first, size_t count, cv_edge *edges)
{
    return COVEY_OK;
}

/* Opens a graph of version 2 with one of its manifest's members replaced, and uses every array. */
static covey_status use_edited(const char *types, size_t type, const char *member, const char *text)
{
    const char *path = scratch_path("labelled/" CV_GRAPH_MANIFEST);
    json_t *sound;
    assert_ok(cv_manifest_read(path, CV_GRAPH_FORMAT, CV_GRAPH_VERSION, &sound));
    json_t *edited = json_deep_copy(sound);
    json_object_set_new(json_array_get(json_object_get(edited, types), type), member,
                        json_loads(text, JSON_DECODE_ANY, NULL));
    assert_ok(cv_manifest_write(path, CV_GRAPH_FORMAT, CV_GRAPH_VERSION, edited));
    covey_group *group = lone_group(1);
    covey_graph *graph = NULL;
    covey_status status = covey_graph_open(group, scratch_path("labelled"), &graph);
    for (size_t i = 0; status == COVEY_OK && i < graph->arrays.count; i++)
        status = cv_graph_use(graph, graph->arrays.data[i]);
    covey_graph_close(graph);
    covey_group_destroy(group);
    assert_ok(cv_manifest_write(path, CV_GRAPH_FORMAT, CV_GRAPH_VERSION, sound));
    json_decref(edited);
    json_decref(sound);
    return status;
}

static void labels_and_splits_that_contradict_the_manifest_are_refused(void **unused)
{
    const int32_t labelled[2] = {0};
    const cv_node_source nodes[] = {
        {.name = "a", .count = 2, .labels = labelled, .quantities = (const float[]){1, 5}},
        {.name = "b",
         .count = 2,
         .labels = labelled,
         .classes = 2,
         .class_names = (const char *const[]){"x", "y"},
         .label_sets = (const uint32_t[]){1, 3}}};
    const cv_edge_source edges = {
        .name = "e", .count = 1, .splits = (const uint8_t[]){COVEY_SPLIT_VAL}, .read = read_loops};
    cv_staging staging = {0};
    assert_ok(cv_staging_begin(scratch_path("labelled"), &staging));
    assert_ok(cv_graph_build(&(cv_graph_source){nodes, 2, &edges, 1, .parts = 1}, &staging));
    cv_staging_end(&staging);
    assert_ok(use_edited("node_types", 1, "label_sets", "[\"x\", \"y\", \"z\"]"));
    assert_fails(use_edited("node_types", 1, "label_sets", "[\"x\"]"), COVEY_ERR_INPUT,
                 "label-sets.npy: damaged: a value is out of range");
    assert_fails(use_edited("node_types", 1, "label_sets", "[]"), COVEY_ERR_INPUT,
                 "list of labels");
    assert_fails(use_edited("node_types", 0, "classes", "[\"x\"]"), COVEY_ERR_INPUT, "a node type");
    assert_fails(use_edited("node_types", 0, "quantities", "{\"center\": 1, \"scale\": 0}"),
                 COVEY_ERR_INPUT, "the scaling of quantities");
    assert_fails(use_edited("edge_types", 0, "splits", "false"), COVEY_ERR_INPUT, "edges0.splits");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sorting_through_small_buckets_on_any_threads_gives_the_same_files),
        cmocka_unit_test(two_types_may_not_share_a_name),
        cmocka_unit_test(labels_and_splits_that_contradict_the_manifest_are_refused),
        cmocka_unit_test(bad_arrays_are_refused_and_leave_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
