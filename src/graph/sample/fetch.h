/* Fetches more for the nodes of the latest samples. */
#ifndef CV_GRAPH_SAMPLE_FETCH_H
#define CV_GRAPH_SAMPLE_FETCH_H

#include "graph/store/open.h"

#include <covey/sampling.h>

/* Collective: copies an array's rows for all samples' nodes of a type, or only for their seeds, end
 * to end into `rows`. */
covey_status cv_samples_copy_rows(covey_neighbor_sampler *sampler, int type, cv_array *array,
                                  bool of_seeds, cv_bytes *rows);

/* The arguments of one such call. */
typedef struct cv_node_copy {
    int type;
    cv_array *array;
    bool of_seeds;
    cv_bytes *rows;
} cv_node_copy;

/* Collective: covey_neighbor_sample and then those copies, which travel with the features. */
covey_status cv_neighbor_sample_and_copy(covey_neighbor_sampler *sampler, const covey_seeds *seeds,
                                         size_t count, const cv_node_copy *copies,
                                         size_t copy_count, const covey_sample **samples);

/* A sampler's workspace for fetching. It starts zeroed. */
typedef struct cv_fetches {
    CV_VECTOR(cv_pull) pulls;     /* of the next exchange */
    CV_VECTOR(cv_want) wants;     /* theirs, end to end */
    CV_VECTOR(cv_router) routers; /* by pull, and samples point into them; never fewer */
    const cv_node_copy *copies;
    size_t copy_count;
    cv_pointers copied; /* the addresses of their rows, end to end */
} cv_fetches;

void cv_fetches_free(cv_fetches *fetches);

#endif
