/* Seeding a sample in ways that covey_seeds cannot express. */
#ifndef CV_GRAPH_SAMPLE_SEEDS_H
#define CV_GRAPH_SAMPLE_SEEDS_H

#include <covey/sampling.h>

/* Gives the sampler another seed, and for its next call only `roots`, which may be NULL.
 *
 * `roots` has two lists of seed nodes for each slice, of which only `type`, `count`, `ids` and
 * `times` are read. The slice's sample starts from those nodes as they are, each in a subgraph of
 * its own when disjoint. Its seed edges, which lead from the first list's type to the second's,
 * then serve only to be hidden, and it has no pairs. */
void cv_sampler_prepare(covey_neighbor_sampler *sampler, uint64_t seed, const covey_seeds *roots);

/* With `by_node`, a node draws the same neighbours in all of a step's slices. */
void cv_sampler_draw_by_node(covey_neighbor_sampler *sampler, bool by_node);

#endif
