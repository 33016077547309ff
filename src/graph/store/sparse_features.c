/* Features that are mostly zeros, such as bags of words, are multiplied and sent without them. */
#include "graph/store/open.h"

#include "control/control.h"

/* With narrower or fuller rows, dense products are as fast. */
#define FEWEST_FEATURES 128
#define VALUES_PER_NONZERO 8
/* A cache's slot has room for this many times the mean row. */
#define CACHED_ROW_FACTOR 2
#define PROGRESS_ROWS 4096

static uint64_t count_nonzeros(const cv_array *dense, int part)
{
    const float *row = (const float *)dense->bases[part];
    uint64_t nonzeros = 0;
    for (size_t r = 0; r < dense->sizes[part]; r++, row += dense->kind.columns) {
        uint32_t in_row = 0;
        for (int i = 0; i < dense->kind.columns; i++)
            in_row += row[i] != 0;
        nonzeros += in_row;
        if (r % PROGRESS_ROWS == 0)
            cv_control_report_progress();
    }
    return nonzeros;
}

static covey_status copy_part(const cv_array *dense, int part, cv_sparse_features *sparse)
{
    const float *row = (const float *)dense->bases[part];
    size_t rows = dense->sizes[part];
    cv_nonzero *nonzeros;
    uint64_t *starts;
    CV_TRY(CV_ARENA_NEW(&sparse->arena, nonzeros, count_nonzeros(dense, part) + rows));
    CV_TRY(CV_ARENA_NEW(&sparse->arena, starts, rows + 1));
    for (size_t r = 0, at = 0; r < rows; r++, row += dense->kind.columns) {
        for (int i = 0; i < dense->kind.columns; i++) {
            nonzeros[at] = (cv_nonzero){.column = (uint32_t)i, .value = row[i]};
            at += row[i] != 0;
        }
        nonzeros[at++] = (cv_nonzero){0};
        starts[r + 1] = at * sizeof *nonzeros;
        if (r % PROGRESS_ROWS == 0)
            cv_control_report_progress();
    }
    sparse->bases[part] = (const char *)nonzeros;
    sparse->starts[part] = starts;
    cv_mapping_release(&dense->mappings[part]);
    return COVEY_OK;
}

/* Counts no further than `most`, and only once: a recovery must not wait for it. */
static covey_status count_all(covey_graph *graph, const cv_array *dense, int64_t most,
                              cv_sparse_features *sparse)
{
    covey_group *group = graph->group;
    int64_t nonzeros = sparse->nonzeros;
    CV_TRY(covey_group_allreduce(group, COVEY_MAX, COVEY_INT64, 1, &nonzeros));
    if (nonzeros == 0) {
        for (int part = covey_group_rank(group); part < graph->info.parts && nonzeros <= most;
             part += covey_group_workers(group))
            nonzeros += (int64_t)count_nonzeros(dense, part);
        CV_TRY(covey_group_allreduce(group, COVEY_SUM, COVEY_INT64, 1, &nonzeros));
        nonzeros++;
    }
    sparse->nonzeros = nonzeros;
    return COVEY_OK;
}

static covey_status copy_if_sparse(covey_graph *graph, cv_nodes *nodes)
{
    cv_array *dense = &nodes->arrays[CV_NODE_FEATURES];
    cv_sparse_features *sparse = &nodes->sparse;
    covey_group *group = graph->group;
    int64_t most = nodes->info.count * nodes->info.features / VALUES_PER_NONZERO;
    CV_TRY(cv_group_share_failure(group, cv_graph_use(graph, dense)));
    CV_TRY(count_all(graph, dense, most, sparse));
    int64_t nonzeros = sparse->nonzeros - 1;
    if (nonzeros >= most)
        return COVEY_OK;
    sparse->cached_row_bytes =
        (size_t)(CACHED_ROW_FACTOR * nonzeros / nodes->info.count + 2) * sizeof(cv_nonzero);
    graph->cache_generation = 0;
    CV_TRY(CV_ARENA_NEW(&sparse->arena, sparse->bases, (size_t)graph->info.parts));
    CV_TRY(CV_ARENA_NEW(&sparse->arena, sparse->starts, (size_t)graph->info.parts));
    for (int part = covey_group_rank(group); part < graph->info.parts;
         part += covey_group_workers(group))
        CV_TRY(copy_part(dense, part, sparse));
    return COVEY_OK;
}

covey_status cv_graph_keep_sparse(covey_graph *graph, int type, bool *is_sparse)
{
    cv_nodes *nodes = &graph->nodes[type];
    uint64_t generation = cv_group_generation(graph->group);
    if (nodes->info.features >= FEWEST_FEATURES && nodes->sparse.generation != generation) {
        cv_arena_free(&nodes->sparse.arena);
        nodes->sparse = (cv_sparse_features){.nonzeros = nodes->sparse.nonzeros};
        CV_TRY(copy_if_sparse(graph, nodes));
        nodes->sparse.generation = generation;
    }
    *is_sparse = nodes->sparse.bases != NULL;
    return COVEY_OK;
}
