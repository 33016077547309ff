/* Takes ids to the workers that own them, and brings their answers back in the order of asking.
 * Neighbor sampling, the fetching of features, and push and pull all go through it.
 *
 * A call has these steps: cv_router_begin; cv_router_add for each id; optionally
 * cv_router_merge_repeats; cv_router_send; and then the data, either as whole messages through
 * cv_router_answer, or in bounded memory through cv_router_stream. An owner answers in the order of
 * a request, and the request's `places` tell the asker where each answer belongs. */
#ifndef CV_GROUP_ROUTER_H
#define CV_GROUP_ROUTER_H

#include "base/base.h"

#include <covey/group.h>

#define CV_NO_PLACE UINT32_MAX

/* Ids, each with its place in the caller's own list. It starts zeroed. */
typedef struct cv_id_list {
    cv_int64s ids;
    cv_uint32s places;
} cv_id_list;

/* A workspace that outlasts recoveries. It starts zeroed, and ends with cv_router_free. */
typedef struct cv_router {
    covey_group *group;
    int rank;
    int workers;
    cv_arena arena; /* of the arrays by worker */

    cv_id_list *requests; /* by owner */
    size_t *send_counts;  /* of ids, by worker */
    size_t *receive_counts;
    size_t *receive_starts; /* by worker, and then the end */
    cv_int64s received;     /* all requests to this worker, its own included, in rank order */
    cv_bytes *answers_out;  /* by worker */
    cv_bytes *answers_in;

    cv_uint32s slots; /* by place: where its id is in the merged list */
    cv_uint32s next;  /* by place: the next place with the same id, or CV_NO_PLACE */
    cv_uint32s lasts;
    cv_idmap seen;
    cv_bytes chunks;
} cv_router;

/* Local: starts a call in the group as it is now, with empty requests and answers. It returns a
 * failure in `status` or one of its own, after which the caller goes on to cv_router_send. */
covey_status cv_router_begin(cv_router *router, covey_group *group, covey_status status);
void cv_router_free(cv_router *router);

static inline covey_status cv_router_add(cv_router *router, int owner, int64_t id, size_t place)
{
    CV_TRY(CV_PUSH(router->requests[owner].ids, id));
    return CV_PUSH(router->requests[owner].places, (uint32_t)place);
}

/* Local: keeps only the first occurrence of each id in `list`, and fills `slots` and `next` for its
 * places. The places of all lists of one call must be below the same `place_count`. */
covey_status cv_router_merge_repeats(cv_router *router, cv_id_list *list, size_t place_count);

/* Collective: delivers the requests. `status` and `signature` are those of cv_group_swap_counts. */
covey_status cv_router_send(cv_router *router, covey_status status, uint64_t signature);

/* What `peer` has asked this worker for: receive_counts[peer] ids. */
static inline const int64_t *cv_router_asked(const cv_router *router, int peer)
{
    return router->received.data + router->receive_starts[peer];
}

/* Collective: delivers the other workers' `answers_out` as their `answers_in`, which last until the
 * next call begins. A failure in `status` is returned on all workers instead. */
covey_status cv_router_answer(cv_router *router, covey_status status);

/* Collective: the same two for several routers at once, whose short messages then travel as one. */
covey_status cv_routers_send(covey_group *group, covey_status status, uint64_t signature,
                             cv_router *routers, size_t count);
covey_status cv_routers_answer(covey_group *group, covey_status status, cv_router *routers,
                               size_t count);

/* Handles `count` rows from number `first` on, of those that pass between this worker and `peer`.
 * It may run on several threads at once. */
typedef void cv_chunk_fn(void *context, int peer, size_t first, size_t count, char *chunk);

typedef struct cv_row_stream {
    size_t row_bytes;
    const size_t *send_counts; /* by worker; this worker's own count is for `keep` */
    const size_t *receive_counts;
    void *context;
    cv_chunk_fn *pack;
    cv_chunk_fn *keep; /* for the rows that stay here, which get no chunk */
    cv_chunk_fn *unpack;
    char *destination; /* without `unpack`: gets every worker's rows, end to end in rank order */
} cv_row_stream;

/* Collective between the workers that have rows for each other: moves them in chunks that stay in
 * cache. While one chunk travels, the next is packed and the one before is unpacked. */
covey_status cv_router_stream(cv_router *router, const cv_row_stream *rows);

#endif
