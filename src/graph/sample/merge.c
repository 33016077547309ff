/* The public merge, in which blocks of items are checked and measured, and then copied. */
#include "graph/sample/merge.h"

#include "graph/sample/workspace.h"

#include <inttypes.h>

#define BLOCK_ITEMS 4096

typedef struct merging {
    covey_workspace *workspace;
    cv_merge merge;
    size_t hop_count;
    const int64_t *subgraphs;
    size_t count;
} merging;

static covey_status measure_block(void *context, size_t block, int thread)
{
    (void)thread;
    const merging *job = context;
    const cv_merge *merge = &job->merge;
    int64_t total = 0;
    for (size_t j = block * BLOCK_ITEMS; j < CV_MIN((block + 1) * BLOCK_ITEMS, job->count); j++) {
        if ((uint64_t)merge->owners[j] >= job->hop_count ||
            (uint64_t)merge->orders[j] >= merge->hops[merge->owners[j]].seed_count)
            return cv_fail(COVEY_ERR_RANGE,
                           "item %zu names seed %" PRId64 " of hop %" PRId64 ", which is not there",
                           j, merge->orders[j], merge->owners[j]);
        const covey_hop *hop = &merge->hops[merge->owners[j]];
        const int64_t *offsets = hop->offsets + merge->orders[j];
        if (offsets[0] < (int64_t)hop->seed_count || offsets[1] < offsets[0] ||
            (uint64_t)offsets[1] > hop->node_count)
            return cv_fail(COVEY_ERR_RANGE,
                           "the offsets of seed %" PRId64 " of hop %" PRId64
                           " do not fit its nodes",
                           merge->orders[j], merge->owners[j]);
        job->workspace->merged_counts.data[j] = offsets[1] - offsets[0];
        total += offsets[1] - offsets[0];
    }
    job->workspace->block_starts.data[block + 1] = total;
    return COVEY_OK;
}

static covey_status copy_block(void *context, size_t block, int thread)
{
    (void)thread;
    const merging *job = context;
    const covey_workspace *to = job->workspace;
    size_t at = (size_t)to->block_starts.data[block];
    for (size_t j = block * BLOCK_ITEMS; j < CV_MIN((block + 1) * BLOCK_ITEMS, job->count); j++) {
        size_t count = cv_merge_item(&job->merge, j, at);
        for (size_t k = 0; job->subgraphs && k < count; k++)
            to->merged_subgraphs.data[at + k] = job->subgraphs[j];
        at += count;
    }
    return COVEY_OK;
}

covey_status covey_merge_hops(covey_workspace *workspace, const covey_hop *hops, size_t hop_count,
                              const int64_t *owners, const int64_t *orders,
                              const int64_t *subgraphs, size_t count, covey_merged *merged)
{
    merging job = {.workspace = workspace,
                   .merge = {.hops = hops, .owners = owners, .orders = orders},
                   .hop_count = hop_count,
                   .count = count};
    bool has_edge_ids = true;
    for (size_t i = 0; i < hop_count; i++)
        has_edge_ids &= hops[i].edge_ids || hops[i].node_count == hops[i].seed_count;
    size_t blocks = (count + BLOCK_ITEMS - 1) / BLOCK_ITEMS;
    /* The subgraphs may be the last merge's own, which this one overwrites. */
    CV_TRY(CV_RESERVE(workspace->item_subgraphs, subgraphs ? count : 0));
    if (subgraphs)
        job.subgraphs =
            memcpy(workspace->item_subgraphs.data, subgraphs, count * sizeof *subgraphs);
    CV_TRY(CV_RESERVE(workspace->merged_counts, count));
    CV_TRY(CV_RESERVE(workspace->block_starts, blocks + 1));
    CV_TRY(cv_pool_run(workspace->pool, blocks, measure_block, &job));
    int64_t *starts = workspace->block_starts.data;
    starts[0] = 0;
    for (size_t block = 0; block < blocks; block++)
        starts[block + 1] += starts[block];
    size_t total = (size_t)starts[blocks];
    CV_TRY(CV_RESERVE(workspace->merged_nodes, total));
    CV_TRY(CV_RESERVE(workspace->merged_edge_ids, has_edge_ids ? total : 0));
    CV_TRY(CV_RESERVE(workspace->merged_subgraphs, subgraphs ? total : 0));
    job.merge.nodes = workspace->merged_nodes.data;
    job.merge.edge_ids = has_edge_ids ? workspace->merged_edge_ids.data : NULL;
    CV_TRY(cv_pool_run(workspace->pool, blocks, copy_block, &job));
    *merged = (covey_merged){.count = total,
                             .nodes = job.merge.nodes,
                             .edge_ids = job.merge.edge_ids,
                             .subgraphs = subgraphs ? workspace->merged_subgraphs.data : NULL,
                             .counts = workspace->merged_counts.data};
    return COVEY_OK;
}
