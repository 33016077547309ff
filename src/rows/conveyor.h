/* Moves rows between all workers in chunks small enough to stay in cache. While one chunk travels,
 * the next is packed and the one before is unpacked. */
#ifndef CV_ROWS_CONVEYOR_H
#define CV_ROWS_CONVEYOR_H

#include "group/group.h"

/* Gets `count` rows from number `first` on, of those that pass between this worker and `peer`. It
 * may run on several threads at once. */
typedef void cv_chunk_fn(void *context, int peer, size_t first, size_t count, char *chunk);

typedef struct cv_shipment {
    size_t row_bytes;
    const size_t *send_counts; /* by worker; the worker's own entry is for `keep` */
    const size_t *receive_counts;
    void *context;
    cv_chunk_fn *pack;
    cv_chunk_fn *keep; /* for the rows that stay here, which get no chunk */
    cv_chunk_fn *unpack;
    char *destination; /* without `unpack`: gets every worker's rows, end to end in rank order */
} cv_shipment;

/* Starts zeroed, and ends with cv_conveyor_free. */
typedef struct cv_conveyor {
    cv_bytes chunks;
    CV_VECTOR(struct cv_belt) belts;
} cv_conveyor;

/* Collective between the workers that have rows for each other. */
covey_status cv_conveyor_run(cv_conveyor *conveyor, covey_group *group,
                             const cv_shipment *shipment);
void cv_conveyor_free(cv_conveyor *conveyor);

#endif
