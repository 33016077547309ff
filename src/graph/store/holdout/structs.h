/* How edges are split, and the edges of a split. */
#ifndef CV_GRAPH_STORE_HOLDOUT_STRUCTS_H
#define CV_GRAPH_STORE_HOLDOUT_STRUCTS_H

#include "base/base.h"

typedef enum cv_split_method {
    CV_SPLIT_BY_HASH,   /* of an edge's two ends */
    CV_SPLIT_BY_TIME,   /* each source's latest edges; within one node type, the same as CUTOFF */
    CV_SPLIT_BY_CUTOFF, /* the type's latest edges; those of equal time stay together */
    CV_SPLIT_BY_COLUMN  /* the splits that the graph stores; the shares are not used */
} cv_split_method;

/* The type must have what the method needs: times, or stored splits. */
typedef struct cv_edge_splitting {
    int type;   /* the edge type to predict, which may be a reverse type */
    int method; /* a cv_split_method */
    double val;
    double test;
} cv_edge_splitting;

typedef struct cv_link {
    uint32_t source;
    uint32_t target;
} cv_link;

/* A split's edges are numbered in order of edge id, and each worker has one run of them. An
 * undirected edge counts once, with the lower id as its source. */
typedef struct cv_edge_run {
    CV_VECTOR(cv_link) edges;
    cv_int64s bounds; /* of all workers' runs */
} cv_edge_run;

#endif
