/* What the loaders' graph on a GPU shares with their neighbor sampler. */
#ifndef CV_PYTHON_GPU_GRAPH_H
#define CV_PYTHON_GPU_GRAPH_H

#include "glue.h"

#include "graph/graph.h"

struct covey_py_gpu_graph {
    int gpu;
    cv_gpu_queue *queue;
    cv_gpu_graph graph;
};

struct covey_py_column {
    covey_py_gpu_graph *owner;
    int set;
    size_t bytes;
    cv_gpu_column column;

    /* Only a copied column has these. A stored one's belong to the graph. */
    char *memory;
    const char **bases;
};

/* The edge type of a set, which is negative for a set of nodes. */
static inline int cv_edge_type_of_set(const covey_py_gpu_graph *self, int set)
{
    return set - self->graph.host->info.node_type_count;
}

#endif
