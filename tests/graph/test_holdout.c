/* The holdout on random typed graphs, against a plain model of its rules. Each worker stores its
 * own copy. */
#include "support.h"

#include "graph/store/holdout.h"
#include "graph/write/build.h"

#include <math.h>

#define NODE_TYPES 3
#define STORED_TYPES 7
#define TYPES (2 * STORED_TYPES) /* the second half are the first half's reverses */
#define EDGES 150
#define MOST_NODES 20
#define NO_TIME INT64_MIN

static const size_t node_counts[NODE_TYPES] = {MOST_NODES, 9, 4};
static const struct {
    int source;
    int target;
    bool has_times;
    bool symmetric;
} shapes[STORED_TYPES] = {{0, 1, true}, {1, 0, false}, {0, 0, true}, {0, 0, true, true},
                          {1, 2, true}, {0, 1, true},  {2, 0, false}};

static cv_edge stored[STORED_TYPES][EDGES];
static uint8_t columns[STORED_TYPES][EDGES];
static int64_t node_times[MOST_NODES]; /* of type 2 */

/* An edge as its type has it, which for a reverse type is turned round. */
typedef struct edge {
    int types[2];
    uint32_t ends[2];
    int64_t time;
    bool symmetric;
} edge;

static edge edge_of(int type, size_t id)
{
    int of = type % STORED_TYPES;
    int turn = type >= STORED_TYPES;
    edge result = {.time = shapes[of].has_times ? stored[of][id].time : NO_TIME,
                   .symmetric = shapes[of].symmetric};
    result.types[turn] = shapes[of].source;
    result.types[!turn] = shapes[of].target;
    result.ends[turn] = stored[of][id].source;
    result.ends[!turn] = stored[of][id].target;
    for (int end = 0; end < 2; end++)
        if (result.types[end] == 2)
            result.time = CV_MAX(result.time, node_times[result.ends[end]]);
    return result;
}

static bool joins(edge a, edge b, bool either_way)
{
    for (int turn = 0; turn <= either_way; turn++)
        if (a.types[0] == b.types[turn] && a.types[1] == b.types[!turn] &&
            a.ends[0] == b.ends[turn] && a.ends[1] == b.ends[!turn])
            return true;
    return false;
}

static bool is_loop(edge e)
{
    return e.types[0] == e.types[1] && e.ends[0] == e.ends[1];
}

static covey_status read_edges(void *context, uint64_t first, size_t count, cv_edge *edges)
{
    memcpy(edges, (const cv_edge *)context + first, count * sizeof *edges);
    return COVEY_OK;
}

/* Times tie often, have both signs, and differ in high and low bits. */
static int64_t draw_time(uint64_t *random)
{
    return ((int64_t)next_below(random, 4) - 2) * (INT64_C(1) << 45) +
           (int64_t)next_below(random, 4);
}

static const char *write_graph(uint64_t random, int parts)
{
    static const char *const names[] = {"a", "b", "c", "d", "e", "f", "g"};
    cv_node_source nodes[NODE_TYPES];
    cv_edge_source edges[STORED_TYPES];
    for (size_t id = 0; id < MOST_NODES; id++)
        node_times[id] = draw_time(&random);
    for (int type = 0; type < NODE_TYPES; type++)
        nodes[type] = (cv_node_source){.name = names[type],
                                       .count = node_counts[type],
                                       .times = type == 2 ? node_times : NULL};
    for (int type = 0; type < STORED_TYPES; type++) {
        for (size_t id = 0; id < EDGES; id++) {
            /* Low ids are hubs, and high ones have few edges or none. */
            size_t sources = 1 + next_below(&random, node_counts[shapes[type].source]);
            stored[type][id].source = (uint32_t)next_below(&random, sources);
            stored[type][id].target =
                (uint32_t)next_below(&random, node_counts[shapes[type].target]);
            stored[type][id].time = draw_time(&random);
            columns[type][id] = (uint8_t)next_below(&random, 4);
        }
        edges[type] = (cv_edge_source){.name = names[type],
                                       .source = shapes[type].source,
                                       .target = shapes[type].target,
                                       .count = EDGES,
                                       .has_times = shapes[type].has_times,
                                       .undirected = shapes[type].symmetric,
                                       .splits = columns[type],
                                       .read = read_edges,
                                       .context = stored[type]};
    }
    cv_graph_source source = {nodes, NODE_TYPES, edges, STORED_TYPES, parts, .threads = 1};
    cv_staging staging = {0};
    assert_ok(cv_staging_begin(scratch_path("graph"), &staging));
    assert_ok(cv_graph_build(&source, &staging));
    cv_staging_end(&staging);
    return scratch_path("graph");
}

