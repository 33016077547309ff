/* One hop, merge and relabel, on a caller's arrays. */
#include "support.h"

#define IDS(...) ((int64_t[]){__VA_ARGS__})
#define assert_ids(values, ...)                                                                    \
    assert_memory_equal(values, IDS(__VA_ARGS__), sizeof IDS(__VA_ARGS__))

static covey_workspace *spaces[3];

/* Node 0 has 1 and 2; node 1 has none; node 2 has 1 and 3; node 3 has 2 and 4; node 4 has 4. */
static const int64_t offsets[] = {0, 2, 2, 4, 6, 7};
static const int64_t neighbors[] = {1, 2, 1, 3, 2, 4, 4};
static const covey_csr graph = {sizeof graph, 5, 7, offsets, neighbors};

static covey_status hop_over(const covey_csr *csr, covey_draw_mode mode, int64_t fanout,
                             covey_frontier frontier, covey_hop *hop)
{
    return covey_sample_hop(spaces[0], csr, &mode, fanout, 0, &frontier, hop);
}

static void a_hop_gives_the_seeds_and_then_their_neighbours(void **unused)
{
    covey_hop hop;
    covey_frontier frontier = {3, IDS(2, 1, 4)};
    assert_ok(hop_over(&graph, (covey_draw_mode){.edge_ids = true}, 2, frontier, &hop));
    assert_ids(hop.nodes, 2, 1, 4, 1, 3, 4);
    assert_ids(hop.offsets, 3, 5, 5, 6);
    assert_ids(hop.edge_ids, 2, 3, 6);
    assert_ok(hop_over(&graph, (covey_draw_mode){0}, -1, (covey_frontier){3, hop.nodes + 3}, &hop));
    assert_ids(hop.nodes, 1, 3, 4, 2, 4, 4);
    assert_ok(hop_over(&graph, (covey_draw_mode){.replace = true}, 3, frontier, &hop));
    assert_ids(hop.offsets, 3, 6, 6, 9);
    assert_ok(hop_over(&graph, (covey_draw_mode){0}, 0, frontier, &hop));
    assert_ids(hop.offsets, 3, 3, 3, 3);

    covey_csr timed = graph;
    timed.node_times = IDS(0, 7, 5, 1, 9);
    timed.node_time_count = 5;
    frontier.times = IDS(7, 7, 7);
    assert_ok(hop_over(&timed, (covey_draw_mode){COVEY_TIME_LAST}, 1, frontier, &hop));
    assert_int_equal(hop.node_count, 4);
    assert_int_equal(hop.nodes[3], 1);
}

static void owners_merge_to_what_one_process_draws(void **unused)
{
    enum {
        ITEMS = 10000
    };
    static int64_t ids[ITEMS];
    static int64_t subgraphs[ITEMS];
    static int64_t owners[ITEMS];
    static int64_t orders[ITEMS];
    static int64_t shares[2][2][ITEMS];
    size_t sizes[2] = {0};
    uint64_t random = 14;
    for (size_t j = 0; j < ITEMS; j++) {
        ids[j] = (int64_t)next_below(&random, 5);
        subgraphs[j] = (int64_t)next_below(&random, 1000);
        owners[j] = ids[j] % 2;
        orders[j] = (int64_t)sizes[owners[j]]++;
        shares[owners[j]][0][orders[j]] = ids[j];
        shares[owners[j]][1][orders[j]] = subgraphs[j];
    }
    covey_draw_mode mode = {.replace = true, .disjoint = true, .edge_ids = true};
    covey_hop hops[3] = {0};
    covey_hop whole;
    covey_merged merged;
    for (size_t w = 0; w < 2; w++)
        assert_ok(covey_sample_hop(spaces[w + 1], &graph, &mode, 3, 0,
                                   &(covey_frontier){sizes[w], shares[w][0], shares[w][1]},
                                   &hops[w]));
    assert_ok(hop_over(&graph, mode, 3, (covey_frontier){ITEMS, ids, subgraphs}, &whole));
    assert_ok(covey_merge_hops(spaces[0], hops, 3, owners, orders, subgraphs, ITEMS, &merged));
    assert_int_equal(merged.count, whole.node_count - ITEMS);
    assert_memory_equal(merged.nodes, whole.nodes + ITEMS, merged.count * 8);
    assert_memory_equal(merged.edge_ids, whole.edge_ids, merged.count * 8);
    for (size_t j = 0; j < ITEMS; j++) {
        assert_int_equal(merged.counts[j], whole.offsets[j + 1] - whole.offsets[j]);
        for (int64_t at = whole.offsets[j]; at < whole.offsets[j + 1]; at++)
            assert_int_equal(merged.subgraphs[at - ITEMS], subgraphs[j]);
    }
    assert_fails(covey_merge_hops(spaces[0], hops, 3, IDS(2), IDS(0), NULL, 1, &merged),
                 COVEY_ERR_RANGE, "seed 0 of hop 2");
}

