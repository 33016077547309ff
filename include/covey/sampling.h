/* Neighbour sampling over a graph that a group shares. See docs/reference/sampling.md.
 *
 * A sample depends on the graph, the options and the seeds alone: never on the worker count, the
 * thread count or the partitioning. */
#ifndef COVEY_SAMPLING_H
#define COVEY_SAMPLING_H

#include <covey/graph.h>

#define COVEY_MAX_HOPS 64
#define COVEY_ALL_NEIGHBORS (-1)

typedef enum covey_time_strategy {
    COVEY_TIME_IGNORED,
    COVEY_TIME_UNIFORM, /* draw among the neighbours that are not later than the seed */
    COVEY_TIME_LAST     /* keep the latest of those; with replacement, draw among them */
} covey_time_strategy;

/* How one node's neighbours are drawn. All zero is uniform, without replacement. */
typedef struct covey_draw_mode {
    covey_time_strategy time; /* any but COVEY_TIME_IGNORED implies `disjoint` */
    bool strictly_before;     /* a neighbour at the seed's own time does not qualify */
    bool replace;
    bool weighted; /* in proportion to the edges' weights; weight 0 is never drawn */
    bool disjoint; /* each seed grows a subgraph of its own */
    bool edge_ids; /* report them */
} covey_draw_mode;

typedef enum covey_negatives {
    COVEY_NEGATIVES_BINARY, /* both ends are random */
    COVEY_NEGATIVES_TRIPLET /* the source is the seed edge's, and the target is random */
} covey_negatives;

typedef struct covey_sampling_options {
    size_t size;
    int hops;
    /* Copied. One per hop, from the seeds outward; with `fanouts_by_type`, `hops` of them for edge
     * type 0, then for type 1, and so on. A negative one takes all neighbours. */
    const int *fanouts;
    bool fanouts_by_type;
    uint64_t seed;
    covey_draw_mode draw;
    bool out_edges; /* follow edges from source to target, and not back from the target */
    bool induced;   /* report every edge among the sampled nodes, and not just the drawn ones */

    /* For seed edges. */
    int negatives; /* per seed edge */
    covey_negatives negative_kind;
    bool hide_seed_edges; /* no edge of any type between a seed edge's ends, either way */

    /* What to fetch along with the sample. */
    bool node_features;
    bool edge_features;
    bool labels;
} covey_sampling_options;

#define COVEY_SAMPLING_OPTIONS_INIT                                                                \
    {                                                                                              \
        .size = sizeof(covey_sampling_options)                                                     \
    }

/* One slice's seeds: nodes, or with `targets` edges. */
typedef struct covey_seeds {
    uint64_t step; /* these two select the random draws */
    uint64_t slice;
    int type; /* a node type, or with `targets` an edge type */
    size_t count;
    const int64_t *ids; /* the nodes, or the edges' sources */
    const int64_t *targets;
    const int64_t *times; /* for temporal sampling; without them, seed nodes use their own */
} covey_seeds;

/* The sampled nodes of one type. A node's local id is its index here: the seeds come first, in
 * their order, and the others by first appearance. A repeated seed node keeps each of its places
 * and is expanded in each; edges lead to the first. */
typedef struct covey_sampled_nodes {
    size_t count;
    const int64_t *ids;
    const int64_t *hop_counts;    /* the seeds, and then the nodes that each hop added */
    const int32_t *subgraphs;     /* when disjoint */
    const float *const *features; /* the address of each node's row */
    const int32_t *labels;        /* of the seeds */
} covey_sampled_nodes;

/* The sampled edges of one type. Local node i, of the type that was expanded, has the edges from
 * offsets[i] to offsets[i + 1]; nodes from `expanded` on have none. */
typedef struct covey_sampled_edges {
    size_t count;
    size_t expanded;
    const int64_t *offsets;
    const int32_t *neighbors;  /* local ids of the other ends */
    const int64_t *hop_counts; /* NULL when induced */
    const int64_t *ids;
    const float *const *features;
} covey_sampled_edges;

typedef struct covey_sample covey_sample;

/* The seed edges and then their negatives, as local ids. Negative j of seed edge i is pair
 * seeds + i * negatives + j. */
typedef struct covey_sampled_pairs {
    size_t count;
    const int32_t *sources;
    const int32_t *targets;
} covey_sampled_pairs;

/* Every type of the graph is present, if only as empty. Later releases may add fields at the ends
 * of these. */
COVEY_API const covey_sampled_nodes *covey_sample_nodes(const covey_sample *sample, int type);
COVEY_API const covey_sampled_edges *covey_sample_edges(const covey_sample *sample, int type);
COVEY_API const covey_sampled_pairs *covey_sample_pairs(const covey_sample *sample);

typedef struct covey_neighbor_sampler covey_neighbor_sampler;

/* Local; all workers give the same options. Fails with COVEY_ERR_ARGUMENT for a combination that
 * has no meaning, or that needs times or weights which the graph lacks. The graph must outlive the
 * sampler. */
COVEY_API covey_status covey_neighbor_sampler_create(covey_graph *graph,
                                                     const covey_sampling_options *options,
                                                     covey_neighbor_sampler **sampler);
COVEY_API void covey_neighbor_sampler_destroy(covey_neighbor_sampler *sampler);

/* Collective: samples around each of this worker's `count` slices, which may be none, and sets
 * samples[0] to samples[count - 1]. The slices share each hop's exchange. The samples belong to the
 * sampler, and last until its next call or until the group recovers.
 * Fails on all workers with COVEY_ERR_RANGE if any names a node that the graph lacks, or if a
 * sample would pass 2^31 - 1 nodes or edges of one type. */
COVEY_API covey_status covey_neighbor_sample(covey_neighbor_sampler *sampler,
                                             const covey_seeds *seeds, size_t count,
                                             const covey_sample **samples);

#endif