static covey_graph *open_with_reverses(covey_group *group, const char *folder)
{
    covey_graph *graph = NULL;
    cv_edges *edges;
    assert_ok(covey_graph_open(group, folder, &graph));
    assert_ok(CV_ARENA_NEW(&graph->arena, edges, (size_t)TYPES));
    for (int type = 0; type < STORED_TYPES; type++) {
        cv_edges *reverse = &edges[STORED_TYPES + type];
        *reverse = edges[type] = graph->edges[type];
        reverse->reverse_of = type;
        reverse->info.source = edges[type].info.target;
        reverse->info.target = edges[type].info.source;
        reverse->lists[0] = edges[type].lists[1];
        reverse->lists[1] = edges[type].lists[0];
    }
    graph->edges = edges;
    graph->info.edge_type_count = TYPES;
    return graph;
}

typedef struct model {
    cv_edge_splitting splitting;
    edge edges[EDGES];
    int periods[EDGES];           /* each edge's split on its own */
    int pairs[EDGES];             /* its pair's */
    int64_t instant;              /* by cutoff: where the future begins */
    int64_t horizons[MOST_NODES]; /* by time: the last that is not a source's future */
} model;

static int hashed_period(const model *self, size_t id)
{
    const cv_edge *e = &stored[self->splitting.type % STORED_TYPES][id];
    bool swaps = self->edges[id].types[0] == self->edges[id].types[1] && e->source > e->target;
    uint64_t ends =
        (uint64_t)(swaps ? e->target : e->source) << 32 | (swaps ? e->source : e->target);
    double draw = cv_unit(cv_draw(cv_key(0, CV_STREAM_HOLDOUT), ends));
    return COVEY_SPLIT_TRAIN + (draw < self->splitting.test + self->splitting.val) +
           (draw < self->splitting.test);
}

/* By time an edge is ranked among its source's. By cutoff it takes the last rank of its time. */
static int ranked_period(const model *self, size_t id, bool by_source)
{
    const edge *own = &self->edges[id];
    double count = 0;
    double rank = -!by_source;
    for (size_t i = 0; i < EDGES; i++) {
        const edge *other = &self->edges[i];
        if (is_loop(*other) || (by_source && other->ends[0] != own->ends[0]))
            continue;
        count++;
        bool is_first = other->ends[1] == own->ends[1] ? i < id : other->ends[1] < own->ends[1];
        rank += other->time == own->time ? !by_source || is_first : other->time < own->time;
    }
    const cv_edge_splitting *shares = &self->splitting;
    if ((by_source && rank == 0) || rank < (1 - shares->val - shares->test) * count - 1e-9)
        return COVEY_SPLIT_TRAIN;
    return rank < (1 - shares->test) * count - 1e-9 ? COVEY_SPLIT_VAL : COVEY_SPLIT_TEST;
}

static void find_future(model *self)
{
    bool holds_out[MOST_NODES] = {0};
    for (size_t node = 0; node < MOST_NODES; node++)
        self->horizons[node] = NO_TIME;
    self->instant = INT64_MAX;
    for (size_t id = 0; id < EDGES; id++) {
        const edge *e = &self->edges[id];
        holds_out[e->ends[0]] |= self->periods[id] >= COVEY_SPLIT_VAL;
        if (self->periods[id] == COVEY_SPLIT_TRAIN)
            self->horizons[e->ends[0]] = CV_MAX(self->horizons[e->ends[0]], e->time);
        if (self->periods[id] >= COVEY_SPLIT_VAL && self->splitting.method == CV_SPLIT_BY_CUTOFF)
            self->instant = CV_MIN(self->instant, e->time);
    }
    for (size_t node = 0; node < MOST_NODES; node++)
        if (!holds_out[node] || self->splitting.method != CV_SPLIT_BY_TIME)
            self->horizons[node] = INT64_MAX;
}

static void make_model(cv_edge_splitting splitting, model *self)
{
    for (size_t id = 0; id < EDGES; id++)
        self->edges[id] = edge_of(splitting.type, id);
    if (splitting.method == CV_SPLIT_BY_TIME && self->edges->types[0] == self->edges->types[1])
        splitting.method = CV_SPLIT_BY_CUTOFF;
    self->splitting = splitting;
    for (size_t id = 0; id < EDGES; id++) {
        const int by_method[] = {hashed_period(self, id), ranked_period(self, id, true),
                                 ranked_period(self, id, false),
                                 columns[splitting.type % STORED_TYPES][id]};
        self->periods[id] =
            is_loop(self->edges[id]) ? COVEY_SPLIT_NONE : by_method[splitting.method];
    }
    for (size_t id = 0; id < EDGES; id++) {
        self->pairs[id] = COVEY_SPLIT_NONE;
        for (size_t i = 0; i < EDGES; i++)
            if (self->periods[i] && (!self->pairs[id] || self->periods[i] < self->pairs[id]) &&
                joins(self->edges[id], self->edges[i], true))
                self->pairs[id] = self->periods[i];
    }
    find_future(self);
}

