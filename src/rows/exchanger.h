/* What push and pull by a row partition share. */
#ifndef CV_ROWS_EXCHANGER_H
#define CV_ROWS_EXCHANGER_H

#include "group/group.h"
#include "rows/partition.h"

struct covey_exchanger {
    covey_group *group;
    cv_router router;
    cv_bytes received_rows;
    cv_id_list arrivals;
};

typedef enum cv_routing {
    CV_ROUTE_PULL, /* local ids, and each only once to another worker */
    CV_ROUTE_PUSH, /* every id */
    CV_ROUTE_SUM   /* each id once */
} cv_routing;

/* Collective: checks the ids and takes them to their owners, or returns a failure in `status` on
 * all workers. `format` stands for the rows' size and type, which all workers must give alike. */
covey_status cv_exchanger_route(covey_exchanger *exchanger, covey_status status,
                                const covey_row_partition *partition, covey_ids ids,
                                cv_routing routing, uint64_t format);

/* Collective: covey_push, unless any worker brings a failure in `status`. */
covey_status cv_push(covey_exchanger *exchanger, covey_status status,
                     const covey_row_partition *partition, covey_ids ids, const void *rows,
                     size_t row_bytes, covey_pushed *pushed);

/* Local, after a push: lists each id that arrived once in `arrivals`, with its first place. */
covey_status cv_merge_arrivals(covey_exchanger *exchanger);

/* Adds up, in order, the rows of the merged id whose first place is `place`. `sum` may be an
 * earlier row. */
void cv_sum_repeats(const cv_router *router, const void *rows, uint32_t place, covey_dtype dtype,
                    size_t width, void *sum);

#endif
