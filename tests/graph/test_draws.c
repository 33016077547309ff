/* The laws that neighbours are drawn by, for one hub: in a stored graph and in a caller's arrays.
 */
#include "support.h"

#include "graph/sample/hop.h"
#include "graph/sample/numbering.h"

#define MOST 40000

/* Edge i leads from node i + 1 to node 0. */
typedef struct hub {
    covey_group *group;
    covey_graph *graph;
    covey_neighbor_sampler *sampler;
    covey_workspace *workspace;
    covey_draw_mode mode;
    int fanout;
    covey_csr csr;
    int64_t offsets[2];
} hub;

static int64_t sources[MOST];
static const int64_t zeros[MOST];
static double counts[MOST];
static double expected[MOST];

static void set_up(hub *self, size_t degree, const float *weights, const int64_t *times,
                   covey_draw_mode mode, int fanout)
{
    for (size_t i = 0; i < degree; i++)
        sources[i] = (int64_t)i + 1;
    mode.edge_ids = true;
    *self = (hub){
        .group = lone_group(1), .mode = mode, .fanout = fanout, .offsets = {0, (int64_t)degree}};
    self->csr = (covey_csr){sizeof(covey_csr), 1, degree, self->offsets, sources, weights, times};
    covey_node_arrays nodes = {sizeof nodes, .count = (int64_t)degree + 1};
    covey_edge_arrays edges = {sizeof edges, NULL,  0,     0,      (int64_t)degree,
                               sources,      zeros, times, weights};
    covey_sampling_options options = {sizeof options, 1, &fanout, .draw = mode};
    assert_ok(covey_graph_write(scratch_path("hub"), &nodes, 1, &edges, 1, 1, 0));
    assert_ok(covey_graph_open(self->group, scratch_path("hub"), &self->graph));
    assert_ok(covey_neighbor_sampler_create(self->graph, &options, &self->sampler));
    assert_ok(covey_workspace_create(1, &self->workspace));
}

static void tear_down(hub *self)
{
    covey_workspace_destroy(self->workspace);
    covey_neighbor_sampler_destroy(self->sampler);
    covey_graph_close(self->graph);
    covey_group_destroy(self->group);
}

/* Returns the drawn edges' ids: from the stored graph in even trials, and from the arrays in odd.
 */
static const int64_t *draw(hub *self, uint64_t trial, int64_t time, size_t *count)
{
    const int64_t *times = self->mode.time ? &time : NULL;
    if (trial % 2) {
        covey_hop hop;
        assert_ok(covey_sample_hop(self->workspace, &self->csr, &self->mode, self->fanout, trial,
                                   &(covey_frontier){1, zeros, NULL, times}, &hop));
        *count = hop.node_count - 1;
        return hop.edge_ids;
    }
    const covey_sample *sample;
    assert_ok(covey_neighbor_sample(
        self->sampler, &(covey_seeds){trial, 0, 0, 1, zeros, NULL, times}, 1, &sample));
    *count = covey_sample_edges(sample, 0)->count;
    return covey_sample_edges(sample, 0)->ids;
}

static void tally(hub *self, uint64_t trials, int64_t time)
{
    static uint64_t last_seen[MOST];
    memset(counts, 0, sizeof counts);
    memset(last_seen, 0, sizeof last_seen);
    for (uint64_t trial = 1; trial <= trials; trial++) {
        size_t count;
        const int64_t *ids = draw(self, trial, time, &count);
        assert_int_equal(count, self->fanout);
        for (size_t i = 0; i < count; i++) {
            assert_true(self->mode.replace || last_seen[ids[i]] != trial);
            last_seen[ids[i]] = trial;
            counts[ids[i]]++;
        }
    }
}

static void all_40000_neighbours_are_equally_likely(void **unused)
{
    for (int trial = 0; trial < 4; trial++) {
        hub self;
        int fanout = trial % 2 ? 10 : 200;
        set_up(&self, MOST, NULL, NULL, (covey_draw_mode){.replace = trial / 2}, fanout);
        tally(&self, 20 * (uint64_t)MOST / (uint64_t)fanout, 0);
        for (size_t i = 0; i < MOST; i++)
            expected[i] = 20;
        assert_counts_fit(counts, expected, MOST);
        tear_down(&self);
    }
}

