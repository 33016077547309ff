/* Holds one process's samples, in every mode, against the raw arrays. */
#include "graph/world.h"

typedef struct trial {
    const covey_sampling_options *options;
    const covey_seeds *seeds;
    const covey_sample *sample;
    bool disjoint;
} trial;

typedef struct neighbor_edge {
    int64_t id;
    int64_t neighbor;
    int64_t time;
} neighbor_edge;

static size_t edges_checked;

static size_t seed_of(const trial *self, size_t pair)
{
    size_t count = self->seeds->count;
    return pair < count ? pair : (pair - count) / (size_t)self->options->negatives;
}

static int64_t latest_for(const trial *self, int32_t subgraph)
{
    const covey_seeds *seeds = self->seeds;
    if (!self->options->draw.time)
        return INT64_MAX;
    int64_t time = seeds->times ? seeds->times[seed_of(self, (size_t)subgraph)]
                                : world_nodes[seeds->type].times[seeds->ids[subgraph]];
    return time - self->options->draw.strictly_before;
}

static bool is_hidden(const trial *self, int type, int64_t source, int64_t target)
{
    const covey_seeds *seeds = self->seeds;
    const covey_edge_arrays *own = &world_edges[type];
    const covey_edge_arrays *seed = &world_edges[seeds->type];
    bool along = own->source == seed->source && own->target == seed->target;
    bool against = own->source == seed->target && own->target == seed->source;
    for (size_t i = 0; self->options->hide_seed_edges && i < seeds->count; i++)
        if ((along && source == seeds->ids[i] && target == seeds->targets[i]) ||
            (against && target == seeds->ids[i] && source == seeds->targets[i]))
            return true;
    return false;
}

/* A node's edges that the mode allows, in order of time and then of id. */
static size_t allowed_edges(const trial *self, int type, int64_t node, int32_t subgraph,
                            neighbor_edge *list)
{
    const covey_edge_arrays *edges = &world_edges[type];
    bool out = self->options->out_edges;
    const int64_t *node_times = world_nodes[out ? edges->target : edges->source].times;
    size_t count = 0;
    for (int64_t id = 0; id < edges->count; id++) {
        int64_t source = edges->sources[id];
        int64_t target = edges->targets[id];
        bool matches =
            (out ? source : target) == node || (type == 0 && (out ? target : source) == node);
        neighbor_edge found = {
            id, (out ? source : target) == node ? (out ? target : source) : (out ? source : target),
            INT64_MIN};
        if (!matches || is_hidden(self, type, source, target))
            continue;
        found.time = CV_MAX(edges->times ? edges->times[id] : INT64_MIN,
                            node_times ? node_times[found.neighbor] : INT64_MIN);
        bool weighs =
            !self->options->draw.weighted || self->options->induced || edges->weights[id] > 0;
        if (found.time > latest_for(self, subgraph) || !weighs)
            continue;
        size_t at = count++;
        for (; at > 0 && list[at - 1].time > found.time; at--)
            list[at] = list[at - 1];
        list[at] = found;
    }
    return count;
}

/* A node's first local id, or -1. */
static int64_t local_of(const trial *self, const covey_sampled_nodes *nodes, int64_t id,
                        int32_t subgraph)
{
    for (size_t i = 0; i < nodes->count; i++)
        if (nodes->ids[i] == id && (!self->disjoint || nodes->subgraphs[i] == subgraph))
            return (int64_t)i;
    return -1;
}

/* `fanout` is what the node was expanded with. */
static void check_list(const trial *self, int type, size_t local, int fanout)
{
    const covey_draw_mode *mode = &self->options->draw;
    const covey_edge_arrays *arrays = &world_edges[type];
    bool out = self->options->out_edges;
    const covey_sampled_nodes *nodes =
        covey_sample_nodes(self->sample, out ? arrays->source : arrays->target);
    const covey_sampled_nodes *others =
        covey_sample_nodes(self->sample, out ? arrays->target : arrays->source);
    const covey_sampled_edges *edges = covey_sample_edges(self->sample, type);
    int32_t subgraph = self->disjoint ? nodes->subgraphs[local] : 0;
    neighbor_edge list[WORLD_MOST];
    size_t degree = 0;
    for (size_t i = 0, all = allowed_edges(self, type, nodes->ids[local], subgraph, list); i < all;
         i++)
        if (!self->options->induced || local_of(self, others, list[i].neighbor, subgraph) >= 0)
            list[degree++] = list[i];

    bool draws_again = mode->replace && fanout > 0 && degree > 0;
    size_t count =
        draws_again || (fanout >= 0 && (size_t)fanout < degree) ? (size_t)fanout : degree;
    size_t earliest = mode->time == COVEY_TIME_LAST && count < degree ? degree - count : 0;
    bool in_order = (mode->time == COVEY_TIME_LAST && !draws_again) || fanout < 0 ||
                    (count == degree && !draws_again && !mode->weighted);
    assert_int_equal(edges->offsets[local + 1] - edges->offsets[local], count);
    bool used[WORLD_MOST] = {0};
    for (size_t k = 0; k < count; k++, edges_checked++) {
        size_t e = (size_t)edges->offsets[local] + k;
        size_t at = in_order ? degree - count + k : earliest;
        while (!in_order && at < degree &&
               (used[at] || list[at].neighbor != others->ids[edges->neighbors[e]] ||
                (edges->ids && list[at].id != edges->ids[e])))
            at++;
        assert_true(at < degree);
        assert_int_equal(edges->neighbors[e], local_of(self, others, list[at].neighbor, subgraph));
        assert_true(!edges->ids || edges->ids[e] == list[at].id);
        used[at] = !draws_again;
        if (self->options->edge_features && arrays->feature_count)
            assert_memory_equal(edges->features[e], arrays->features + list[at].id * WORLD_FEATURES,
                                WORLD_FEATURES * sizeof(float));
    }
}

