/* What a ranking model adds to a pair's cosine: the source's prior times the target's. The vector
 * of a source with few edges says little, so such a source is offered popular targets. */
#ifndef CV_TRAIN_GNN_PRIORS_H
#define CV_TRAIN_GNN_PRIORS_H

#include "graph/graph.h"

/* By end: a float for each own node. It starts zeroed. */
typedef struct cv_priors {
    cv_own_rows ends[2];
} cv_priors;

/* Collective: finds them from an edge type's degrees. `holdout`, unless NULL, says which of a
 * source's edges count: those for training. */
covey_status cv_priors_find(covey_graph *graph, int edge_type, const cv_holdout *holdout,
                            cv_priors *priors);
void cv_priors_free(cv_priors *priors);

#endif