static void local_ids_go_to_the_seeds_and_then_by_first_appearance(void **unused)
{
    int64_t rows[4];
    int64_t columns[4];
    size_t count;
    covey_relabel_nodes nodes = {5, 2, IDS(2, 3), 4, IDS(1, 3, 2, 4), IDS(0, 0, 1, 1)};
    assert_ok(covey_relabel(spaces[0], &nodes, IDS(2, 2), 2, false, false, rows, columns));
    assert_ids(rows, 0, 0, 1, 1);
    assert_ids(columns, 2, 1, 0, 3);
    assert_ids(covey_relabeled_nodes(spaces[0], 0, &count), 2, 3, 1, 4);
    assert_int_equal(count, 4);
    assert_ok(covey_relabel(spaces[0], &nodes, IDS(2, 2), 2, true, true, rows, columns));
    assert_ids(rows, 2, 3, 4, 5);
    assert_ids(columns, 0, 0, 1, 1);
}

static void a_repeated_seed_keeps_its_places_and_edges_lead_to_the_first(void **unused)
{
    int64_t rows[4];
    int64_t columns[4];
    covey_relabel_nodes nodes = {9, 3, IDS(2, 2, 3), 4, IDS(7, 7, 2, 3)};
    assert_ok(covey_relabel(spaces[0], &nodes, IDS(1, 1, 1, 1), 4, false, false, rows, columns));
    assert_ids(rows, 0, 1, 2, 3);
    assert_ids(columns, 3, 3, 0, 2);
}

static void types_are_consumed_by_hop_then_edge_type_then_node(void **unused)
{
    int64_t out[3][2][3];
    covey_relabel_nodes nodes[] = {{9, 1, IDS(5), 4, IDS(6, 8, 5, 6)},
                                   {9, 0, NULL, 3, IDS(5, 1, 1)}};
    covey_relabel_edges edges[] = {{0, 0, IDS(1, 1), (size_t[]){1, 1}, out[0][0], out[0][1]},
                                   {0, 1, IDS(2, 1), (size_t[]){1, 1}, out[1][0], out[1][1]},
                                   {1, 0, IDS(0, 2), (size_t[]){0, 2}, out[2][0], out[2][1]}};
    assert_ok(covey_relabel_typed(spaces[0], nodes, 2, edges, 3, 2, false, false));
    assert_ids(out[0][0], 0, 1);
    assert_ids(out[0][1], 1, 2);
    assert_ids(out[1][0], 0, 0, 1);
    assert_ids(out[1][1], 0, 1, 1);
    assert_ids(out[2][0], 1, 1);
    assert_ids(out[2][1], 0, 1);
    edges[2].hop_sizes = (size_t[]){2, 0};
    assert_fails(covey_relabel_typed(spaces[0], nodes, 2, edges, 3, 2, false, false),
                 COVEY_ERR_RANGE, "frontier of 0");
}

static void arrays_that_do_not_fit_are_refused(void **unused)
{
    covey_hop hop;
    int64_t out[4];
    covey_csr broken = graph;
    covey_frontier first = {1, IDS(0), NULL, IDS(0)};
    assert_fails(hop_over(&graph, (covey_draw_mode){0}, 1, (covey_frontier){1, IDS(5)}, &hop),
                 COVEY_ERR_RANGE, "ids[0] is 5");
    broken.weights = (float[]){1, -1};
    assert_fails(hop_over(&broken, (covey_draw_mode){.weighted = true}, 1, first, &hop),
                 COVEY_ERR_RANGE, "weights[1]");
    broken.node_times = IDS(0, 0);
    broken.node_time_count = 2;
    assert_fails(hop_over(&broken, (covey_draw_mode){COVEY_TIME_LAST}, 1, first, &hop),
                 COVEY_ERR_RANGE, "no node time");
    broken.edges = 1;
    assert_fails(hop_over(&broken, (covey_draw_mode){0}, 1, first, &hop), COVEY_ERR_RANGE,
                 "offsets 0 to 2");
    covey_relabel_nodes nodes = {5, 1, IDS(2), 2, IDS(1, 3)};
    assert_fails(covey_relabel(spaces[0], &nodes, IDS(3), 1, false, false, out, out + 2),
                 COVEY_ERR_RANGE, "past the 2");
    assert_fails(covey_relabel(spaces[0], &nodes, IDS(1), 1, false, false, out, out + 2),
                 COVEY_ERR_RANGE, "cover 1 of the 2");
    nodes.id_count = 3;
    assert_fails(covey_relabel(spaces[0], &nodes, IDS(2), 1, false, false, out, out + 2),
                 COVEY_ERR_RANGE, "sampled[1] is 3");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_hop_gives_the_seeds_and_then_their_neighbours),
        cmocka_unit_test(owners_merge_to_what_one_process_draws),
        cmocka_unit_test(local_ids_go_to_the_seeds_and_then_by_first_appearance),
        cmocka_unit_test(a_repeated_seed_keeps_its_places_and_edges_lead_to_the_first),
        cmocka_unit_test(types_are_consumed_by_hop_then_edge_type_then_node),
        cmocka_unit_test(arrays_that_do_not_fit_are_refused),
    };
    for (size_t i = 0; i < CV_COUNT(spaces); i++)
        assert_ok(covey_workspace_create(2, &spaces[i]));
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    for (size_t i = 0; i < CV_COUNT(spaces); i++)
        covey_workspace_destroy(spaces[i]);
    return failures;
}
