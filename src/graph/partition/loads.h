/* What the parts should have equal shares of. */
#ifndef CV_GRAPH_PARTITION_LOADS_H
#define CV_GRAPH_PARTITION_LOADS_H

enum {
    CV_LOAD_NODES,
    CV_LOAD_EDGES,
    CV_LOAD_TRAINING_NODES,
    CV_LOADS
};

#endif