static void all_sets_of_a_few_neighbours_are_equally_likely(void **unused)
{
    hub self;
    double sets[64] = {0};
    set_up(&self, 6, NULL, NULL, (covey_draw_mode){0}, 3);
    for (uint64_t trial = 0; trial < 20000; trial++) {
        size_t count;
        const int64_t *ids = draw(&self, trial, 0, &count);
        sets[1 << ids[0] | 1 << ids[1] | 1 << ids[2]]++;
    }
    for (unsigned set = 0; set < 64; set++)
        expected[set] = __builtin_popcount(set) == 3 ? 1000 : 0;
    assert_counts_fit(sets, expected, 64);
    tear_down(&self);
}

/* The second set of weights makes redrawing hopeless, and so takes the path by keys. */
static void weighted_pairs_follow_the_weights_that_are_left_and_never_a_zero(void **unused)
{
    const float weights[][6] = {{0, 1, 2, 0, 5, 0}, {1, 0, 1e5f, 3, 0, 2}};
    for (int trial = 0; trial < 4; trial++) {
        const float *w = weights[trial % 2];
        bool replace = trial / 2;
        double total = (double)w[0] + w[1] + w[2] + w[3] + w[4] + w[5];
        double pairs[36] = {0};
        hub self;
        set_up(&self, 6, w, NULL, (covey_draw_mode){.weighted = true, .replace = replace}, 2);
        for (uint64_t i = 0; i < 20000; i++) {
            size_t count;
            const int64_t *ids = draw(&self, i, 0, &count);
            assert_int_equal(count, 2);
            pairs[ids[0] * 6 + ids[1]]++;
        }
        for (size_t a = 0; a < 6; a++)
            for (size_t b = 0; b < 6; b++)
                expected[a * 6 + b] = 20000 * w[a] / total *
                                      (replace ? w[b] / total : (a != b) * (w[b] / (total - w[a])));
        assert_counts_fit(pairs, expected, 36);
        tear_down(&self);
    }
}

static void a_large_weighted_draw_among_early_edges_is_even(void **unused)
{
    float weights[400];
    int64_t times[400];
    for (size_t i = 0; i < 400; i++) {
        weights[i] = i % 2 ? 0.5f : 0;
        times[i] = (int64_t)(i * 7 % 400);
        expected[i] = i % 2 && times[i] < 200 ? 600 : 0;
    }
    hub self;
    set_up(&self, 400, weights, times,
           (covey_draw_mode){COVEY_TIME_UNIFORM, true, .weighted = true}, 60);
    tally(&self, 1000, 200);
    assert_counts_fit(counts, expected, 400);
    tear_down(&self);
}

static void unsorted_and_64_bit_times_never_give_a_future_edge(void **unused)
{
    const int64_t base = INT64_C(5) << 32;
    const int64_t times[] = {base + 1, base + 9, base + 2, base + 3, base + (INT64_C(1) << 32)};
    for (uint64_t trial = 0; trial < 4; trial++) {
        hub self;
        size_t count;
        set_up(&self, 5, NULL, times, (covey_draw_mode){COVEY_TIME_LAST, trial / 2}, 2);
        const int64_t *ids = draw(&self, trial, base + 3, &count);
        assert_int_equal(count, 2);
        assert_memory_equal(ids, (trial / 2 ? (int64_t[]){0, 2} : (int64_t[]){2, 3}),
                            2 * sizeof *ids);
        draw(&self, trial, INT64_MIN, &count);
        assert_int_equal(count, 0);
        covey_hop hop;
        self.csr.sorted_by_time = true;
        assert_fails(covey_sample_hop(self.workspace, &self.csr, &self.mode, -1, 0,
                                      &(covey_frontier){1, zeros, NULL, (int64_t[]){base + 4}},
                                      &hop),
                     COVEY_ERR_ARGUMENT, "not sorted by time");
        tear_down(&self);
    }
}

