/* Reads a node file's labels, of whichever kind, and tells the user how they were taken. */
#ifndef CV_GRAPH_IMPORT_NODE_LABELS_H
#define CV_GRAPH_IMPORT_NODE_LABELS_H

#include "graph/import/node_columns.h"

typedef struct cv_node_labels {
    cv_label_kind given;
    cv_labels single;
    cv_label_sets sets; /* in its place, for CV_LABELS_MULTI */
} cv_node_labels;

/* The result needs freeing, and `columns` must last as long. */
cv_node_labels cv_node_labels_begin(const cv_import_options *options, cv_frame *frame,
                                    const cv_node_columns *columns);
/* Adds the present row's. */
covey_status cv_node_labels_add(cv_node_labels *labels);
/* After the last row: hands them over to `nodes`. */
covey_status cv_node_labels_end(cv_node_labels *labels, cv_node_import *nodes);
void cv_node_labels_free(cv_node_labels *labels);

#endif
