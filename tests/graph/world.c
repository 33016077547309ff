#include "graph/world.h"

covey_node_arrays world_nodes[WORLD_NODE_TYPES];
covey_edge_arrays world_edges[WORLD_EDGE_TYPES];

static struct {
    float features[WORLD_MOST * WORLD_FEATURES];
    int32_t labels[WORLD_MOST];
    int64_t times[WORLD_MOST];
    int64_t ends[2][WORLD_MOST];
    float weights[WORLD_MOST];
} storage[WORLD_NODE_TYPES + WORLD_GIVEN_TYPES];

static void fill_storage(uint64_t *random)
{
    for (size_t s = 0; s < CV_COUNT(storage); s++) {
        for (size_t i = 0; i < WORLD_MOST; i++) {
            for (size_t f = 0; f < WORLD_FEATURES; f++)
                storage[s].features[i * WORLD_FEATURES + f] = next_float(random);
            storage[s].labels[i] = (int32_t)next_below(random, 5) - 1;
            /* Node 0 is early, so that some node exists at every seed's time. */
            storage[s].times[i] = WORLD_EPOCH + (i ? (int64_t)next_below(random, 20) : -1);
            storage[s].weights[i] = (float)next_below(random, 4);
        }
    }
}

const char *world_write(int parts)
{
    /* Type 0 has features and labels, type 1 has times, and type 2 has fewer nodes than parts. */
    const size_t node_size = sizeof(covey_node_arrays);
    world_nodes[0] = (covey_node_arrays){
        node_size, "a", 90, WORLD_FEATURES, storage[0].features, 4, storage[0].labels};
    world_nodes[1] = (covey_node_arrays){
        node_size, "b", 61, WORLD_FEATURES, storage[1].features, .times = storage[1].times};
    world_nodes[2] = (covey_node_arrays){node_size, "c", 2};
    const struct {
        int source;
        int target;
        int64_t count;
        bool times;
        bool undirected;
    } types[WORLD_GIVEN_TYPES] = {{0, 0, 300, false, true},
                                  {0, 1, 700, true, true},
                                  {1, 1, 250, false, false},
                                  {2, 0, 0, true, false}};
    uint64_t random = 12;
    fill_storage(&random);
    for (size_t t = 0; t < WORLD_GIVEN_TYPES; t++) {
        __typeof__(storage[0]) *own = &storage[WORLD_NODE_TYPES + t];
        /* A third of all ends are node 1, and the last nodes have none. */
        for (size_t i = 0; i < 2 * (size_t)types[t].count; i++) {
            size_t nodes = (size_t)world_nodes[i % 2 ? types[t].target : types[t].source].count;
            own->ends[i % 2][i / 2] =
                next_below(&random, 3) ? (int64_t)next_below(&random, nodes - 5) : 1;
        }
        world_edges[t] = (covey_edge_arrays){sizeof(covey_edge_arrays),
                                             "edge",
                                             types[t].source,
                                             types[t].target,
                                             types[t].count,
                                             own->ends[0],
                                             own->ends[1],
                                             types[t].times ? own->times : NULL,
                                             own->weights,
                                             t % 2 ? WORLD_FEATURES : 0,
                                             own->features,
                                             types[t].undirected};
    }
    covey_edge_arrays *reverse = &world_edges[WORLD_GIVEN_TYPES];
    *reverse = world_edges[1];
    reverse->source = world_edges[1].target;
    reverse->target = world_edges[1].source;
    reverse->sources = world_edges[1].targets;
    reverse->targets = world_edges[1].sources;
    const char *folder = scratch_path("world");
    assert_ok(covey_graph_write(folder, world_nodes, WORLD_NODE_TYPES, world_edges,
                                WORLD_GIVEN_TYPES, parts, 0));
    return folder;
}

void world_draw_case(uint64_t number, world_case *drawn)
{
    static const int fanouts[] = {-1, 0, 1, 2, 2, 3, 5, 60};
    uint64_t random = cv_mix(number);
    covey_sampling_options *options = &drawn->options;
    covey_draw_mode *mode = &options->draw;
    *options = (covey_sampling_options)COVEY_SAMPLING_OPTIONS_INIT;
    options->hops = 1 + (int)next_below(&random, WORLD_HOPS);
    for (size_t i = 0; i < CV_COUNT(drawn->fanouts); i++)
        drawn->fanouts[i] = fanouts[next_below(&random, CV_COUNT(fanouts))];
    options->fanouts = drawn->fanouts;
    options->fanouts_by_type = next_below(&random, 4);
    options->seed = number;
    mode->time = (covey_time_strategy)(next_below(&random, 4) % 3);
    mode->strictly_before = mode->time && next_below(&random, 2);
    mode->replace = !next_below(&random, 3);
    mode->weighted = mode->time != COVEY_TIME_LAST && !next_below(&random, 3);
    mode->disjoint = !next_below(&random, 3);
    mode->edge_ids = next_below(&random, 4);
    options->out_edges = next_below(&random, 2);
    options->induced = !next_below(&random, 5);
    if (number % 2) {
        options->negatives = (int)next_below(&random, 3);
        options->negative_kind = (covey_negatives)next_below(&random, 2);
        options->hide_seed_edges = next_below(&random, 3);
    }
    options->node_features = next_below(&random, 2);
    options->edge_features = !next_below(&random, 3);
    options->labels = next_below(&random, 2);
}

/* Odd cases have seed edges. */
void world_draw_seeds(const world_case *drawn, uint64_t step, uint64_t slice, world_seeds *own)
{
    uint64_t random = cv_draw(cv_draw(drawn->options.seed, step), slice);
    bool links = drawn->options.seed % 2;
    covey_seeds *seeds = &own->seeds;
    *seeds = (covey_seeds){
        step, slice, 0, next_below(&random, 7), own->ids, links ? own->targets : NULL};
    seeds->type = links ? (int[]){0, 1, 2, 4}[next_below(&random, 4)]
                        : (int)next_below(&random, WORLD_NODE_TYPES);
    for (size_t i = 0; i < seeds->count; i++) {
        const covey_edge_arrays *edges = &world_edges[seeds->type];
        size_t pick =
            next_below(&random, (size_t)(links ? edges->count : world_nodes[seeds->type].count));
        own->ids[i] = links ? edges->sources[pick] : (int64_t)(next_below(&random, 5) ? pick : 1);
        own->targets[i] = links ? edges->targets[pick] : 0;
        own->times[i] = WORLD_EPOCH + (int64_t)next_below(&random, 22);
    }
    bool has_own_times = !links && world_nodes[seeds->type].times;
    if (drawn->options.draw.time && (!has_own_times || next_below(&random, 2)))
        seeds->times = own->times;
}
