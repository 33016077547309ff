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

/* Local: has each later covey_neighbor_sample also make these copies, in place of any named before.
 * Their rows travel with the features. */
covey_status cv_sampler_copy_also(covey_neighbor_sampler *sampler, const cv_node_copy *copies,
                                  size_t count);

#endif
