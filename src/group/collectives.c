/* Collectives that move bytes without looking at them. */
#include "group/collectives.h"

#include "group/internal.h"
#include "group/parcels.h"
#include "group/transfer.h"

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
    cv_span own = cv_share_span(bytes, 1, rank, group->workers);
    if (rank != root) {
        cv_group_receive(group, root, data + own.start, own.bytes);
        CV_TRY(cv_group_transfer(group));
    }
    for (int peer = 0; peer < group->workers; peer++) {
        cv_span theirs = cv_share_span(bytes, 1, peer, group->workers);
        if (peer == rank)
            continue;
        if (rank == root)
            cv_group_send(group, peer, data + theirs.start, theirs.bytes);
        else
            cv_group_receive(group, peer, data + theirs.start, theirs.bytes);
        if (peer != root)
            cv_group_send(group, peer, data + own.start, own.bytes);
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
    return cv_group_transfer_among_all(group, bytes);
}

cv_own_share cv_group_post_shares(covey_group *group, size_t item_bytes, const void *send,
                                  const size_t *send_counts, void *receive,
                                  const size_t *receive_counts)
{
    cv_own_share own = {0};
    size_t sent = 0;
    size_t received = 0;
    for (int peer = 0; peer < group->workers; peer++) {
        const char *from = send_counts[peer] ? (const char *)send + sent * item_bytes : NULL;
        char *to = receive_counts[peer] ? (char *)receive + received * item_bytes : NULL;
        if (peer != group->rank) {
            cv_group_send(group, peer, from, send_counts[peer] * item_bytes);
            cv_group_receive(group, peer, to, receive_counts[peer] * item_bytes);
        } else if (from && to) {
            own = (cv_own_share){.from = from, .to = to, .bytes = send_counts[peer] * item_bytes};
        }
        sent += send_counts[peer];
        received += receive_counts[peer];
    }
    return own;
}

covey_status covey_group_alltoall(covey_group *group, const void *send, const size_t *send_bytes,
                                  const size_t *receive_bytes, void *receive)
{
    if (send_bytes[group->rank] != receive_bytes[group->rank])
        return cv_fail(COVEY_ERR_ARGUMENT, "worker %d sends itself %zu bytes but expects %zu",
                       group->rank, send_bytes[group->rank], receive_bytes[group->rank]);
    cv_own_share own = cv_group_post_shares(group, 1, send, send_bytes, receive, receive_bytes);
    if (own.bytes)
        memcpy(own.to, own.from, own.bytes);
    return cv_group_transfer(group);
}
