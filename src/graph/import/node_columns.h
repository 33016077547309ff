/* Chooses the columns of a node list, or of a file of features. */
#ifndef CV_GRAPH_IMPORT_NODE_COLUMNS_H
#define CV_GRAPH_IMPORT_NODE_COLUMNS_H

#include "graph/import/importer.h"

/* Starts zeroed, and ends with a free of both vectors. Any may be CV_NO_COLUMN. */
typedef struct cv_node_columns {
    size_t id;
    size_t label;
    size_t split;
    size_t masks[4]; /* by covey_split, where a node list has these in place of a split */
    size_t time;
    cv_uint32s features;
    cv_uint32s labels; /* all the columns of labels, of which `label` is the first */
} cv_node_columns;

covey_status cv_choose_list_columns(const cv_importer *importer, const cv_node_import *nodes,
                                    cv_frame *frame, cv_node_columns *columns);
covey_status cv_choose_feature_columns(const cv_node_import *nodes, cv_frame *frame,
                                       cv_node_columns *columns);

/* Without a node list, a file of features that has labels serves as one. */
bool cv_serves_as_list(const cv_node_import *nodes, const cv_frame *frame);

#endif
