#include "graph/store/holdout/splitter.h"

#include <assert.h>

/* A pair in one node's list is neighbour id << PAIR_BITS | split << 1 | whether an edge has it. */
#define PAIR_BITS 3

typedef struct marking {
    const cv_splitter *splitter;
    bool out;
} marking;

static covey_split split_by_hash(const cv_splitter *self, uint32_t source, uint32_t target)
{
    bool is_one_type = self->edges.info.source == self->edges.info.target;
    bool swaps = is_one_type ? source > target : self->is_reversed;
    uint64_t ends = swaps ? (uint64_t)target << 32 | source : (uint64_t)source << 32 | target;
    double draw = cv_unit(cv_draw(cv_key(0, CV_STREAM_HOLDOUT), ends));
    if (draw < self->splitting.test)
        return COVEY_SPLIT_TEST;
    return draw < self->splitting.test + self->splitting.val ? COVEY_SPLIT_VAL : COVEY_SPLIT_TRAIN;
}

static uint8_t split_of_edge(const void *context, const cv_walk *edge, const void *neighbor_cut)
{
    const marking *job = context;
    const cv_splitter *self = job->splitter;
    uint32_t source = job->out ? cv_walk_node_id(edge) : cv_walk_neighbor_id(edge);
    uint32_t target = job->out ? cv_walk_neighbor_id(edge) : cv_walk_node_id(edge);
    if (source == target && self->edges.info.source == self->edges.info.target)
        return COVEY_SPLIT_NONE;
    switch (self->splitting.method) {
    case CV_SPLIT_BY_HASH:
        return (uint8_t)split_by_hash(self, source, target);
    case CV_SPLIT_BY_COLUMN:
        return (uint8_t)self->edges.splits->bases[0][cv_walk_edge_id(edge)];
    case CV_SPLIT_BY_CUTOFF:
        return (uint8_t)cv_cut_period(&self->cut, (cv_moment){.time = cv_walk_time(edge)});
    default:
        return (uint8_t)cv_cut_period(job->out ? &self->source_cuts[edge->node] : neighbor_cut,
                                      (cv_moment){.time = cv_walk_time(edge),
                                                  .target = target,
                                                  .edge_id = cv_walk_edge_id(edge)});
    }
}

static uint64_t pair_of(const cv_walk *edge, unsigned split)
{
    return (uint64_t)cv_walk_neighbor_id(edge) << PAIR_BITS | split << 1;
}

/* The entry with the earliest split for an edge's pair, or NULL. */
static uint64_t *find_pair(const cv_uint64s *pairs, const cv_walk *edge)
{
    size_t at = cv_count_below(pairs->data, pairs->count, pair_of(edge, COVEY_SPLIT_NONE));
    bool is_found = at < pairs->count && pairs->data[at] >> PAIR_BITS == cv_walk_neighbor_id(edge);
    return is_found ? &pairs->data[at] : NULL;
}

/* A node's list in one direction, and perhaps in the other, whose edges join the same pairs. */
typedef struct node_lists {
    cv_walk walks[2];
    uint8_t **marks[2];
    int count;
} node_lists;

/* Only pairs with a held-out edge can change, so only those are sorted. */
static covey_status list_pairs(const node_lists *node, cv_uint64s *pairs)
{
    pairs->count = 0;
    for (int i = 0; i < node->count; i++)
        for (cv_walk edge = node->walks[i]; edge.at < edge.end; edge.at++)
            if (cv_mark_is_held_out(node->marks[i][edge.part][edge.at]))
                CV_TRY(CV_PUSH(*pairs, pair_of(&edge, CV_MIN(node->marks[i][edge.part][edge.at],
                                                             COVEY_SPLIT_TEST))));
    if (pairs->count)
        qsort(pairs->data, pairs->count, sizeof *pairs->data, cv_compare_uint64);
    for (int i = 0; pairs->count && i < node->count; i++) {
        for (cv_walk edge = node->walks[i]; edge.at < edge.end; edge.at++) {
            bool is_trained = node->marks[i][edge.part][edge.at] == COVEY_SPLIT_TRAIN;
            uint64_t *pair = is_trained ? find_pair(pairs, &edge) : NULL;
            if (pair)
                *pair = pair_of(&edge, COVEY_SPLIT_TRAIN);
        }
    }
    return COVEY_OK;
}

static void merge_list(const cv_walk *node, uint8_t *marks, const cv_uint64s *pairs)
{
    for (cv_walk edge = *node; edge.at < edge.end; edge.at++) {
        uint64_t *pair = marks[edge.at] == COVEY_SPLIT_TRAIN ? NULL : find_pair(pairs, &edge);
        if (!pair)
            continue;
        if (*pair == pair_of(&edge, COVEY_SPLIT_TRAIN))
            marks[edge.at] = COVEY_SPLIT_NONE;
        else if (*pair == pair_of(&edge, marks[edge.at]))
            *pair |= 1;
        else
            marks[edge.at] = CV_MARK_REPEAT;
    }
}

/* It changes only the first of the lists' marks. */
static covey_status merge_lists(node_lists node)
{
    covey_status status = COVEY_OK;
    cv_uint64s pairs = {0};
    while (status == COVEY_OK && cv_walk_next_node(&node.walks[0])) {
        if (node.count == 2)
            cv_walk_next_node(&node.walks[1]);
        status = list_pairs(&node, &pairs);
        if (status == COVEY_OK && pairs.count)
            merge_list(&node.walks[0], node.marks[0][node.walks[0].part], &pairs);
    }
    free(pairs.data);
    return status;
}