/* Nodes 0 and 1 both have the neighbours 2 to 5, in each of two edge types. */
static void draws_differ_by_subgraph_node_type_hop_and_slice(void **unused)
{
    enum {
        SUBGRAPH,
        NODE,
        TYPE,
        HOP,
        SLICE,
        WAYS
    };
    covey_node_arrays nodes = {sizeof nodes, .count = 6};
    covey_edge_arrays edges[2] = {{sizeof *edges, "a", 0, 0, 8, (int64_t[]){2, 3, 4, 5, 2, 3, 4, 5},
                                   (int64_t[]){0, 0, 0, 0, 1, 1, 1, 1}}};
    edges[1] = edges[0];
    edges[1].name = "b";
    covey_edge_arrays link = {sizeof link, "c", 0, 0, 1, (int64_t[]){0}, (int64_t[]){1}};
    covey_group *group = lone_group(1);
    covey_graph *graph;
    covey_neighbor_sampler *sampler;
    covey_sampling_options options = {sizeof options, 2, (int[]){1, 1},
                                      .draw = {.disjoint = true, .edge_ids = true}};
    assert_ok(covey_graph_write(scratch_path("twins"), &nodes, 1,
                                (covey_edge_arrays[]){edges[0], edges[1], link}, 3, 1, 0));
    assert_ok(covey_graph_open(group, scratch_path("twins"), &graph));
    assert_ok(covey_neighbor_sampler_create(graph, &options, &sampler));
    double joint[WAYS][16] = {0};
    for (uint64_t step = 0; step < 3200; step++) {
        /* In the last slice, subgraph 0 reaches node 0 by the link, and expands it a hop later. */
        const covey_seeds seeds[] = {
            {step, 0, 0, 2, zeros}, {step, 1, 0, 1, zeros}, {step, 0, 0, 1, link.targets}};
        const covey_sample *samples[3];
        assert_ok(covey_neighbor_sample(sampler, seeds, 3, samples));
        const int64_t *first = covey_sample_edges(samples[0], 0)->ids;
        const int64_t *linked = covey_sample_edges(samples[2], 0)->ids;
        const int64_t others[WAYS] = {[SUBGRAPH] = first[1],
                                      [NODE] = linked[0] - 4,
                                      [TYPE] = covey_sample_edges(samples[0], 1)->ids[0],
                                      [HOP] = linked[1],
                                      [SLICE] = covey_sample_edges(samples[1], 0)->ids[0]};
        for (size_t way = 0; way < WAYS; way++)
            joint[way][first[0] * 4 + others[way]]++;
        expected[step % 16] = 200;
    }
    for (size_t way = 0; way < WAYS; way++)
        assert_counts_fit(joint[way], expected, 16);
    covey_neighbor_sampler_destroy(sampler);
    covey_graph_close(graph);
    covey_group_destroy(group);
}

static void negatives_are_uniform_and_change_with_the_step(void **unused)
{
    hub self;
    covey_neighbor_sampler *sampler;
    set_up(&self, 49, NULL, NULL, (covey_draw_mode){0}, 0);
    covey_sampling_options options = {sizeof options, 1, (int[]){0}, .negatives = 2};
    assert_ok(covey_neighbor_sampler_create(self.graph, &options, &sampler));
    memset(counts, 0, sizeof counts);
    for (uint64_t step = 0; step < 25000; step++) {
        const covey_sample *sample;
        assert_ok(covey_neighbor_sample(sampler, &(covey_seeds){step, 0, 0, 1, sources, zeros}, 1,
                                        &sample));
        const int64_t *ids = covey_sample_nodes(sample, 0)->ids;
        const covey_sampled_pairs *pairs = covey_sample_pairs(sample);
        for (size_t pair = 1; pair < 3; pair++)
            counts[ids[pairs->sources[pair]] * 50 + ids[pairs->targets[pair]]]++;
        expected[step % 2500] = 20;
    }
    assert_counts_fit(counts, expected, 2500);
    covey_neighbor_sampler_destroy(sampler);
    options.draw.weighted = true;
    options.fanouts = (int[]){1};
    assert_fails(covey_neighbor_sampler_create(self.graph, &options, &sampler), COVEY_ERR_ARGUMENT,
                 "needs weights");
    options.draw = (covey_draw_mode){COVEY_TIME_UNIFORM};
    assert_fails(covey_neighbor_sampler_create(self.graph, &options, &sampler), COVEY_ERR_ARGUMENT,
                 "needs times");
    tear_down(&self);
}