/* The earliest of a held-out pair's edges in its split stands for the pair. */
static int split_of(const model *self, size_t id, bool keeps_repeats)
{
    const edge *own = &self->edges[id];
    if (self->periods[id] != self->pairs[id])
        return COVEY_SPLIT_NONE;
    for (size_t i = 0; !keeps_repeats && self->pairs[id] >= COVEY_SPLIT_VAL && i < EDGES; i++) {
        int type = self->splitting.type % STORED_TYPES;
        bool is_timed = shapes[type].has_times;
        int64_t times[] = {is_timed ? self->edges[i].time : 0, is_timed ? own->time : 0};
        if (self->periods[i] == self->pairs[id] && joins(*own, self->edges[i], own->symmetric) &&
            (times[0] == times[1] ? i < id : times[0] < times[1]))
            return COVEY_SPLIT_NONE;
    }
    return self->pairs[id];
}

static bool is_hidden(const model *self, int type, edge e)
{
    int method = self->splitting.method;
    bool may_be_past = (method == CV_SPLIT_BY_TIME || method == CV_SPLIT_BY_CUTOFF) &&
                       shapes[type % STORED_TYPES].has_times &&
                       type % STORED_TYPES != self->splitting.type % STORED_TYPES;
    for (size_t id = 0; id < EDGES; id++)
        if (self->pairs[id] >= COVEY_SPLIT_VAL && joins(e, self->edges[id], true) &&
            !(may_be_past && e.time < self->horizons[self->edges[id].ends[0]]))
            return true;
    for (int end = 0; end < 2; end++)
        if (e.types[end] == self->edges->types[0] && e.time > self->horizons[e.ends[end]])
            return true;
    return e.time >= self->instant;
}

/* A list is in order of its stored times, which leave out its own node's. So where that node has a
 * time, another of a pair's edges may stand for it, and the pair's place in its run is open. */
static void check_run(const model *self, cv_holdout *holdout, covey_split split, int64_t counted)
{
    cv_link expected[EDGES];
    int64_t count = 0;
    for (size_t id = 0; id < EDGES; id++) {
        const edge *e = &self->edges[id];
        bool swaps = e->symmetric && e->ends[0] > e->ends[1];
        if (split_of(self, id, self->splitting.method == CV_SPLIT_BY_HASH) == (int)split)
            expected[count++] = (cv_link){e->ends[swaps], e->ends[!swaps]};
    }
    assert_int_equal(cv_holdout_size(holdout, split), count);
    assert_int_equal(counted, count);
    const cv_edge_run *run = &holdout->runs[split];
    const int64_t *bounds = run->bounds.data + covey_group_rank(holdout->graph->group);
    assert_int_equal(run->edges.count, bounds[1] - bounds[0]);
    bool is_open = self->edges->types[1] == 2 && split != COVEY_SPLIT_TRAIN;
    for (size_t i = 0; i < run->edges.count; i++) {
        int64_t at = is_open ? 0 : bounds[0] + (int64_t)i;
        while (is_open && at + 1 < count && memcmp(&expected[at], &run->edges.data[i], 8) != 0)
            at++;
        assert_memory_equal(&run->edges.data[i], &expected[at], sizeof(cv_link));
    }
    if (split == COVEY_SPLIT_TRAIN && count) {
        cv_link last;
        assert_ok(cv_holdout_pull(holdout, &(int64_t){count - 1}, 1, &last));
        assert_memory_equal(&last, &expected[count - 1], sizeof last);
    }
}

static uint32_t id_at(const covey_graph *graph, int type, int part, size_t row)
{
    return ((const uint32_t *)graph->nodes[type].arrays[CV_NODE_IDS].bases[part])[row];
}

