/* Orders all targets for some of a worker's own source nodes, a tile of pairs at a time. Higher
 * scores come first, and of equals the lower id. A node is never its own target. */
#ifndef CV_TRAIN_GNN_RANKER_H
#define CV_TRAIN_GNN_RANKER_H

#include "nn/nn.h"
#include "train/gnn/priors.h"

typedef struct cv_ranked_target {
    float score;
    int32_t id; /* -1 where there are no more */
} cv_ranked_target;

/* One source's ranking, with a list of targets to leave out and a list of those that it seeks. */
typedef struct cv_query {
    size_t node; /* among the own ones */
    uint32_t id;
    size_t starts[2]; /* of the two lists in the ranker's `targets`, each in rising order */
    size_t counts[2];
} cv_query;

enum {
    CV_LEFT_OUT,
    CV_SOUGHT
};

/* The caller sets the members above the gap, and zeroes the rest. */
typedef struct cv_ranker {
    covey_graph *graph;
    const int *types; /* by end */
    const cv_outputs *outputs;
    const cv_priors *priors; /* NULL for plain dot products */

    CV_VECTOR(cv_query) queries;
    cv_int64s targets;
} cv_ranker;

/* Adds a query that leaves out the links whose split is below `sought`, and seeks those of that
 * split. Without splits it leaves all of them out. */
covey_status cv_ranker_ask(cv_ranker *ranker, size_t node, uint32_t id, cv_source_links links,
                           covey_split sought);

/* Collective: gives each query its `count` best targets, in order. */
covey_status cv_rank_best(const cv_ranker *ranker, size_t count, cv_ranked_target *best);
/* Collective: gives each query the number of targets that come before the first that it seeks. */
covey_status cv_rank_first_sought(const cv_ranker *ranker, int64_t *before);

bool cv_query_seeks(const cv_ranker *ranker, const cv_query *query, int64_t target);
void cv_ranker_free(cv_ranker *ranker);

/* Collective: fails unless the outputs of both ends are finite. With `normalises`, it gives each
 * row the length 1. */
covey_status cv_outputs_settle(covey_graph *graph, const int *types, const cv_outputs *outputs,
                               bool normalises);

/* Scales a row to the length 1, and returns the factor. A row of zeros stays so. */
float cv_normalise(const float *row, size_t width, float *to);

#endif
