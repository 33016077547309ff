/* What the layers above need from a group beyond its public calls. */
#ifndef CV_GROUP_INTERNAL_H
#define CV_GROUP_INTERNAL_H

#include "base/base.h"

#include <covey/group.h>

/* How the launcher speaks to a worker. */
#define CV_ENV_BACKEND "COVEY_BACKEND" /* "single", "mpi", or "mpi-restart" to never shrink */
#define CV_ENV_TIMEOUT "COVEY_WAIT_SECONDS"

typedef struct cv_member {
    int64_t pid;
    char host[72];
    int host_number; /* from 0, in order of the hosts' lowest ranks */
} cv_member;

typedef CV_VECTOR(covey_message) cv_messages;

/* A batch under way. It starts zeroed. */
typedef struct cv_transfer {
    void *batch;
    bool is_open;
    struct cv_transfer *next;
} cv_transfer;

struct covey_group {
    covey_backend backend;
    int rank;
    int workers;
    int threads;
    double timeout;
    uint64_t generation;  /* counts recoveries */
    covey_status failure; /* sticks until the group recovers */
    uint64_t bytes_sent;
    uint64_t messages_sent;
    cv_pool *pool;
    cv_member *members;
    int hosts;
    cv_messages sends;
    cv_messages receives;
    cv_transfer blocking;
    cv_transfer *open; /* the batches under way */
    unsigned tags_taken;
    cv_bytes scratch;
    cv_bytes tree;                /* the node lists of a reduction */
    struct cv_gpu_link *gpu_link; /* once GPUs have been connected */
};

/* What a worker has sent to others since the group was created. */
typedef struct cv_traffic {
    uint64_t bytes;
    uint64_t messages;
} cv_traffic;

int cv_group_threads(const covey_group *group);
cv_pool *cv_group_pool(const covey_group *group);
double cv_group_timeout(const covey_group *group);
covey_status cv_group_failure(const covey_group *group);
uint64_t cv_group_generation(const covey_group *group);
const cv_member *cv_group_members(const covey_group *group);
int cv_group_hosts(const covey_group *group);
cv_traffic cv_group_traffic(const covey_group *group);
int cv_group_take_tag(covey_group *group);

static inline bool cv_group_shares_host(const covey_group *group, int peer)
{
    return group->members[peer].host_number == group->members[group->rank].host_number;
}

/* Fails if the group has failed and not recovered. */
covey_status cv_group_check(const covey_group *group);

/* A batch is built with these two, which pass over empty messages, and run by cv_group_transfer. */
void cv_group_send(covey_group *group, int peer, const void *data, size_t bytes);
void cv_group_receive(covey_group *group, int peer, void *data, size_t bytes);
covey_status cv_group_transfer(covey_group *group);

/* The halves of cv_group_transfer, for batches that overlap other work. Every batch that was
 * started must be waited for, even after a failure, before its buffers are used again; a recovery
 * waits for any that are left. Batches that other collectives may come between need a tag other
 * than CV_COLLECTIVE_TAG. */
#define CV_COLLECTIVE_TAG 0
covey_status cv_group_start(covey_group *group, int tag, cv_transfer *transfer);
covey_status cv_group_wait(covey_group *group, cv_transfer *transfer);
/* Moves a batch along without blocking, and closes it if it has ended. */
covey_status cv_group_test(covey_group *group, cv_transfer *transfer);

/* Collective: if any worker brings a failure, all return that of the lowest rank, with its text. */
covey_status cv_group_share_failure(covey_group *group, covey_status status);

/* Collective: incoming[w] gets worker w's outgoing[rank], and `status` is shared as above. Fails on
 * all workers with COVEY_ERR_ARGUMENT unless they give the same `signature`, which stands for the
 * arguments that must be equal. */
covey_status cv_group_swap_counts(covey_group *group, covey_status status, uint64_t signature,
                                  const size_t *outgoing, size_t *incoming);

/* Collective all-to-all of buffers whose sizes only the sender knows: outgoing[w] becomes worker
 * w's incoming[rank]. The worker's own entries are left alone. `status` is shared on the way, as by
 * cv_group_share_failure. */
covey_status cv_group_exchange(covey_group *group, covey_status status, const cv_bytes *outgoing,
                               cv_bytes *incoming);

/* Collective: covey_group_sum_slices for a caller that has no room for a vector per slice. It may
 * add up a whole node of the tree itself, and then gives that as the node's first slice, and NULL
 * for the others. `sum` may be the first vector, and need not be finite. */
covey_status cv_group_sum_nodes(covey_group *group, int slices, covey_dtype dtype, size_t count,
                                void *const *mine, void *sum);

typedef struct cv_gpu_choice {
    int gpu;
    int sharers; /* the workers that got it, this one included */
} cv_gpu_choice;

/* Collective: deals each host's GPUs to its workers in turn. Fails on all workers as cv_gpu_count
 * does on any. */
covey_status cv_group_choose_gpu(covey_group *group, cv_gpu_choice *choice);

/* 0 for an unknown type. */
size_t cv_dtype_bytes(covey_dtype dtype);
/* left = left op right, where the two do not overlap. Integer sums wrap around. */
void cv_combine(covey_op op, covey_dtype dtype, void *left, const void *right, size_t count);
bool cv_all_finite(covey_dtype dtype, const void *values, size_t count);

/* Where share number `share` begins when `total` items are cut into `shares` even runs. */
static inline uint64_t cv_share_start(uint64_t total, uint64_t share, uint64_t shares)
{
    return (uint64_t)((__uint128_t)total * share / shares);
}

/* The built-in backends. */
void cv_backend_single(covey_backend *backend);
covey_status cv_backend_choose(covey_backend *backend);

#endif
