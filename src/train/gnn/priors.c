#include "train/gnn/priors.h"

#include "nn/nn.h"

#include <math.h>

/* A model's file does not have these formulas, so a change to them needs a new task. */
static double prior_of(int end, double degree)
{
    return end == CV_TARGET ? log1p(degree) : 5 / ((2 + degree) * (2 + degree));
}

static size_t count_trained(cv_source_links links)
{
    size_t count = 0;
    for (size_t e = 0; e < links.count; e++)
        count += links.splits[e] == COVEY_SPLIT_TRAIN;
    return count;
}

/* A holdout has taken its edges out of the in-lists, but not out of the out-lists. */
static covey_status find_end(covey_graph *graph, int edge_type, const cv_holdout *holdout, int end,
                             cv_own_rows *priors)
{
    cv_lists *lists = graph->edges[edge_type].lists[end == CV_SOURCE];
    cv_array *offsets = &lists->arrays[CV_OFFSETS];
    CV_TRY(cv_graph_use(graph, offsets));
    CV_TRY(cv_own_rows_make(graph, lists->node_type, sizeof(float), priors));
    float *next = priors->values;
    for (int part = 0; part < offsets->pieces; part++) {
        const uint64_t *starts = (const uint64_t *)offsets->bases[part];
        for (size_t row = 0; starts && row + 1 < offsets->sizes[part]; row++) {
            size_t degree = starts[row + 1] - starts[row];
            if (holdout && end == CV_SOURCE)
                degree = count_trained(cv_holdout_links(holdout, part, row));
            *next++ = (float)prior_of(end, (double)degree);
        }
    }
    return COVEY_OK;
}

covey_status cv_priors_find(covey_graph *graph, int edge_type, const cv_holdout *holdout,
                            cv_priors *priors)
{
    covey_status status = COVEY_OK;
    for (int end = CV_SOURCE; end <= CV_TARGET; end++)
        CV_THEN(status, find_end(graph, edge_type, holdout, end, &priors->ends[end]));
    return cv_group_share_failure(graph->group, status);
}

void cv_priors_free(cv_priors *priors)
{
    cv_arena_free(&priors->ends[CV_SOURCE].arena);
    cv_arena_free(&priors->ends[CV_TARGET].arena);
}
