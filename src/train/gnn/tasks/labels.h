/* Reading and counting the labels of a type's nodes. */
#ifndef CV_TRAIN_GNN_TASKS_LABELS_H
#define CV_TRAIN_GNN_TASKS_LABELS_H

#include "graph/graph.h"

/* Whether a row of CV_NODE_LABELS or CV_NODE_LABEL_SETS has a label. */
static inline bool cv_has_label(cv_node_array array, const void *row, size_t label)
{
    if (array == CV_NODE_LABELS)
        return *(const int32_t *)row == (int32_t)label;
    return ((const uint32_t *)row)[label / 32] >> label % 32 & 1;
}

/* Collective: how many training nodes have each class or label. */
covey_status cv_count_labels(covey_graph *graph, int type, int64_t *counts);

/* Collective: weights that make each class count as much as any other. With several labels a node,
 * they make the nodes that have a label count as much as those that lack it. */
covey_status cv_balance_labels(covey_graph *graph, int type, float *weights);

#endif
