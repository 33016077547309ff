#include "graph/store/holdout/hide.h"

#include "control/control.h"

/* An edge's mark. One at the very time of a source's last training edge is hidden only if it joins
 * a held-out pair, whose own edge may have that time too. */
enum {
    SHOWN,
    HIDDEN,
    AT_THE_CUT
};

static uint8_t judge_time(int64_t time, const cv_cut *cut)
{
    return !cut || time < cut->last[0].time ? SHOWN
           : time > cut->last[0].time       ? HIDDEN
                                            : AT_THE_CUT;
}

static uint8_t is_in_future(const void *context, const cv_walk *edge, const void *neighbor_cut)
{
    const cv_splitter *splitter = context;
    int64_t time = cv_walk_time(edge);
    if (splitter->splitting.method == CV_SPLIT_BY_CUTOFF)
        return time > splitter->cut.last[0].time;
    bool is_source = edge->lists->node_type == splitter->edges.info.source;
    uint8_t own = judge_time(time, is_source ? &splitter->source_cuts[edge->node] : NULL);
    uint8_t neighbors = judge_time(time, neighbor_cut);
    return own == HIDDEN || neighbors == SHOWN ? own : neighbors;
}

static bool has_future(const cv_splitter *splitter, const cv_lists *lists)
{
    int source = splitter->edges.info.source;
    if (!cv_lists_have_times(splitter->graph, lists))
        return false;
    if (splitter->splitting.method == CV_SPLIT_BY_TIME)
        return lists->node_type == source || lists->neighbor_type == source;
    return splitter->splitting.method == CV_SPLIT_BY_CUTOFF;
}

static covey_status hide_future(const cv_splitter *splitter, cv_lists *lists, uint8_t **hidden)
{
    bool asks_neighbors = splitter->splitting.method == CV_SPLIT_BY_TIME &&
                          lists->neighbor_type == splitter->edges.info.source;
    return cv_walk_mark(
        cv_walk_use_times(splitter->graph, lists), cv_walk_start(splitter->graph, lists),
        asks_neighbors ? &splitter->cut_column : NULL, is_in_future, splitter, hidden);
}

/* Whether `lists` go from and to the same node types as one direction of the type to predict. A
 * node's list in that direction then names its held-out partners. */
static bool is_alike(const cv_splitter *splitter, bool out, const cv_lists *lists)
{
    const cv_lists *own = splitter->edges.lists[out];
    if (out && splitter->edges.symmetric)
        return false;
    /* A hash gives an edge and its opposite the same split, so the opposite adds nothing. */
    if (splitter->splitting.method == CV_SPLIT_BY_HASH && lists == splitter->edges.lists[!out] &&
        lists != own)
        return false;
    return own->node_type == lists->node_type && own->neighbor_type == lists->neighbor_type;
}

static covey_status hide_partners(const cv_splitter *splitter, bool out, const cv_lists *lists,
                                  bool keeps_past, uint8_t **hidden, cv_uint64s *partners)
{
    cv_walk own = cv_walk_start(splitter->graph, splitter->edges.lists[out]);
    cv_walk edge = cv_walk_start(splitter->graph, lists);
    while (cv_walk_next_node(&own) && cv_walk_next_node(&edge)) {
        partners->count = 0;
        for (; own.at < own.end; own.at++)
            if (cv_mark_is_held_out(splitter->marks[out][own.part][own.at]))
                CV_TRY(CV_PUSH(*partners, cv_walk_neighbor_id(&own)));
        if (partners->count == 0)
            continue;
        qsort(partners->data, partners->count, sizeof *partners->data, cv_compare_uint64);
        for (; edge.at < edge.end; edge.at++) {
            uint32_t neighbor = cv_walk_neighbor_id(&edge);
            size_t at = cv_count_below(partners->data, partners->count, neighbor);
            uint8_t *mark = &hidden[edge.part][edge.at];
            if (at < partners->count && partners->data[at] == neighbor &&
                (!keeps_past || *mark != SHOWN))
                *mark = HIDDEN;
        }
    }
    return COVEY_OK;
}

static covey_status hide_pairs(const cv_splitter *splitter, bool out, const cv_lists *lists,
                               bool keeps_past, uint8_t **hidden)
{
    if (lists == splitter->edges.lists[out]) {
        for (cv_walk edge = cv_walk_start(splitter->graph, lists); cv_walk_next_edge(&edge);)
            if (cv_mark_is_held_out(splitter->marks[out][edge.part][edge.at]))
                hidden[edge.part][edge.at] = HIDDEN;
        return COVEY_OK;
    }
    cv_uint64s partners = {0};
    covey_status status = hide_partners(splitter, out, lists, keeps_past, hidden, &partners);
    free(partners.data);
    return status;
}

