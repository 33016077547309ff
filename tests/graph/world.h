/* A small random graph with every kind of type, both as arrays and stored. */
#ifndef CV_TESTS_GRAPH_WORLD_H
#define CV_TESTS_GRAPH_WORLD_H

#include "support.h"

#define WORLD_NODE_TYPES 3
#define WORLD_GIVEN_TYPES 4 /* the edge types that are written; a reverse one follows them */
#define WORLD_EDGE_TYPES 5
#define WORLD_HOPS 3
#define WORLD_FEATURES 3
#define WORLD_MOST 700 /* nodes or edges of a type, and seeds of a slice */
/* Times are within 20 of this, so that they tie often and need more than 32 bits. */
#define WORLD_EPOCH (INT64_C(1) << 40)

extern covey_node_arrays world_nodes[WORLD_NODE_TYPES];
extern covey_edge_arrays world_edges[WORLD_EDGE_TYPES];

/* Fills the arrays, and stores them with this many hash parts. */
const char *world_write(int parts);

/* A sampler's options and one slice's seeds, drawn at random from all that have a meaning. */
typedef struct world_case {
    covey_sampling_options options;
    int fanouts[WORLD_EDGE_TYPES * WORLD_HOPS];
} world_case;

typedef struct world_seeds {
    covey_seeds seeds;
    int64_t ids[16];
    int64_t targets[16];
    int64_t times[16];
} world_seeds;

void world_draw_case(uint64_t number, world_case *drawn);
void world_draw_seeds(const world_case *drawn, uint64_t step, uint64_t slice, world_seeds *seeds);

#endif
