/* Writes the neighbour lists of one direction of an edge type, for a run of parts. */
#ifndef CV_GRAPH_WRITE_LIST_WRITER_H
#define CV_GRAPH_WRITE_LIST_WRITER_H

#include "graph/write/placement.h"

typedef struct cv_list_item {
    uint32_t position; /* of the node whose list this is in */
    uint32_t neighbor; /* by id */
    int64_t id;
    int64_t time;
    float weight;
} cv_list_item;

/* The caller sets the fields above the gap, and zeroes the rest. */
typedef struct cv_list_writer {
    cv_staging *staging;
    int edge_type;
    bool out;
    bool has_times;
    bool has_weights;
    const cv_placement *nodes;
    const cv_placement *neighbors;
    int next_part; /* at first, the run's first */
    int end_part;
    size_t position; /* of the next list to begin */

    int64_t items; /* in the present part */
    double weight_sum;
    cv_array_file *files[CV_LIST_ARRAYS];
} cv_list_writer;

/* Items come in order of position. */
covey_status cv_list_writer_add(cv_list_writer *writer, const cv_list_item *items, size_t count);
/* Completes the lists unless `status` is a failure. */
covey_status cv_list_writer_close(cv_list_writer *writer, covey_status status);

#endif
