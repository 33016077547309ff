/* Collectives that move bytes without looking at them. */
#include "group/group.h"

/* Above this, a broadcast is cut into pieces so that the root sends the data only once. */
#define TREE_BROADCAST_BYTES ((size_t)256 << 10)

static covey_status broadcast_by_tree(covey_group *group, int root, size_t bytes, void *data)
{
    int workers = group->workers;
    int place = (group->rank - root + workers) % workers;
    for (int have = 1; have < workers; have *= 2) {
        if (place < have && place + have < workers)
            cv_group_send(group, (group->rank + have) % workers, data, bytes);
        if (place >= have && place < 2 * have)
            cv_group_receive(group, (group->rank - have + workers) % workers, data, bytes);
        CV_TRY(cv_group_transfer(group));
    }
    return cv_group_transfer(group);
}

static covey_status broadcast_in_pieces(covey_group *group, int root, size_t bytes, char *data)
{
    int rank = group->rank;
    uint64_t workers = (uint64_t)group->workers;
    size_t my_start = cv_share_start(bytes, (uint64_t)rank, workers);
    size_t my_bytes = cv_share_start(bytes, (uint64_t)rank + 1, workers) - my_start;
    if (rank != root) {
        cv_group_receive(group, root, data + my_start, my_bytes);
        CV_TRY(cv_group_transfer(group));
    }
    for (int peer = 0; peer < group->workers; peer++) {
        size_t start = cv_share_start(bytes, (uint64_t)peer, workers);
        size_t length = cv_share_start(bytes, (uint64_t)peer + 1, workers) - start;
        if (peer == rank)
            continue;
        if (rank == root)
            cv_group_send(group, peer, data + start, length);
        else
            cv_group_receive(group, peer, data + start, length);
        if (peer != root)
            cv_group_send(group, peer, data + my_start, my_bytes);
    }
    return cv_group_transfer(group);
}

covey_status covey_group_broadcast(covey_group *group, int root, size_t bytes, void *data)
{
    if (root < 0 || root >= group->workers)
        return cv_fail(COVEY_ERR_ARGUMENT, "a broadcast names root %d among %d workers", root,
                       group->workers);
    if (bytes > TREE_BROADCAST_BYTES && group->workers > 2)
        return broadcast_in_pieces(group, root, bytes, data);
    return broadcast_by_tree(group, root, bytes, data);
}

covey_status covey_group_allgather(covey_group *group, const void *mine, size_t bytes, void *all)
{
    if (bytes == 0)
        return cv_group_transfer(group);
    char *own = (char *)all + (size_t)group->rank * bytes;
    memmove(own, mine, bytes);
    for (int peer = 0; peer < group->workers; peer++) {
        if (peer == group->rank)
            continue;
        cv_group_send(group, peer, own, bytes);
        cv_group_receive(group, peer, (char *)all + (size_t)peer * bytes, bytes);
    }
    return cv_group_transfer(group);
}

covey_status covey_group_alltoall(covey_group *group, const void *send, const size_t *send_bytes,
                                  const size_t *receive_bytes, void *receive)
{
    if (send_bytes[group->rank] != receive_bytes[group->rank])
        return cv_fail(COVEY_ERR_ARGUMENT, "worker %d sends itself %zu bytes but expects %zu",
                       group->rank, send_bytes[group->rank], receive_bytes[group->rank]);
    size_t sent = 0;
    size_t received = 0;
    for (int peer = 0; peer < group->workers; peer++) {
        const char *from = send_bytes[peer] ? (const char *)send + sent : NULL;
        char *to = receive_bytes[peer] ? (char *)receive + received : NULL;
        if (peer != group->rank) {
            cv_group_send(group, peer, from, send_bytes[peer]);
            cv_group_receive(group, peer, to, receive_bytes[peer]);
        } else if (from && to) {
            memcpy(to, from, send_bytes[peer]);
        }
        sent += send_bytes[peer];
        received += receive_bytes[peer];
    }
    return cv_group_transfer(group);
}

static covey_status spread_failure(covey_group *group, int from, const cv_failure *mine)
{
    cv_failure failure = *mine;
    CV_TRY(covey_group_broadcast(group, from, sizeof failure, &failure));
    return cv_failure_raise(&failure);
}

static bool is_group_failure(covey_status status)
{
    return status == COVEY_ERR_WORKER_LOST || status == COVEY_ERR_RESTART;
}

/* Tells each peer how many bytes it will get. In place of a size, -1 announces a failure. */
static covey_status swap_sizes(covey_group *group, covey_status status, const cv_bytes *outgoing,
                               const int64_t **incoming_sizes)
{
    if (is_group_failure(status))
        return status;
    cv_failure failure = {0};
    cv_failure_keep(&failure, status);
    size_t workers = (size_t)group->workers;
    CV_TRY(CV_RESERVE(group->scratch, 2 * workers * sizeof(int64_t)));
    int64_t *mine = (int64_t *)group->scratch.data;
    int64_t *theirs = mine + workers;
    for (int peer = 0; peer < group->workers; peer++) {
        mine[peer] = status != COVEY_OK ? -1 : outgoing ? (int64_t)outgoing[peer].count : 0;
        theirs[peer] = mine[peer];
        if (peer == group->rank)
            continue;
        cv_group_send(group, peer, &mine[peer], sizeof *mine);
        cv_group_receive(group, peer, &theirs[peer], sizeof *theirs);
    }
    CV_TRY(cv_group_transfer(group));
    for (int peer = 0; peer < group->workers; peer++)
        if (theirs[peer] < 0)
            CV_TRY(spread_failure(group, peer, &failure));
    *incoming_sizes = theirs;
    return COVEY_OK;
}

covey_status cv_group_share_failure(covey_group *group, covey_status status)
{
    const int64_t *sizes;
    CV_TRY(swap_sizes(group, status, NULL, &sizes));
    return status;
}

covey_status cv_group_exchange(covey_group *group, covey_status status, const cv_bytes *outgoing,
                               cv_bytes *incoming)
{
    const int64_t *sizes;
    CV_TRY(swap_sizes(group, status, outgoing, &sizes));
    for (int peer = 0; peer < group->workers; peer++) {
        if (peer == group->rank)
            continue;
        incoming[peer].count = 0;
        CV_TRY(CV_RESIZE(incoming[peer], (size_t)sizes[peer]));
    }
    for (int peer = 0; peer < group->workers; peer++) {
        if (peer == group->rank)
            continue;
        cv_group_send(group, peer, outgoing[peer].data, outgoing[peer].count);
        cv_group_receive(group, peer, incoming[peer].data, incoming[peer].count);
    }
    return cv_group_transfer(group);
}