/* The copy has only offsets and neighbours. It keeps the generation of the whole lists, so that
 * cv_graph_use does not try to map it. */
static covey_status begin_copy(const cv_lists *whole, cv_arena *arena, cv_lists **result)
{
    cv_lists *copy;
    CV_TRY(CV_ARENA_NEW(arena, copy, 1));
    copy->node_type = whole->node_type;
    copy->neighbor_type = whole->neighbor_type;
    for (cv_list_array a = CV_OFFSETS; a <= CV_NEIGHBORS; a++) {
        cv_array *array = &copy->arrays[a];
        *array = whole->arrays[a];
        array->mappings = NULL;
        CV_TRY(CV_ARENA_NEW(arena, array->bases, (size_t)array->pieces));
        memcpy(array->bases, whole->arrays[a].bases, (size_t)array->pieces * sizeof *array->bases);
    }
    *result = copy;
    return COVEY_OK;
}

static covey_status filter_part(cv_lists *copy, int part, const uint8_t *hidden, cv_arena *arena)
{
    cv_array *arrays = copy->arrays;
    const int64_t *all_offsets = (const int64_t *)arrays[CV_OFFSETS].bases[part];
    const uint64_t *all_neighbors = (const uint64_t *)arrays[CV_NEIGHBORS].bases[part];
    int64_t *offsets;
    uint64_t *neighbors;
    CV_TRY(CV_ARENA_NEW(arena, offsets, arrays[CV_OFFSETS].sizes[part]));
    CV_TRY(CV_ARENA_NEW(arena, neighbors, arrays[CV_NEIGHBORS].sizes[part]));
    int64_t kept = 0;
    for (size_t row = 0; row + 1 < arrays[CV_OFFSETS].sizes[part]; row++) {
        for (int64_t e = all_offsets[row]; e < all_offsets[row + 1]; e++) {
            neighbors[kept] = all_neighbors[e];
            kept += hidden[e] != HIDDEN;
        }
        offsets[row + 1] = kept;
        if (row % 65536 == 0)
            cv_control_report_progress();
    }
    arrays[CV_OFFSETS].bases[part] = (const char *)offsets;
    arrays[CV_NEIGHBORS].bases[part] = (const char *)neighbors;
    return COVEY_OK;
}

static covey_status filter(const covey_graph *graph, const cv_lists *whole, uint8_t **hidden,
                           cv_arena *arena, cv_lists **seen)
{
    for (int part = covey_group_rank(graph->group); part < graph->info.parts;
         part += covey_group_workers(graph->group)) {
        if (!memchr(hidden[part], HIDDEN, whole->arrays[CV_NEIGHBORS].sizes[part]))
            continue;
        if (*seen == whole)
            CV_TRY(begin_copy(whole, arena, seen));
        CV_TRY(filter_part(*seen, part, hidden[part], arena));
        cv_mapping_release(&whole->arrays[CV_NEIGHBORS].mappings[part]);
    }
    return COVEY_OK;
}

covey_status cv_lists_hide(cv_splitter *splitter, cv_lists *whole, bool is_timed, cv_arena *arena,
                           cv_lists **seen)
{
    covey_graph *graph = splitter->graph;
    bool alike[] = {is_alike(splitter, false, whole), is_alike(splitter, true, whole)};
    *seen = whole;
    if (!alike[0] && !alike[1] && !has_future(splitter, whole))
        return COVEY_OK;
    if (alike[1])
        CV_TRY(cv_splitter_mark_out_lists(splitter));
    cv_arena scratch = {0};
    uint8_t **hidden = NULL;
    covey_status status = cv_walk_use(graph, whole);
    CV_THEN(status, cv_walk_new_marks(graph, whole, &scratch, &hidden));
    status = cv_group_share_failure(graph->group, status);
    if (has_future(splitter, whole))
        CV_THEN(status, hide_future(splitter, whole, hidden));
    if (status == COVEY_OK && hidden) {
        for (int out = 0; out < 2; out++)
            if (alike[out])
                CV_THEN(status, hide_pairs(splitter, out, whole,
                                           is_timed && has_future(splitter, whole), hidden));
        CV_THEN(status, filter(graph, whole, hidden, arena, seen));
        status = cv_group_share_failure(graph->group, status);
    }
    cv_walk_release(graph, whole);
    cv_arena_free(&scratch);
    return status;
}