covey_status cv_marks_merge_repeats(const covey_graph *graph, const cv_lists *lists,
                                    uint8_t **marks)
{
    return merge_lists(
        (node_lists){.walks = {cv_walk_start(graph, lists)}, .marks = {marks}, .count = 1});
}

/* A model scores a pair the same either way, so an edge's opposite would give it away. */
static covey_status merge_opposites(cv_splitter *self)
{
    CV_TRY(cv_splitter_mark_out_lists(self));
    covey_status status = COVEY_OK;
    for (int out = 0; out < 2; out++) {
        node_lists both = {.walks = {cv_walk_start(self->graph, self->edges.lists[out]),
                                     cv_walk_start(self->graph, self->edges.lists[!out])},
                           .marks = {self->marks[out], self->marks[!out]},
                           .count = 2};
        CV_THEN(status, merge_lists(both));
    }
    return cv_group_share_failure(self->graph->group, status);
}

/* Maps what the method reads. */
static covey_status use_lists(const cv_splitter *self, bool out)
{
    cv_lists *lists = self->edges.lists[out];
    int method = self->splitting.method;
    CV_TRY(cv_walk_use(self->graph, lists));
    if (method == CV_SPLIT_BY_TIME || method == CV_SPLIT_BY_CUTOFF) {
        assert(cv_lists_have_times(self->graph, lists));
        CV_TRY(cv_walk_use_times(self->graph, lists));
    }
    if (method == CV_SPLIT_BY_COLUMN) {
        assert(self->edges.splits->pieces);
        CV_TRY(cv_graph_use(self->graph, self->edges.splits));
    }
    if (method == CV_SPLIT_BY_TIME || method == CV_SPLIT_BY_COLUMN)
        CV_TRY(cv_graph_use(self->graph, &lists->arrays[CV_EDGE_IDS]));
    return COVEY_OK;
}

static covey_status mark_lists(cv_splitter *self, bool out)
{
    covey_graph *graph = self->graph;
    const cv_lists *lists = self->edges.lists[out];
    int method = self->splitting.method;
    const cv_column *column = method == CV_SPLIT_BY_TIME && !out ? &self->cut_column : NULL;
    covey_status status = use_lists(self, out);
    CV_THEN(status, cv_walk_new_marks(graph, lists, &self->arena, &self->marks[out]));
    CV_TRY(cv_walk_mark(status, cv_walk_start(graph, lists), column, split_of_edge,
                        &(marking){.splitter = self, .out = out}, self->marks[out]));
    /* The stored splits grow with the whole graph. */
    if (method == CV_SPLIT_BY_COLUMN)
        cv_mapping_release(&self->edges.splits->mappings[0]);
    if (method == CV_SPLIT_BY_HASH)
        return COVEY_OK;
    return cv_group_share_failure(graph->group,
                                  cv_marks_merge_repeats(graph, lists, self->marks[out]));
}

static covey_status cut_sources(cv_splitter *self)
{
    const covey_graph *graph = self->graph;
    int type = self->edges.info.source;
    const char **bases;
    size_t sources = 0;
    for (int part = covey_group_rank(graph->group); part < graph->info.parts;
         part += covey_group_workers(graph->group))
        sources += graph->nodes[type].arrays[CV_NODE_IDS].sizes[part];
    CV_TRY(use_lists(self, true));
    CV_TRY(CV_ARENA_NEW(&self->arena, self->source_cuts, sources));
    CV_TRY(CV_ARENA_NEW(&self->arena, bases, (size_t)graph->info.parts));
    self->cut_column = cv_graph_own_column(graph, type, self->source_cuts, sizeof(cv_cut), bases);
    return cv_cut_sources(graph, self->splitting, self->source_cuts);
}

covey_status cv_splitter_begin(covey_graph *graph, cv_edge_splitting splitting, cv_splitter *self)
{
    assert(splitting.type >= 0 && splitting.type < graph->info.edge_type_count);
    const cv_edges *edges = &graph->edges[splitting.type];
    if (splitting.method == CV_SPLIT_BY_TIME && edges->info.source == edges->info.target)
        splitting.method = CV_SPLIT_BY_CUTOFF;
    *self = (cv_splitter){.graph = graph, .splitting = splitting, .edges = *edges};
    for (int type = edges->reverse_of; type >= 0; type = graph->edges[type].reverse_of)
        self->is_reversed = !self->is_reversed;
    if (splitting.method == CV_SPLIT_BY_TIME)
        CV_TRY(cv_group_share_failure(graph->group, cut_sources(self)));
    if (splitting.method == CV_SPLIT_BY_CUTOFF) {
        CV_TRY(cv_group_share_failure(graph->group, use_lists(self, false)));
        CV_TRY(cv_cut_type(graph, splitting, &self->cut));
    }
    CV_TRY(mark_lists(self, false));
    if (edges->symmetric)
        self->marks[1] = self->marks[0];
    else if (edges->info.source == edges->info.target && splitting.method != CV_SPLIT_BY_HASH)
        return merge_opposites(self);
    return COVEY_OK;
}

covey_status cv_splitter_mark_out_lists(cv_splitter *self)
{
    return self->marks[1] ? COVEY_OK : mark_lists(self, true);
}