/* Replays the hops, checking the counts, and that new nodes come in order of first appearance. */
static void check_hops(const trial *self)
{
    const covey_sampling_options *options = self->options;
    int64_t begins[WORLD_NODE_TYPES] = {0};
    int64_t known[WORLD_NODE_TYPES];
    for (int t = 0; t < WORLD_NODE_TYPES; t++)
        known[t] = covey_sample_nodes(self->sample, t)->hop_counts[0];
    for (int hop = 0; hop < options->hops; hop++) {
        int64_t ends[WORLD_NODE_TYPES];
        memcpy(ends, known, sizeof ends);
        for (int type = 0; type < WORLD_EDGE_TYPES; type++) {
            const covey_sampled_edges *edges = covey_sample_edges(self->sample, type);
            int from = options->out_edges ? world_edges[type].source : world_edges[type].target;
            int to = options->out_edges ? world_edges[type].target : world_edges[type].source;
            assert_true((int64_t)edges->expanded >= ends[from]);
            for (int64_t local = begins[from]; local < ends[from]; local++)
                check_list(self, type, (size_t)local,
                           options->fanouts[options->fanouts_by_type * type * options->hops + hop]);
            assert_int_equal(edges->hop_counts[hop],
                             edges->offsets[ends[from]] - edges->offsets[begins[from]]);
            for (int64_t e = edges->offsets[begins[from]]; e < edges->offsets[ends[from]]; e++) {
                assert_true(edges->neighbors[e] <= known[to]);
                known[to] += edges->neighbors[e] == known[to];
            }
        }
        for (int t = 0; t < WORLD_NODE_TYPES; t++)
            assert_int_equal(covey_sample_nodes(self->sample, t)->hop_counts[hop + 1],
                             known[t] - ends[t]);
        memcpy(begins, ends, sizeof ends);
    }
    for (int t = 0; t < WORLD_NODE_TYPES; t++)
        assert_int_equal(covey_sample_nodes(self->sample, t)->count, known[t]);
}

static void check_pairs(const trial *self)
{
    const covey_seeds *seeds = self->seeds;
    const covey_sampled_pairs *pairs = covey_sample_pairs(self->sample);
    bool triplet = self->options->negative_kind == COVEY_NEGATIVES_TRIPLET;
    assert_int_equal(pairs->count, seeds->count * (1 + (size_t)self->options->negatives));
    for (size_t i = 0; i < 2 * pairs->count; i++) {
        size_t pair = i / 2;
        size_t seed = seed_of(self, pair);
        int type = i % 2 ? world_edges[seeds->type].target : world_edges[seeds->type].source;
        const covey_sampled_nodes *nodes = covey_sample_nodes(self->sample, type);
        int32_t local = (i % 2 ? pairs->targets : pairs->sources)[pair];
        int32_t subgraph = (int32_t)(triplet ? seed : pair);
        assert_true(local < nodes->hop_counts[0]);
        assert_int_equal(local, local_of(self, nodes, nodes->ids[local], subgraph));
        if (pair < seeds->count || (triplet && i % 2 == 0))
            assert_int_equal(nodes->ids[local], (i % 2 ? seeds->targets : seeds->ids)[seed]);
        else if (world_nodes[type].times)
            assert_true(world_nodes[type].times[nodes->ids[local]] <= latest_for(self, subgraph));
    }
}

static void check_nodes(const trial *self)
{
    for (int t = 0; t < WORLD_NODE_TYPES; t++) {
        const covey_sampled_nodes *nodes = covey_sample_nodes(self->sample, t);
        if (!self->seeds->targets)
            assert_int_equal(nodes->hop_counts[0], t == self->seeds->type ? self->seeds->count : 0);
        for (size_t i = 0; i < nodes->count; i++) {
            bool is_seed = (int64_t)i < nodes->hop_counts[0];
            if (is_seed && !self->seeds->targets)
                assert_true(nodes->ids[i] == self->seeds->ids[i] &&
                            (!self->disjoint || nodes->subgraphs[i] == (int32_t)i));
            if (is_seed && self->options->labels && world_nodes[t].labels)
                assert_int_equal(nodes->labels[i], world_nodes[t].labels[nodes->ids[i]]);
            if (self->options->node_features && world_nodes[t].features)
                assert_memory_equal(nodes->features[i],
                                    world_nodes[t].features + nodes->ids[i] * WORLD_FEATURES,
                                    WORLD_FEATURES * sizeof(float));
        }
    }
}

