/* Fetches more for the nodes of the latest samples. Both calls are collective. */
#ifndef CV_GRAPH_SAMPLE_FETCH_H
#define CV_GRAPH_SAMPLE_FETCH_H

#include "graph/store/open.h"

#include <covey/sampling.h>

/* Copies an array's rows for all samples' nodes of a type, or only for their seeds, end to end into
 * `rows`. */
covey_status cv_samples_copy_rows(covey_neighbor_sampler *sampler, int type, cv_array *array,
                                  bool of_seeds, cv_bytes *rows);

/* The same for the labels or the times of all nodes of a single sample, widened to 64 bits. */
covey_status cv_sample_fetch_values(covey_neighbor_sampler *sampler, int type, cv_node_array which,
                                    int64_t *values);

#endif
