/* Edges are pairs whose ends are drawn with probability proportional to rank^-0.75, and kept both
 * ways. Each node has a hidden point in the plane, of which its features are noisy projections. Its
 * class is the direction of its own point plus twice its neighbours' mean, so a model needs both.
 */
#include "graph/write/generate.h"

#include "graph/write/build.h"

#include <math.h>

#define NEIGHBOR_PULL 2.0
#define NOISE 0.5
/* Past this rank the continuous law is within 1e-7 of the discrete one. */
#define EXACT_RANKS 1000

enum {
    DRAW_SHUFFLE,
    DRAW_EDGES,
    DRAW_POINTS,
    DRAW_PROJECTIONS,
    DRAW_NOISE
};

typedef struct point {
    float x;
    float y;
} point;

typedef struct generator {
    const cv_generate_options *options;
    uint64_t key;
    uint64_t pairs;
    uint32_t *ids; /* by rank */
    point *points;
    double root_span;
    cv_arena arena;
} generator;

static double fourth_root(double x)
{
    return sqrt(sqrt(x));
}

/* Inverts the continuous law, then rejects its small excess over the discrete one. */
static size_t draw_rank(const generator *self, uint64_t key, uint64_t *counter)
{
    for (;;) {
        double root = fourth_root(0.5) + cv_unit(cv_draw(key, (*counter)++)) * self->root_span;
        double rank = floor(root * root * root * root + 0.5);
        if (rank < 1 || rank > (double)self->options->nodes)
            continue;
        if (rank > EXACT_RANKS)
            return (size_t)rank - 1;
        double mass = 4 * (fourth_root(rank + 0.5) - fourth_root(rank - 0.5));
        if (cv_unit(cv_draw(key, (*counter)++)) * mass <= fourth_root(rank) / rank)
            return (size_t)rank - 1;
    }
}

/* An odd edge count ends with a self loop, which is stored once. */
static covey_status read_edges(void *context, uint64_t first, size_t count, cv_edge *edges)
{
    const generator *self = context;
    for (size_t i = 0; i < count; i++) {
        uint64_t key = cv_draw(cv_draw(self->key, DRAW_EDGES), first + i);
        uint64_t counter = 0;
        size_t source = draw_rank(self, key, &counter);
        size_t target = source;
        while (target == source && first + i < self->pairs)
            target = draw_rank(self, key, &counter);
        edges[i].source = (uint32_t)source;
        edges[i].target = (uint32_t)target;
    }
    for (size_t i = 0; i < count; i++) {
        edges[i].source = self->ids[edges[i].source];
        edges[i].target = self->ids[edges[i].target];
    }
    return COVEY_OK;
}

static point normal_point(uint64_t key, uint64_t index)
{
    double radius = sqrt(-2 * log(1 - cv_unit(cv_draw(key, 2 * index))));
    double angle = 2 * M_PI * cv_unit(cv_draw(key, 2 * index + 1));
    return (point){.x = (float)(radius * cos(angle)), .y = (float)(radius * sin(angle))};
}

static covey_status make_labels(generator *self, uint64_t edge_count, cv_node_source *nodes)
{
    struct {
        point sum;
        uint64_t degree;
    } * around;
    int32_t *labels;
    cv_edge *edges;
    CV_TRY(CV_ARENA_NEW(&self->arena, labels, nodes->count));
    CV_TRY(CV_ARENA_NEW(&self->arena, edges, CV_EDGE_BLOCK));
    CV_TRY(CV_NEW(around, nodes->count));
    for (uint64_t first = 0; first < edge_count; first += CV_EDGE_BLOCK) {
        size_t count = (size_t)CV_MIN(edge_count - first, CV_EDGE_BLOCK);
        read_edges(self, first, count, edges);
        for (size_t i = 0; i < 2 * count; i++) {
            uint32_t node = i % 2 ? edges[i / 2].source : edges[i / 2].target;
            uint32_t other = i % 2 ? edges[i / 2].target : edges[i / 2].source;
            around[node].sum.x += self->points[other].x;
            around[node].sum.y += self->points[other].y;
            around[node].degree++;
        }
    }
    for (size_t id = 0; id < nodes->count; id++) {
        double pull = around[id].degree ? NEIGHBOR_PULL / (double)around[id].degree : 0;
        double angle = atan2(self->points[id].y + pull * around[id].sum.y,
                             self->points[id].x + pull * around[id].sum.x);
        labels[id] = (int32_t)((angle / (2 * M_PI) + 0.5) * nodes->classes) % nodes->classes;
    }
    free(around);
    nodes->labels = labels;
    return cv_number_classes(&self->arena, nodes);
}

