/* A group's samples, under every partitioning, equal one process's. Each worker stores its own
 * copy. */
#include "graph/world.h"

#include "graph/partition/partition.h"
#include "graph/store/open.h"

#define SLICES 4

static covey_graph *whole;

static void assert_same(const void *a, const void *b, size_t count, size_t item_bytes)
{
    if (count == 0)
        return;
    assert_true((a == NULL) == (b == NULL));
    if (a && b)
        assert_memory_equal(a, b, count * item_bytes);
}

static void assert_same_rows(const float *const *a, const float *const *b, size_t count)
{
    assert_true(count == 0 || (a == NULL) == (b == NULL));
    for (size_t i = 0; a && b && i < count; i++)
        assert_same(a[i], b[i], WORLD_FEATURES, sizeof(float));
}

static void assert_same_sample(const covey_sample *mine, const covey_sample *expected, size_t hops)
{
    for (int type = 0; type < WORLD_NODE_TYPES; type++) {
        const covey_sampled_nodes *a = covey_sample_nodes(mine, type);
        const covey_sampled_nodes *b = covey_sample_nodes(expected, type);
        assert_int_equal(a->count, b->count);
        assert_same(a->ids, b->ids, a->count, 8);
        assert_same(a->hop_counts, b->hop_counts, hops + 1, 8);
        assert_same(a->subgraphs, b->subgraphs, a->count, 4);
        assert_same(a->labels, b->labels, (size_t)a->hop_counts[0], 4);
        assert_same_rows(a->features, b->features, a->count);
    }
    for (int type = 0; type < WORLD_EDGE_TYPES; type++) {
        const covey_sampled_edges *a = covey_sample_edges(mine, type);
        const covey_sampled_edges *b = covey_sample_edges(expected, type);
        assert_true(a->count == b->count && a->expanded == b->expanded);
        assert_same(a->offsets, b->offsets, a->expanded + 1, 8);
        assert_same(a->neighbors, b->neighbors, a->count, 4);
        assert_same(a->hop_counts, b->hop_counts, hops, 8);
        assert_same(a->ids, b->ids, a->count, 8);
        assert_same_rows(a->features, b->features, a->count);
    }
    const covey_sampled_pairs *a = covey_sample_pairs(mine);
    const covey_sampled_pairs *b = covey_sample_pairs(expected);
    assert_int_equal(a->count, b->count);
    assert_same(a->sources, b->sources, a->count, 4);
    assert_same(a->targets, b->targets, a->count, 4);
}

/* With 1 to 4 slices, some workers have none. */
static void compare_case(covey_graph *shared, uint64_t number)
{
    world_case drawn;
    covey_neighbor_sampler *samplers[2];
    world_draw_case(number, &drawn);
    assert_ok(covey_neighbor_sampler_create(shared, &drawn.options, &samplers[0]));
    assert_ok(covey_neighbor_sampler_create(whole, &drawn.options, &samplers[1]));
    for (uint64_t step = 0; step < 2; step++) {
        world_seeds own[SLICES];
        covey_seeds seeds[SLICES];
        const covey_sample *samples[SLICES];
        int first;
        int count;
        covey_group_slices(launched_group(), 1 + (int)((number / 2 + step) % SLICES), &first,
                           &count);
        for (int i = 0; i < count; i++) {
            world_draw_seeds(&drawn, step, (uint64_t)first + (uint64_t)i, &own[i]);
            seeds[i] = own[i].seeds;
        }
        assert_ok(covey_neighbor_sample(samplers[0], seeds, (size_t)count, samples));
        for (int i = 0; i < count; i++) {
            const covey_sample *expected;
            assert_ok(covey_neighbor_sample(samplers[1], &seeds[i], 1, &expected));
            assert_same_sample(samples[i], expected, (size_t)drawn.options.hops);
        }
    }
    covey_neighbor_sampler_destroy(samplers[0]);
    covey_neighbor_sampler_destroy(samplers[1]);
}

static covey_graph *open_parted(cv_method method, int parts)
{
    covey_graph *shared = NULL;
    cv_partition_quality quality;
    assert_ok(cv_graph_partition(whole, method, parts, 0, scratch_path("parted"), &quality));
    assert_ok(covey_graph_open(launched_group(), scratch_path("parted"), &shared));
    assert_string_equal(covey_graph_describe(shared)->fingerprint,
                        covey_graph_describe(whole)->fingerprint);
    return shared;
}

/* With 2 parts, some workers have none. */
static void every_mode_equals_one_process_under_every_method(void **unused)
{
    uint64_t number = 1000;
    for (cv_method method = COVEY_HAVE_METIS ? CV_METHOD_METIS : CV_METHOD_STREAM;
         method <= CV_METHOD_HASH; method++) {
        for (int parts = 2; parts <= 7; parts += 5) {
            covey_graph *shared = open_parted(method, parts);
            if (method == CV_METHOD_STREAM)
                shared->most_mapped_bytes = 0;
            for (size_t cache = 0; cache < 3; cache++) {
                covey_graph_set_cache(shared, cache * cache * cache * 2000);
                for (int i = 0; i < 40; i++)
                    compare_case(shared, number++);
            }
            covey_graph_close(shared);
        }
    }
}

static covey_status sample_node(covey_neighbor_sampler *sampler, int64_t id)
{
    const covey_sample *sample;
    return covey_neighbor_sample(sampler, &(covey_seeds){.count = 1, .ids = &id}, 1, &sample);
}

static void one_bad_seed_fails_all_workers_and_the_cache_saves_bytes(void **unused)
{
    covey_group *group = launched_group();
    covey_graph *shared = open_parted(CV_METHOD_HASH, 5);
    covey_neighbor_sampler *sampler;
    covey_sampling_options options = COVEY_SAMPLING_OPTIONS_INIT;
    options.hops = 1;
    options.fanouts = (int[]){COVEY_ALL_NEIGHBORS};
    options.node_features = true;
    assert_ok(covey_neighbor_sampler_create(shared, &options, &sampler));
    bool is_last = covey_group_rank(group) + 1 == covey_group_workers(group);
    assert_fails(sample_node(sampler, is_last ? -1 : 1), COVEY_ERR_RANGE, "has no a -1");
    uint64_t sent[3];
    covey_graph_set_cache(shared, 1 << 20);
    for (size_t round = 0; round < CV_COUNT(sent); round++) {
        sent[round] = cv_group_traffic(group).bytes;
        if (round < 2)
            assert_ok(sample_node(sampler, 1));
    }
    assert_true(covey_group_workers(group) == 1 ? sent[2] == 0
                                                : sent[2] - sent[1] < sent[1] - sent[0]);
    covey_neighbor_sampler_destroy(sampler);
    covey_graph_close(shared);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_mode_equals_one_process_under_every_method),
        cmocka_unit_test(one_bad_seed_fails_all_workers_and_the_cache_saves_bytes),
    };
    covey_group *lone = lone_group(1);
    launched_group();
    assert_ok(covey_graph_open(lone, world_write(1), &whole));
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    covey_graph_close(whole);
    covey_group_destroy(lone);
    return finish_tests(failures);
}