static void check_lists(const model *self, covey_graph *graph, int type)
{
    int expected[MOST_NODES][MOST_NODES] = {{0}};
    for (size_t id = 0; id < EDGES; id++) {
        edge e = edge_of(type, id);
        bool is_shown = !is_hidden(self, type, e);
        expected[e.ends[1]][e.ends[0]] += is_shown;
        expected[e.ends[0]][e.ends[1]] += is_shown && e.symmetric && !is_loop(e);
    }
    cv_lists *lists = graph->edges[type].lists[0];
    assert_int_equal(lists->node_type, edge_of(type, 0).types[1]);
    assert_int_equal(lists->neighbor_type, edge_of(type, 0).types[0]);
    assert_ok(cv_graph_use(graph, &graph->nodes[lists->node_type].arrays[CV_NODE_IDS]));
    assert_ok(cv_graph_use(graph, &lists->arrays[CV_OFFSETS]));
    assert_ok(cv_graph_use(graph, &lists->arrays[CV_NEIGHBORS]));
    for (int part = covey_group_rank(graph->group); part < graph->info.parts;
         part += covey_group_workers(graph->group)) {
        const int64_t *offsets = cv_array_piece(&lists->arrays[CV_OFFSETS], part);
        const uint64_t *neighbors = cv_array_piece(&lists->arrays[CV_NEIGHBORS], part);
        for (size_t row = 0; row + 1 < lists->arrays[CV_OFFSETS].sizes[part]; row++) {
            int found[MOST_NODES] = {0};
            for (int64_t at = offsets[row]; at < offsets[row + 1]; at++)
                found[cv_handle_id(neighbors[at])]++;
            assert_memory_equal(found, expected[id_at(graph, lists->node_type, part, row)],
                                sizeof found);
        }
    }
}

static void check_links(const model *self, const cv_holdout *holdout)
{
    const covey_graph *graph = holdout->graph;
    int type = self->edges->types[0];
    int expected[MOST_NODES][MOST_NODES][4] = {{{0}}};
    for (size_t id = 0; id < EDGES; id++) {
        const edge *e = &self->edges[id];
        int split = split_of(self, id, false);
        expected[e->ends[0]][e->ends[1]][split]++;
        expected[e->ends[1]][e->ends[0]][split] += e->symmetric && !is_loop(*e);
    }
    for (int part = covey_group_rank(graph->group); part < graph->info.parts;
         part += covey_group_workers(graph->group)) {
        for (size_t row = 0; row < graph->nodes[type].arrays[CV_NODE_IDS].sizes[part]; row++) {
            int found[MOST_NODES][4] = {{0}};
            cv_source_links links = cv_holdout_links(holdout, part, row);
            for (size_t i = 0; i < links.count; i++) {
                assert_true(links.splits[i] <= COVEY_SPLIT_TEST);
                found[cv_handle_id(links.targets[i])][links.splits[i]]++;
            }
            assert_memory_equal(found, expected[id_at(graph, type, part, row)], sizeof found);
        }
    }
}

static void check_case(covey_graph *shared, covey_graph *whole, cv_edge_splitting splitting,
                       bool keeps_links)
{
    model expected;
    int64_t counts[4];
    make_model(splitting, &expected);
    assert_ok(cv_holdout_count(whole, splitting, counts));
    cv_holdout holdout = {.graph = shared, .splitting = splitting, .keeps_links = keeps_links};
    cv_holdout hidden = {.graph = whole, .splitting = splitting};
    /* A recovery attaches again. */
    for (int times = 0; times <= (splitting.type == 0); times++)
        assert_ok(cv_holdout_attach(&holdout));
    assert_ok(cv_holdout_hide(&hidden));
    for (covey_split split = COVEY_SPLIT_TRAIN; split <= COVEY_SPLIT_TEST; split++)
        check_run(&expected, &holdout, split, counts[split]);
    for (int type = 0; type < TYPES; type++) {
        check_lists(&expected, shared, type);
        check_lists(&expected, whole, type);
    }
    if (keeps_links)
        check_links(&expected, &holdout);
    cv_holdout_free(&hidden);
    cv_holdout_free(&holdout);
}

/* With 2 parts, one of 3 workers has none. */
static void splits_and_hides_as_the_model_does(void **unused)
{
    static const double shares[][2] = {{0.1, 0.2}, {0, 0.3}, {0.25, 0}, {0.45, 0.5}, {0, 0}};
    covey_group *lone = lone_group(1);
    uint64_t random = 22;
    for (int parts = 2; parts <= 5; parts += 3) {
        const char *folder = write_graph((uint64_t)parts, parts);
        covey_graph *shared = open_with_reverses(launched_group(), folder);
        covey_graph *whole = open_with_reverses(lone, folder);
        for (int type = parts % 2; type < TYPES; type += 2) {
            for (int method = CV_SPLIT_BY_HASH; method <= CV_SPLIT_BY_COLUMN; method++) {
                const double *share = shares[next_below(&random, CV_COUNT(shares))];
                bool needs_times = method == CV_SPLIT_BY_TIME || method == CV_SPLIT_BY_CUTOFF;
                if (!needs_times || edge_of(type, 0).time != NO_TIME)
                    check_case(shared, whole, (cv_edge_splitting){type, method, share[0], share[1]},
                               next_below(&random, 4));
            }
        }
        covey_graph_close(shared);
        covey_graph_close(whole);
    }
    covey_group_destroy(lone);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(splits_and_hides_as_the_model_does)};
    launched_group();
    return finish_tests(cmocka_run_group_tests(tests, NULL, NULL));
}
