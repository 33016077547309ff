/* Nodes' features, from a table's rows to the numbers that a graph stores.
 *
 * A column of numbers or times is one feature. If some are missing, they become the column's mean,
 * and a second feature marks them. A column of text has a feature for each category. */
#ifndef CV_GRAPH_IMPORT_FEATURES_H
#define CV_GRAPH_IMPORT_FEATURES_H

#include "graph/import/options.h"
#include "graph/write/sources.h"
#include "graph/write/staging.h"

#define CV_NO_ROW UINT32_MAX

typedef struct cv_feature_column {
    double sum;
    size_t present;
    size_t width; /* of its features; 0 if it is left out */
} cv_feature_column;

/* Starts zeroed, and needs freeing even after a failure. */
typedef struct cv_node_features {
    cv_schema schema;
    size_t rows;
    size_t width;     /* once the last row is in */
    cv_scratch *file; /* a float for each field, with NAN for none; or LIBSVM's pairs */
    cv_feature_column *columns;
    cv_floats row;
    cv_uint64s ends; /* of LIBSVM's rows, in pairs */
    uint32_t lowest; /* of their indices */
    json_t *description;
    bool is_described; /* the graph needs that, or can make use of it */
    bool is_array;
} cv_node_features;

/* The fields have been learned into the features' schema, unless the frame is LIBSVM. */
covey_status cv_node_features_begin(cv_node_features *features, const cv_frame *frame,
                                    const cv_staging *staging);
covey_status cv_node_features_add(cv_node_features *features, cv_fields *fields);
/* With `are_chosen`, the user has named the columns, so none is left out for its many values. */
covey_status cv_node_features_end(cv_node_features *features, const cv_fields *fields,
                                  const cv_import_options *options, bool are_chosen);

/* Gives the source its features. `rows` has each node's row, or CV_NO_ROW for zeros. */
covey_status cv_node_features_settle(cv_node_features *features, const char *path,
                                     const uint32_t *rows, const cv_staging *staging,
                                     cv_node_source *source);
void cv_node_features_free(cv_node_features *features);

#endif
