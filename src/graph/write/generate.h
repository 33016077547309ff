/* A random graph for demonstrations, tests and benchmarks. */
#ifndef CV_GRAPH_WRITE_GENERATE_H
#define CV_GRAPH_WRITE_GENERATE_H

#include <covey/status.h>

typedef struct cv_generate_options {
    int64_t nodes;
    int64_t edges; /* directed */
    int64_t features;
    int64_t classes;
    int64_t parts;
    uint64_t seed;
} cv_generate_options;

covey_status cv_graph_generate(const cv_generate_options *options, const char *folder);

#endif
