#include "graph/store/holdout.h"

#include "graph/store/holdout/hide.h"
#include "graph/store/holdout/runs.h"

#include <assert.h>

covey_status cv_holdout_count(covey_graph *graph, cv_edge_splitting splitting, int64_t counts[4])
{
    assert(covey_group_workers(graph->group) == 1);
    cv_splitter splitter;
    covey_status status = cv_splitter_begin(graph, splitting, &splitter);
    memset(counts, 0, 4 * sizeof *counts);
    cv_walk edge = cv_walk_start(graph, splitter.edges.lists[0]);
    while (status == COVEY_OK && cv_walk_next_edge(&edge))
        counts[cv_run_of_edge(&splitter, &edge)]++;
    counts[COVEY_SPLIT_NONE] = 0;
    cv_arena_free(&splitter.arena);
    return status;
}

static void restore_lists(cv_holdout *self)
{
    for (int type = 0; self->whole && type < self->graph->info.edge_type_count; type++)
        self->graph->edges[type].lists[0] = self->whole[type];
    self->whole = NULL;
    self->links = NULL;
    cv_arena_free(&self->arena);
}

static covey_status hide_lists(cv_holdout *self, cv_splitter *splitter)
{
    covey_graph *graph = self->graph;
    int types = graph->info.edge_type_count;
    covey_status status = CV_ARENA_NEW(&self->arena, self->whole, (size_t)types);
    for (int type = 0; self->whole && type < types; type++)
        self->whole[type] = graph->edges[type].lists[0];
    CV_TRY(cv_group_share_failure(graph->group, status));
    for (int type = 0; type < types; type++)
        CV_TRY(cv_lists_hide(splitter, self->whole[type], graph->edges[type].info.has_times,
                             &self->arena, &graph->edges[type].lists[0]));
    return COVEY_OK;
}

/* It changes the splitter's marks, so it comes last. */
static covey_status keep_links(cv_holdout *self, const cv_splitter *splitter)
{
    const cv_lists *lists = splitter->edges.lists[1];
    if (splitter->splitting.method == CV_SPLIT_BY_HASH)
        CV_TRY(cv_marks_merge_repeats(self->graph, lists, splitter->marks[1]));
    CV_TRY(cv_walk_new_marks(self->graph, lists, &self->arena, &self->link_splits));
    for (cv_walk edge = cv_walk_start(self->graph, lists); cv_walk_next_edge(&edge);) {
        uint8_t mark = splitter->marks[1][edge.part][edge.at];
        self->link_splits[edge.part][edge.at] = mark == CV_MARK_REPEAT ? COVEY_SPLIT_NONE : mark;
    }
    self->links = lists;
    return COVEY_OK;
}

covey_status cv_holdout_hide(cv_holdout *self)
{
    cv_splitter splitter;
    restore_lists(self);
    covey_status status = cv_splitter_begin(self->graph, self->splitting, &splitter);
    CV_THEN(status, hide_lists(self, &splitter));
    cv_arena_free(&splitter.arena);
    return status;
}

covey_status cv_holdout_attach(cv_holdout *self)
{
    covey_group *group = self->graph->group;
    cv_splitter splitter;
    restore_lists(self);
    if (!self->exchanger)
        CV_TRY(covey_exchanger_create(group, &self->exchanger));
    covey_status status = cv_splitter_begin(self->graph, self->splitting, &splitter);
    CV_THEN(status, cv_runs_fill(&splitter, self->exchanger, self->runs));
    CV_THEN(status, hide_lists(self, &splitter));
    if (self->keeps_links) {
        CV_THEN(status, cv_splitter_mark_out_lists(&splitter));
        CV_THEN(status, cv_group_share_failure(group, keep_links(self, &splitter)));
    }
    cv_arena_free(&splitter.arena);
    return status;
}

void cv_holdout_free(cv_holdout *self)
{
    restore_lists(self);
    for (size_t split = 0; split < CV_COUNT(self->runs); split++) {
        free(self->runs[split].edges.data);
        free(self->runs[split].bounds.data);
    }
    covey_exchanger_destroy(self->exchanger);
}

covey_status cv_holdout_pull(cv_holdout *self, const int64_t *numbers, size_t count, cv_link *edges)
{
    const cv_edge_run *train = &self->runs[COVEY_SPLIT_TRAIN];
    covey_row_partition partition =
        cv_partition_by_range(train->bounds.data, covey_group_workers(self->graph->group));
    return covey_pull(self->exchanger, &partition, train->edges.data, sizeof *edges,
                      cv_ids_of(numbers, count), edges);
}

cv_source_links cv_holdout_links(const cv_holdout *self, int part, size_t row)
{
    assert(self->links);
    const cv_array *arrays = self->links->arrays;
    const int64_t *offsets = (const int64_t *)arrays[CV_OFFSETS].bases[part] + row;
    return (cv_source_links){.count = (size_t)(offsets[1] - offsets[0]),
                             .targets =
                                 (const uint64_t *)arrays[CV_NEIGHBORS].bases[part] + offsets[0],
                             .splits = self->link_splits[part] + offsets[0]};
}
