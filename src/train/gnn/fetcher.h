/* Fetches, by node id, rows that each worker has made for its own nodes. */
#ifndef CV_TRAIN_GNN_FETCHER_H
#define CV_TRAIN_GNN_FETCHER_H

#include "graph/graph.h"

/* The caller sets the members above the gap, and zeroes the rest. */
typedef struct cv_fetcher {
    covey_graph *graph;
    int type;
    const void *own; /* a row for each own node of the type, part after part */
    size_t row_bytes;

    cv_int64s ids;    /* the caller lists them */
    cv_pointers rows; /* by id; they last until the next fetch */
    cv_uint64s handles;
    cv_pointers bases;
    cv_router router;
} cv_fetcher;

/* Collective, also for no ids. A failure in `status` is shared in place of that. */
covey_status cv_fetch(cv_fetcher *fetcher, covey_status status);
/* The same for the ids from `first` on. */
covey_status cv_fetch_run(cv_fetcher *fetcher, int64_t first, size_t count);
void cv_fetcher_free(cv_fetcher *fetcher);

#endif