/* There is a list of each length below 300, and every fan-out that the loop serves is tried. */
static void the_loop_for_uniform_draws_picks_what_the_gpus_shared_code_picks(void **unused)
{
    enum {
        NODES = 300
    };
    static int64_t offsets[NODES + 1];
    static uint64_t neighbors[NODES * NODES];
    static int64_t ids[NODES * NODES];
    uint64_t nodes[NODES];
    int32_t subgraphs[NODES];
    for (uint32_t degree = 0; degree < NODES; degree++) {
        offsets[degree + 1] = offsets[degree] + degree;
        nodes[degree * 7 % NODES] = cv_handle(degree + 1000, degree);
        subgraphs[degree] = (int32_t)degree % 5;
    }
    for (int64_t edge = 0; edge < offsets[NODES]; edge++) {
        neighbors[edge] = 3 * (uint64_t)edge;
        ids[edge] = -edge;
    }
    cv_hop_space space = {0};
    cv_hop_result drawn = {0};
    for (size_t round = 0; round < (size_t)6 * (CV_FEW_PICKS + 1); round++) {
        size_t fanout = round / 6;
        covey_draw_mode mode = {.disjoint = round % 2, .edge_ids = round % 3};
        cv_list_view view = {offsets, neighbors, round % 3 == 1 ? ids : NULL};
        cv_hop_request request = {round, 0, (int64_t)fanout, NODES, 0, nodes, subgraphs};
        assert_ok(cv_hop_sample(&view, 0, &mode, &request, &space, &drawn));
        size_t at = 0;
        for (size_t i = 0; i < NODES; i++) {
            uint32_t degree = cv_place_row(nodes[i], 0);
            uint64_t picks[CV_FEW_PICKS];
            if (degree > fanout)
                cv_draw_few(cv_node_key(&mode, &request, i), degree, fanout, picks);
            assert_int_equal(drawn.counts.data[i], CV_MIN(degree, fanout));
            for (size_t k = 0; k < drawn.counts.data[i]; k++, at++) {
                int64_t edge = offsets[degree] + (int64_t)(degree > fanout ? picks[k] : k);
                assert_int_equal(drawn.neighbors.data[at], neighbors[edge]);
                if (mode.edge_ids)
                    assert_int_equal(drawn.edge_ids.data[at], view.ids ? ids[edge] : edge);
            }
        }
        assert_int_equal(drawn.neighbors.count, at);
        assert_int_equal(drawn.edge_ids.count, mode.edge_ids ? at : 0);
    }
    cv_hop_result_free(&drawn);
    cv_hop_space_free(&space);
}

static int32_t first_place(const cv_node_list *list, uint64_t value)
{
    for (size_t i = 0; i < list->values.count; i++)
        if (list->values.data[i] == value)
            return (int32_t)i;
    return -1;
}

static void
past_the_dense_size_numbering_is_the_same_and_its_memory_follows_the_sample(void **unused)
{
    cv_numbering numbering = {0};
    uint64_t random = 13;
    for (int round = 0; round < 12; round++) {
        bool is_large = round % 4 != 2;
        cv_node_list list = {0};
        for (int i = 0; i < 20 * (round % 3); i++)
            assert_ok(CV_PUSH(list.values, next_below(&random, 30)));
        /* So that the base reaches its last value, and runs out in the next round. */
        if (round == 4)
            numbering.base = (UINT32_C(1) << 31) - numbering.used;
        assert_ok(cv_numbering_begin(&numbering, CV_DENSE_NODES + is_large, 0, false, &list));
        for (size_t count = 1; count < 2000; count *= 3) {
            uint64_t values[2000];
            int32_t locals[2000];
            for (size_t i = 0; i < count; i++)
                values[i] = i % 2 ? next_below(&random, 300) : next_below(&random, CV_DENSE_NODES);
            int32_t next = (int32_t)list.values.count;
            assert_ok(cv_numbering_add(&numbering, values, NULL, count, &list, locals));
            for (size_t i = 0; i < count; i++) {
                assert_int_equal(locals[i], first_place(&list, values[i]));
                assert_true(locals[i] <= next);
                next += locals[i] == next;
                assert_int_equal(cv_numbering_find(&numbering, i, 0), first_place(&list, i));
            }
            assert_int_equal(list.values.count, next);
        }
        assert_true(!is_large || numbering.table.count < 8000);
        free(list.values.data);
    }
    cv_numbering_free(&numbering);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(all_40000_neighbours_are_equally_likely),
        cmocka_unit_test(all_sets_of_a_few_neighbours_are_equally_likely),
        cmocka_unit_test(weighted_pairs_follow_the_weights_that_are_left_and_never_a_zero),
        cmocka_unit_test(a_large_weighted_draw_among_early_edges_is_even),
        cmocka_unit_test(unsorted_and_64_bit_times_never_give_a_future_edge),
        cmocka_unit_test(draws_differ_by_subgraph_node_type_hop_and_slice),
        cmocka_unit_test(negatives_are_uniform_and_change_with_the_step),
        cmocka_unit_test(the_loop_for_uniform_draws_picks_what_the_gpus_shared_code_picks),
        cmocka_unit_test(
            past_the_dense_size_numbering_is_the_same_and_its_memory_follows_the_sample),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
