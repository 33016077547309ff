/* Reductions along a fixed binary tree.
 *
 * The leaves are slices. A node of width 2^k starts at a multiple of 2^k and is its left half
 * combined with its right half; a half that starts past the last slice is left out. Each worker
 * reduces its run of slices to the few whole nodes that cover it, and those are combined in the
 * same order whoever holds them. An allreduce is the case of one slice per worker. */
#include "group/collectives.h"
#include "group/internal.h"
#include "group/parcels.h"
#include "group/transfer.h"

/* Up to this size every worker combines everything, which saves a round. */
#define ONE_ROUND_BYTES 4096
/* Columns are reduced a block at a time, so that the whole tree stays in cache. */
#define BLOCK_BYTES 16384
/* A run of slices is covered by at most two nodes per level. */
#define MAX_NODES 40

typedef struct node {
    int first;
    int width;
    char *values;
} node;

typedef struct reduction {
    covey_op op;
    covey_dtype dtype;
    size_t item_bytes;
    int slices;
    node *nodes; /* in slice order */
    int node_count;
    size_t count;
    char *result; /* where the root goes, or NULL to leave the merged nodes in place */
} reduction;

/* Merges sibling nodes, in columns [at, at + count), until none is left. Returns the number of
 * nodes that remain in `stack`. With a count of 0 it only works out which nodes those are. */
static int merge_nodes(const reduction *job, size_t at, size_t count, node *stack)
{
    int depth = 0;
    for (int i = 0; i < job->node_count; i++) {
        node top = job->nodes[i];
        for (;;) {
            bool is_left = top.first / top.width % 2 == 0;
            bool lacks_sibling = top.first > 0 && top.first + top.width >= job->slices;
            if (is_left && !lacks_sibling)
                break;
            if (!is_left) {
                if (depth == 0 || stack[depth - 1].first != top.first - top.width)
                    break;
                node left = stack[--depth];
                if (count && top.values)
                    cv_combine(job->op, job->dtype, left.values + at * job->item_bytes,
                               top.values + at * job->item_bytes, count);
                top = left;
            }
            top.width *= 2;
        }
        stack[depth++] = top;
    }
    return depth;
}

static covey_status reduce_block(void *context, size_t block, int thread)
{
    (void)thread;
    const reduction *job = context;
    size_t block_items = BLOCK_BYTES / job->item_bytes;
    size_t at = block * block_items;
    size_t count = CV_MIN(block_items, job->count - at);
    node stack[MAX_NODES];
    int depth = merge_nodes(job, at, count, stack);
    if (job->result && depth == 1)
        memmove(job->result + at * job->item_bytes, stack[0].values + at * job->item_bytes,
                count * job->item_bytes);
    return COVEY_OK;
}

static covey_status reduce_columns(covey_group *group, reduction *job)
{
    size_t blocks = (job->count * job->item_bytes + BLOCK_BYTES - 1) / BLOCK_BYTES;
    return cv_pool_run(group->pool, blocks, reduce_block, job);
}

static int first_slice(const covey_group *group, int slices, int rank)
{
    return (int)cv_share_start((uint64_t)slices, (uint64_t)rank, (uint64_t)group->workers);
}

void covey_group_slices(const covey_group *group, int slices, int *first, int *count)
{
    *first = first_slice(group, slices, group->rank);
    *count = first_slice(group, slices, group->rank + 1) - *first;
}

/* Lists a worker's leaves in `job`, and the nodes that cover them in `cover`. */
static int cover_of(const covey_group *group, reduction *job, int rank, void *const *vectors,
                    node *cover)
{
    int first = first_slice(group, job->slices, rank);
    job->node_count = first_slice(group, job->slices, rank + 1) - first;
    for (int i = 0; i < job->node_count; i++)
        job->nodes[i] =
            (node){.first = first + i, .width = 1, .values = vectors ? vectors[i] : NULL};
    return merge_nodes(job, 0, 0, cover);
}

/* One round sends every value to every worker, so the bound falls in a large group. */
static bool takes_one_round(const covey_group *group, const reduction *job)
{
    size_t copies = CV_MAX((size_t)group->workers / CV_MOST_DIRECT_WORKERS, 1);
    return job->count * job->item_bytes * copies <= ONE_ROUND_BYTES;
}

/* The columns that a worker combines. */
static cv_span columns_of(const covey_group *group, const reduction *job, int rank)
{
    if (takes_one_round(group, job))
        return (cv_span){.bytes = job->count * job->item_bytes};
    return cv_share_span(job->count, job->item_bytes, rank, group->workers);
}

