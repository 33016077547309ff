/* What the layers above need from a group beyond its public calls. */
#ifndef CV_GROUP_GROUP_H
#define CV_GROUP_GROUP_H

#include "base/memory.h"
#include "base/pool.h"

#include <covey/group.h>

/* How the launcher speaks to a worker. */
#define CV_ENV_BACKEND "COVEY_BACKEND" /* "single", "mpi", or "mpi-restart" to never shrink */
#define CV_ENV_TIMEOUT "COVEY_WAIT_SECONDS"

typedef struct cv_member {
    int64_t pid;
    char host[72];
} cv_member;

typedef CV_VECTOR(covey_message) cv_messages;

struct covey_group {
    covey_backend backend;
    int rank;
    int workers;
    int threads;
    double timeout;
    uint64_t generation;  /* counts recoveries */
    covey_status failure; /* sticks until the group recovers */
    uint64_t bytes_sent;
    cv_pool *pool;
    cv_member *members;
    cv_messages sends;
    cv_messages receives;
    cv_bytes scratch;
    cv_bytes tree; /* the node lists of a reduction */
};

/* A batch is built with these two, which pass over empty messages, and run by cv_group_transfer. */
void cv_group_send(covey_group *group, int peer, const void *data, size_t bytes);
void cv_group_receive(covey_group *group, int peer, void *data, size_t bytes);
covey_status cv_group_transfer(covey_group *group);

/* Collective: if any worker brings a failure, all return that of the lowest rank, with its text. */
covey_status cv_group_share_failure(covey_group *group, covey_status status);

/* Collective all-to-all of buffers whose sizes only the sender knows: outgoing[w] becomes worker
 * w's incoming[rank]. The worker's own entries are left alone. `status` is shared on the way, as by
 * cv_group_share_failure. */
covey_status cv_group_exchange(covey_group *group, covey_status status, const cv_bytes *outgoing,
                               cv_bytes *incoming);

/* Where share number `share` begins when `total` items are cut into `shares` even runs. */
static inline uint64_t cv_share_start(uint64_t total, uint64_t share, uint64_t shares)
{
    return (uint64_t)((__uint128_t)total * share / shares);
}

/* The built-in backends. */
void cv_backend_single(covey_backend *backend);
covey_status cv_backend_choose(covey_backend *backend);

#endif