static void check_sample(const trial *self)
{
    check_nodes(self);
    if (self->seeds->targets)
        check_pairs(self);
    if (!self->options->induced)
        check_hops(self);
    for (int type = 0; type < WORLD_EDGE_TYPES; type++) {
        const covey_sampled_edges *edges = covey_sample_edges(self->sample, type);
        int from = self->options->out_edges ? world_edges[type].source : world_edges[type].target;
        assert_int_equal(edges->offsets[edges->expanded], edges->count);
        assert_true(!edges->count || (edges->ids != NULL) == (self->options->draw.edge_ids ||
                                                              self->options->edge_features));
        for (size_t local = 0;
             self->options->induced && local < covey_sample_nodes(self->sample, from)->count;
             local++)
            check_list(self, type, local, COVEY_ALL_NEIGHBORS);
    }
}

static covey_graph *graph;

static void every_mode_keeps_its_rules(void **unused)
{
    for (uint64_t number = 0; number < 500; number++) {
        world_case drawn;
        covey_neighbor_sampler *sampler;
        world_draw_case(number, &drawn);
        assert_ok(covey_neighbor_sampler_create(graph, &drawn.options, &sampler));
        for (uint64_t step = 0; step < 2; step++) {
            world_seeds own;
            world_draw_seeds(&drawn, step, 0, &own);
            trial self = {&drawn.options, &own.seeds, NULL,
                          drawn.options.draw.disjoint || drawn.options.draw.time};
            assert_ok(covey_neighbor_sample(sampler, &own.seeds, 1, &self.sample));
            check_sample(&self);
        }
        covey_neighbor_sampler_destroy(sampler);
    }
    assert_true(edges_checked > 100000);
}

static covey_status try_sample(covey_sampling_options options, covey_seeds seeds)
{
    covey_neighbor_sampler *sampler;
    const covey_sample *sample;
    options.size = sizeof options;
    options.hops = 2;
    options.fanouts = (int[]){3, 3};
    CV_TRY(covey_neighbor_sampler_create(graph, &options, &sampler));
    covey_status status = covey_neighbor_sample(sampler, &seeds, 1, &sample);
    for (int type = 0; status == COVEY_OK && type < WORLD_EDGE_TYPES; type++)
        assert_int_equal(covey_sample_edges(sample, type)->count, 0);
    covey_neighbor_sampler_destroy(sampler);
    return status;
}

static void seeds_without_neighbours_give_every_type_empty(void **unused)
{
    assert_ok(try_sample((covey_sampling_options){0},
                         (covey_seeds){.count = 2, .ids = (int64_t[]){88, 89}}));
    assert_ok(try_sample((covey_sampling_options){.draw.replace = true},
                         (covey_seeds){.type = 2, .count = 1, .ids = (int64_t[]){0}}));
    assert_ok(try_sample((covey_sampling_options){0}, (covey_seeds){0}));
    assert_ok(try_sample((covey_sampling_options){.negatives = 1}, (covey_seeds){.type = 4}));
}

static void what_has_no_meaning_is_refused(void **unused)
{
    const int64_t one[] = {1};
    const covey_seeds node = {.count = 1, .ids = one};
    const struct {
        covey_sampling_options options;
        covey_seeds seeds;
        const char *message;
    } cases[] = {
        {{.draw = {COVEY_TIME_LAST, .weighted = true}}, node, "cannot be weighted"},
        {{.draw.strictly_before = true}, node, "needs a time strategy"},
        {{.draw.time = COVEY_TIME_UNIFORM}, node, "needs the seeds' times"},
        {{.draw.time = COVEY_TIME_UNIFORM},
         {.count = 1, .ids = one, .targets = one},
         "seed edges' times"},
        {{0}, {.count = 1, .ids = one, .times = one}, "no time strategy"},
        {{.negatives = 1}, node, "need seed edges"},
        {{0}, {.type = 3, .count = 1, .ids = one}, "no node type 3"},
    };
    for (size_t i = 0; i < CV_COUNT(cases); i++)
        assert_fails(try_sample(cases[i].options, cases[i].seeds), COVEY_ERR_ARGUMENT,
                     cases[i].message);
    assert_fails(
        try_sample((covey_sampling_options){0}, (covey_seeds){.count = 1, .ids = (int64_t[]){90}}),
        COVEY_ERR_RANGE, "has no a 90");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_mode_keeps_its_rules),
        cmocka_unit_test(seeds_without_neighbours_give_every_type_empty),
        cmocka_unit_test(what_has_no_meaning_is_refused),
    };
    covey_group *group = lone_group(1);
    assert_ok(covey_graph_open(group, world_write(3), &graph));
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    covey_graph_close(graph);
    covey_group_destroy(group);
    return failures;
}