/* No worker has more columns than the last. */
static size_t most_column_bytes(const covey_group *group, const reduction *job)
{
    return columns_of(group, job, group->workers - 1).bytes;
}

/* Sends each peer its columns of this worker's nodes, and lists every worker's nodes, cut to this
 * worker's columns, in `top`. */
static covey_status swap_nodes(covey_group *group, reduction *local, const node *mine,
                               int mine_count, reduction *top)
{
    node cover[MAX_NODES];
    cv_span own = columns_of(group, local, group->rank);
    size_t remote_nodes = 0;
    for (int peer = 0; peer < group->workers; peer++)
        if (peer != group->rank)
            remote_nodes += (size_t)cover_of(group, local, peer, NULL, cover);
    CV_TRY(CV_RESERVE(group->scratch, remote_nodes * own.bytes));
    char *room = group->scratch.data;
    for (int peer = 0; peer < group->workers; peer++) {
        cv_span theirs = columns_of(group, local, peer);
        for (int i = 0; i < mine_count; i++) {
            node cut = mine[i];
            cut.values += theirs.start;
            if (peer == group->rank)
                top->nodes[top->node_count++] = cut;
            else
                cv_group_send(group, peer, cut.values, theirs.bytes);
        }
        int count = peer == group->rank ? 0 : cover_of(group, local, peer, NULL, cover);
        for (int i = 0; i < count; i++, room += own.bytes) {
            cover[i].values = room;
            top->nodes[top->node_count++] = cover[i];
            cv_group_receive(group, peer, room, own.bytes);
        }
    }
    return cv_group_transfer_among_all(group, most_column_bytes(group, local));
}

static covey_status spread_columns(covey_group *group, const reduction *job, char *result)
{
    if (takes_one_round(group, job))
        return COVEY_OK;
    cv_span own = columns_of(group, job, group->rank);
    for (int peer = 0; peer < group->workers; peer++) {
        cv_span theirs = columns_of(group, job, peer);
        if (peer == group->rank)
            continue;
        cv_group_send(group, peer, result + own.start, own.bytes);
        cv_group_receive(group, peer, result + theirs.start, theirs.bytes);
    }
    return cv_group_transfer_among_all(group, most_column_bytes(group, job));
}

static covey_status reduce(covey_group *group, covey_op op, covey_dtype dtype, int slices,
                           size_t count, void *const *vectors, char *result)
{
    if ((unsigned)op > COVEY_MAX || !cv_dtype_bytes(dtype))
        return cv_fail(COVEY_ERR_ARGUMENT, "a reduction names an unknown operation or type");
    if (count == 0)
        return cv_group_transfer(group);
    CV_TRY(CV_RESERVE(group->tree, 2 * (size_t)slices * sizeof(node)));
    node *nodes = (node *)group->tree.data;
    reduction local = {.op = op,
                       .dtype = dtype,
                       .item_bytes = cv_dtype_bytes(dtype),
                       .slices = slices,
                       .nodes = nodes,
                       .count = count};
    node mine[MAX_NODES];
    int mine_count = cover_of(group, &local, group->rank, vectors, mine);
    if (mine_count < local.node_count)
        CV_TRY(reduce_columns(group, &local));

    cv_span own = columns_of(group, &local, group->rank);
    reduction top = local;
    top.nodes = nodes + slices;
    top.node_count = 0;
    top.count = own.bytes / local.item_bytes;
    top.result = result + own.start;
    CV_TRY(swap_nodes(group, &local, mine, mine_count, &top));
    CV_TRY(reduce_columns(group, &top));
    return spread_columns(group, &local, result);
}

covey_status covey_group_allreduce(covey_group *group, covey_op op, covey_dtype dtype, size_t count,
                                   void *values)
{
    return reduce(group, op, dtype, group->workers, count, &values, values);
}

covey_status cv_group_sum_nodes(covey_group *group, int slices, covey_dtype dtype, size_t count,
                                void *const *mine, void *sum)
{
    if (slices < 1 || slices > COVEY_MAX_SLICES)
        return cv_fail(COVEY_ERR_ARGUMENT, "a sum takes 1 to %d slices, not %d", COVEY_MAX_SLICES,
                       slices);
    return reduce(group, COVEY_SUM, dtype, slices, count, mine, sum);
}

covey_status covey_group_sum_slices(covey_group *group, int slices, covey_dtype dtype, size_t count,
                                    void *const *mine, void *sum)
{
    CV_TRY(cv_group_sum_nodes(group, slices, dtype, count, mine, sum));
    if (!cv_all_finite(dtype, sum, count))
        return cv_fail(COVEY_ERR_NUMERIC, "a sum over slices is not finite");
    return COVEY_OK;
}
