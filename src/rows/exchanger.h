/* What push and pull share: ids sorted into a lane per owner, and chains of repeated ids. */
#ifndef CV_ROWS_EXCHANGER_H
#define CV_ROWS_EXCHANGER_H

#include "base/base.h"
#include "rows/conveyor.h"
#include "rows/partition.h"

#define CV_CHAIN_END UINT32_MAX

/* Ids, each with its place in the caller's list. It starts zeroed. */
typedef struct cv_lane {
    cv_int64s ids;
    cv_uint32s places;
} cv_lane;

struct covey_exchanger {
    covey_group *group;
    int workers; /* that there is room for; a group only shrinks */
    cv_lane *lanes;
    size_t *send_counts; /* of ids, by worker */
    size_t *receive_counts;
    size_t *receive_starts; /* and then the end */

    cv_idmap seen;
    cv_uint32s lasts;
    cv_uint32s next; /* by place: the next place with the same id */

    cv_int64s received_ids;
    cv_bytes received_rows;
    cv_lane arrivals;
    cv_conveyor conveyor;
};

typedef enum cv_routing {
    CV_ROUTE_PULL, /* local ids, and each once to another worker */
    CV_ROUTE_PUSH,
    CV_ROUTE_SUM /* each id once */
} cv_routing;

/* Collective: fills the lanes, and brings each owner its ids in `received_ids`. A failure in
 * `status` is shared in place of that. `format` stands for the rows' size and type. */
covey_status cv_exchanger_route(covey_exchanger *exchanger, covey_status status,
                                const covey_row_partition *partition, covey_ids ids,
                                cv_routing routing, uint64_t format);

/* Local: leaves each of the ids once in `arrivals`, and chains its later places in `next`. */
covey_status cv_exchanger_merge_arrivals(covey_exchanger *exchanger, const int64_t *ids,
                                         size_t count);

/* Adds up the chain of rows that begins at `place`, in order. `sum` may be an earlier row. */
void cv_exchanger_sum_chain(const covey_exchanger *exchanger, const void *rows, uint32_t place,
                            covey_dtype dtype, size_t width, void *sum);

/* Where a pull finds this worker's rows. */
typedef struct cv_shard {
    const char *base;
    size_t stride;
    size_t row_bytes;
    /* Optional: given a row's address, returns the one to read instead. */
    const void *(*redirect)(const void *context, const void *row);
    const void *context;
} cv_shard;

/* The public calls, for a caller that may bring a failure of its own to share. */
covey_status cv_pull_from(covey_exchanger *exchanger, covey_status status,
                          const covey_row_partition *partition, const cv_shard *shard,
                          covey_ids ids, void *rows);
covey_status cv_push(covey_exchanger *exchanger, covey_status status,
                     const covey_row_partition *partition, covey_ids ids, const void *rows,
                     size_t row_bytes, covey_pushed *pushed);

#endif
