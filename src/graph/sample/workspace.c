#include "graph/sample/workspace.h"

covey_status covey_workspace_create(int threads, covey_workspace **result)
{
    if (threads < 1 || threads > COVEY_MAX_THREADS)
        return cv_fail(COVEY_ERR_ARGUMENT, "a workspace takes 1 to %d threads", COVEY_MAX_THREADS);
    covey_workspace *workspace;
    CV_TRY(CV_NEW(workspace, 1));
    covey_status status = cv_pool_create(threads, &workspace->pool);
    if (status == COVEY_OK)
        *result = workspace;
    else
        free(workspace);
    return status;
}

void covey_workspace_destroy(covey_workspace *workspace)
{
    if (!workspace)
        return;
    cv_pool_destroy(workspace->pool);
    cv_hop_space_free(&workspace->space);
    cv_hop_result_free(&workspace->drawn);
    for (size_t i = 0; i < workspace->types.count; i++) {
        cv_numbering_free(&workspace->types.data[i].numbering);
        free(workspace->types.data[i].list.values.data);
        free(workspace->types.data[i].list.subgraphs.data);
    }
    void *vectors[] = {workspace->subgraphs.data,        workspace->handles.data,
                       workspace->hop_nodes.data,        workspace->hop_offsets.data,
                       workspace->merged_nodes.data,     workspace->merged_edge_ids.data,
                       workspace->merged_subgraphs.data, workspace->merged_counts.data,
                       workspace->block_starts.data,     workspace->types.data,
                       workspace->locals.data,           workspace->item_subgraphs.data};
    for (size_t i = 0; i < CV_COUNT(vectors); i++)
        free(vectors[i]);
    free(workspace);
}

covey_status cv_check_below(const char *what, const int64_t *values, size_t count, uint64_t bound)
{
    if (count && !values)
        return cv_fail(COVEY_ERR_ARGUMENT, "%s is NULL", what);
    for (size_t i = 0; i < count; i++)
        if ((uint64_t)values[i] >= bound)
            return cv_fail(COVEY_ERR_RANGE,
                           "%s[%zu] is %" PRId64 ", and must be at least 0 and below %" PRIu64,
                           what, i, values[i], bound);
    return COVEY_OK;
}

covey_status cv_workspace_take_subgraphs(covey_workspace *workspace, const int64_t *subgraphs,
                                         size_t count)
{
    if (subgraphs)
        CV_TRY(cv_check_below("subgraphs", subgraphs, count, CV_SAMPLE_MAX));
    CV_TRY(CV_RESERVE(workspace->subgraphs, count));
    for (size_t i = 0; i < count; i++)
        workspace->subgraphs.data[i] = subgraphs ? (int32_t)subgraphs[i] : (int32_t)i;
    return COVEY_OK;
}