static covey_status make_features(generator *self, cv_scratch *file, cv_node_source *nodes)
{
    size_t width = (size_t)nodes->feature_count;
    point *projections;
    float *row;
    CV_TRY(CV_ARENA_NEW(&self->arena, projections, width));
    CV_TRY(CV_ARENA_NEW(&self->arena, row, width));
    for (size_t j = 0; j < width; j++)
        projections[j] = normal_point(cv_draw(self->key, DRAW_PROJECTIONS), j);
    for (size_t id = 0; id < nodes->count; id++) {
        uint64_t key = cv_draw(cv_draw(self->key, DRAW_NOISE), id);
        point own = self->points[id];
        for (size_t j = 0; j < width; j++)
            row[j] = (float)(0.5 * (projections[j].x * own.x + projections[j].y * own.y) +
                             NOISE * (2 * cv_unit(cv_draw(key, j)) - 1));
        CV_TRY(cv_scratch_append(file, row, width * sizeof *row));
    }
    const void *features;
    CV_TRY(cv_scratch_map(file, &features));
    nodes->features = features;
    return COVEY_OK;
}

static covey_status generate(generator *self, cv_staging *staging, cv_scratch *file)
{
    const cv_generate_options *options = self->options;
    cv_node_source nodes = {.name = "node",
                            .count = (size_t)options->nodes,
                            .feature_count = (int)options->features,
                            .classes = (int)options->classes};
    cv_edge_source edges = {.name = "edge",
                            .count = (uint64_t)(options->edges + 1) / 2,
                            .undirected = true,
                            .read = read_edges,
                            .context = self};
    CV_TRY(cv_staging_check_room(staging, "these features", nodes.count,
                                 2 * sizeof(float) * (size_t)options->features));
    CV_TRY(cv_staging_check_room(staging, "these edges", (uint64_t)options->edges,
                                 sizeof(cv_list_item) + 2 * sizeof(int64_t)));
    CV_TRY(CV_ARENA_NEW(&self->arena, self->ids, nodes.count));
    CV_TRY(CV_ARENA_NEW(&self->arena, self->points, nodes.count));
    for (size_t i = 0; i < nodes.count; i++) {
        self->ids[i] = (uint32_t)cv_permute(cv_draw(self->key, DRAW_SHUFFLE), nodes.count, i);
        self->points[i] = normal_point(cv_draw(self->key, DRAW_POINTS), i);
    }
    CV_TRY(make_labels(self, edges.count, &nodes));
    CV_TRY(make_features(self, file, &nodes));
    cv_graph_source source = {.nodes = &nodes,
                              .node_type_count = 1,
                              .edges = &edges,
                              .edge_type_count = 1,
                              .parts = (int)options->parts,
                              .seed = options->seed};
    return cv_graph_build(&source, staging);
}

covey_status cv_graph_generate(const cv_generate_options *options, const char *folder)
{
    if (options->nodes < 2)
        return cv_fail(COVEY_ERR_ARGUMENT, "a generated graph needs at least 2 nodes");
    generator self = {.options = options,
                      .key = cv_key(options->seed, CV_STREAM_GENERATE),
                      .pairs = (uint64_t)options->edges / 2,
                      .root_span = fourth_root((double)options->nodes + 0.5) - fourth_root(0.5)};
    cv_staging staging = {0};
    cv_scratch *file = NULL;
    covey_status status = cv_staging_begin(folder, &staging);
    CV_THEN(status, cv_scratch_create(staging.folder, &file));
    CV_THEN(status, generate(&self, &staging, file));
    cv_scratch_destroy(file);
    cv_staging_end(&staging);
    cv_arena_free(&self.arena);
    return status;
}
