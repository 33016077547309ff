/* Where the nodes of one type go in a graph that is being written. */
#ifndef CV_GRAPH_WRITE_PLACEMENT_H
#define CV_GRAPH_WRITE_PLACEMENT_H

#include "graph/write/staging.h"

/* Its arrays lie in an arena. A node's position is its number in the order of parts, then ids. */
typedef struct cv_placement {
    size_t count;
    int parts;
    int part_bits;
    uint32_t *places; /* by id */
    uint32_t *ids;    /* by position */
    size_t *starts;   /* the first position of each part, and then `count` */
} cv_placement;

/* `part_of` is by id. With NULL, node i goes to part i % parts. */
covey_status cv_placement_make(cv_arena *arena, size_t count, int parts, const uint16_t *part_of,
                               cv_placement *placement);

static inline size_t cv_placement_position(const cv_placement *placement, uint32_t id)
{
    uint32_t place = placement->places[id];
    return placement->starts[cv_place_part(place, placement->part_bits)] +
           cv_place_row(place, placement->part_bits);
}

typedef const void *cv_row_fn(const void *context, uint64_t id, size_t row_bytes);

/* A cv_row_fn for a context that is a plain array. */
const void *cv_row_of_array(const void *context, uint64_t id, size_t row_bytes);

/* Writes an array that has a row per node. */
covey_status cv_placement_write_rows(const cv_placement *placement, cv_staging *staging,
                                     const cv_array_kind *kind, cv_row_fn *row,
                                     const void *context);
/* Writes the type's ids and places. */
covey_status cv_placement_write(const cv_placement *placement, cv_staging *staging, int type);

/* Writes an array that has a row per edge id. */
covey_status cv_edge_rows_write(cv_staging *staging, const cv_array_kind *kind, int parts,
                                uint64_t ids, cv_row_fn *row, const void *context);

#endif
