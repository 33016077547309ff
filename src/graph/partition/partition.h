/* Stores a graph again, in other parts. Ids, neighbour order and the fingerprint stay. */
#ifndef CV_GRAPH_PARTITION_PARTITION_H
#define CV_GRAPH_PARTITION_PARTITION_H

#include "graph/partition/loads.h"

#include <covey/graph.h>

typedef enum cv_method {
    CV_METHOD_METIS,
    CV_METHOD_STREAM,
    CV_METHOD_HASH
} cv_method;

typedef struct cv_partition_quality {
    uint64_t edges;
    uint64_t cut;             /* edges whose ends are in different parts */
    double balance[CV_LOADS]; /* the largest part's load over the mean, or 0 where there is none */
} cv_partition_quality;

/* `graph` is open on a group of one, and may be the one that `folder` holds. A failure leaves
 * `folder` as it was. */
covey_status cv_graph_partition(covey_graph *graph, cv_method method, int parts, uint64_t seed,
                                const char *folder, cv_partition_quality *quality);

#endif
