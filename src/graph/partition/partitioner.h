/* What the partitioning methods share: a view of all types as one undirected graph. */
#ifndef CV_GRAPH_PARTITION_PARTITIONER_H
#define CV_GRAPH_PARTITION_PARTITIONER_H

#include "graph/partition/loads.h"
#include "graph/store/open.h"
#include "graph/write/staging.h"

/* How far over the mean a part's loads may go. */
#define CV_PARTITION_SLACK 1.05
#define CV_UNPLACED UINT16_MAX

/* A vertex is a node of any type: its type's first vertex, plus its id. */
typedef struct cv_partitioner {
    covey_graph *graph;
    int parts;
    uint64_t seed;
    size_t first_vertex[COVEY_MAX_TYPES + 1];
    size_t vertices;
    const cv_lists *lists[2 * COVEY_MAX_TYPES]; /* every stored set, once */
    bool is_in[2 * COVEY_MAX_TYPES];            /* the in-edges, which hold each edge once */
    int list_count;
    uint64_t totals[CV_LOADS];
    uint64_t unreleased; /* list items read since the files' pages were last released */
    uint64_t last_id;    /* whose rows were copied last */
    uint16_t *part_of;   /* by vertex */
    cv_arena arena;
} cv_partitioner;

/* Maps the graph's arrays, and fills in all that follows `seed`. The caller frees the arena. */
covey_status cv_partitioner_set_up(cv_partitioner *self);

/* One node's list in the stored graph. */
typedef struct cv_stored_list {
    size_t part;
    size_t first;
    size_t count;
    const uint64_t *neighbors;
} cv_stored_list;

cv_stored_list cv_stored_list_of(const covey_graph *graph, const cv_lists *lists, size_t id);
const void *cv_stored_node_row(const covey_graph *graph, const cv_array *array, size_t id);

/* Counts items as read. Every so often it releases the files' pages, so that the process's memory
 * does not grow with the edges. */
void cv_partitioner_note_read(cv_partitioner *self, uint64_t items);

/* A node's neighbours in the lists numbered `index`: none if those are another type's. The vertex
 * of a neighbour is `*first_vertex` plus its handle's id. */
cv_stored_list cv_vertex_list(cv_partitioner *self, int type, size_t id, int index,
                              size_t *first_vertex);
void cv_vertex_loads(const cv_partitioner *self, int type, size_t id, uint64_t *loads);

/* These fill `part_of`. */
covey_status cv_partition_by_stream(cv_partitioner *self);
covey_status cv_partition_by_metis(cv_partitioner *self);

covey_status cv_partition_write(cv_partitioner *self, const char *method, cv_staging *staging);

#endif
