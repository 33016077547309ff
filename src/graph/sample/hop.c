/* Nearly every drawn edge is a cache miss. So a draw only notes the edge's address, and the
 * addresses are turned into values later, with many misses in flight. */
#include "graph/sample/hop.h"

#include "graph/sample/uniform.h"

#define EDGES_AHEAD 400
#define EDGES_BEHIND 128

void cv_hop_result_free(cv_hop_result *result)
{
    free(result->counts.data);
    free(result->neighbors.data);
    free(result->edge_ids.data);
}

void cv_hop_space_free(cv_hop_space *space)
{
    free(space->draw.taken.slots);
    free(space->draw.clocks.data);
    free(space->candidates.data);
    free(space->weights.data);
    free(space->sums.data);
    free(space->gaps.data);
}

covey_status cv_draw_mode_settle(covey_draw_mode *mode)
{
    if ((unsigned)mode->time > COVEY_TIME_LAST)
        return cv_fail(COVEY_ERR_ARGUMENT, "unknown time strategy %d", (int)mode->time);
    if (mode->time == COVEY_TIME_LAST && mode->weighted)
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "the time strategy \"last\" goes by time alone, so it cannot be weighted");
    if (mode->time == COVEY_TIME_IGNORED && mode->strictly_before)
        return cv_fail(COVEY_ERR_ARGUMENT, "\"strictly before\" needs a time strategy");
    mode->disjoint |= mode->time != COVEY_TIME_IGNORED;
    return COVEY_OK;
}

/* The edges that a node may draw from: a run of its list less the gaps, or else the candidates. */
typedef struct choice {
    const cv_list_view *view;
    uint64_t first;
    uint64_t degree;
    int64_t latest;        /* time allowed */
    const cv_int64s *gaps; /* for each hidden edge in the run, how many others come before it */
    const cv_ranked *candidates;
    const float *weights;
    const double *sums;
} choice;

/* The first of the hidden edges that is not below `value`. */
static const uint64_t *hidden_from(const cv_hop_request *request, uint64_t value)
{
    return request->hidden + cv_count_below(request->hidden, request->hidden_count, value);
}

/* Narrows `from` by looking at each of its edges. */
static covey_status scan(const covey_draw_mode *mode, const uint64_t *hidden, size_t hidden_count,
                         cv_hop_space *space, choice *from)
{
    const cv_list_view *view = from->view;
    CV_TRY(CV_RESERVE(space->candidates, from->degree));
    cv_ranked *candidates = space->candidates.data;
    size_t count = 0;
    for (uint64_t edge = from->first; edge < from->first + from->degree; edge++) {
        int64_t time = mode->time && view->times ? view->times[edge] : INT64_MIN;
        if (mode->time && view->node_times)
            time = CV_MAX(time, view->node_times[view->neighbors[edge]]);
        bool keep = time <= from->latest;
        if (hidden_count) {
            uint64_t pair =
                (hidden[0] & ~(uint64_t)UINT32_MAX) | cv_handle_id(view->neighbors[edge]);
            size_t below = cv_count_until((const int64_t *)hidden, hidden_count, (int64_t)pair);
            keep &= below == 0 || hidden[below - 1] != pair;
        }
        candidates[count] = (cv_ranked){.key = time, .index = edge};
        count += keep;
    }
    if (mode->time == COVEY_TIME_LAST && !view->sorted)
        qsort(candidates, count, sizeof *candidates, cv_compare_ranked);
    from->candidates = candidates;
    from->degree = count;
    if (!mode->weighted)
        return COVEY_OK;
    CV_TRY(CV_RESERVE(space->weights, count));
    CV_TRY(CV_RESERVE(space->sums, count));
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        space->weights.data[i] = view->weights[candidates[i].index];
        sum += space->weights.data[i];
        space->sums.data[i] = sum;
    }
    from->weights = space->weights.data;
    from->sums = space->sums.data;
    return COVEY_OK;
}

/* Narrows `from` by looking its hidden edges up among its `count` entries of a cv_hubs. */
static covey_status leave_gaps(const uint64_t *entries, size_t count, const uint64_t *hidden,
                               size_t hidden_count, cv_int64s *gaps, choice *from)
{
    gaps->count = 0;
    for (size_t i = 0; i < hidden_count; i++) {
        if (i > 0 && hidden[i] == hidden[i - 1])
            continue;
        /* A time limit may have ended the run before the list's end. */
        uint64_t least = hidden[i] << 32;
        size_t at = cv_count_below(entries, count, least);
        for (; at < count && entries[at] - least < from->degree; at++)
            CV_TRY(CV_PUSH(*gaps, (int64_t)(entries[at] - least)));
    }
    if (gaps->count == 0)
        return COVEY_OK;
    qsort(gaps->data, gaps->count, sizeof *gaps->data, cv_compare_uint64);
    for (size_t i = 0; i < gaps->count; i++)
        gaps->data[i] -= (int64_t)i;
    from->gaps = gaps;
    from->degree -= gaps->count;
    return COVEY_OK;
}

/* Applies weights, hidden edges, and the times of a list that is not sorted. */
static covey_status narrow(const covey_draw_mode *mode, const cv_hop_request *request,
                           uint64_t handle, cv_hop_space *space, choice *from)
{
    const cv_list_view *view = from->view;
    bool timed = mode->time && (view->times || view->node_times);
    const uint64_t *hidden = NULL;
    size_t hidden_count = 0;
    if (request->hidden_count) {
        uint64_t node = handle & ~(uint64_t)UINT32_MAX;
        hidden = hidden_from(request, node);
        if (hidden < request->hidden + request->hidden_count && (*hidden ^ node) >> 32 == 0)
            hidden_count = (size_t)(hidden_from(request, node + UINT32_MAX) - hidden);
    }
    if (hidden_count && view->hubs && !mode->weighted && from->degree >= CV_HUB_DEGREE) {
        size_t count;
        const uint64_t *entries = cv_hubs_find(view->hubs, from->first, &count);
        if (entries)
            return leave_gaps(entries, count, hidden, hidden_count, &space->gaps, from);
    }
    if (hidden_count || (timed && !view->sorted) || (mode->weighted && !view->sums))
        return scan(mode, hidden, hidden_count, space, from);
    if (mode->weighted) {
        from->weights = view->weights + from->first;
        from->sums = view->sums + from->first;
    }
    return COVEY_OK;
}

/* Writes indices into `from`. `*count` is the most to draw, and is lowered if there are fewer. */
static covey_status pick(const covey_draw_mode *mode, const choice *from, uint64_t key,
                         bool take_all, cv_hop_space *space, size_t *count, uint64_t *picks)
{
    if (take_all || (mode->time == COVEY_TIME_LAST && !mode->replace)) {
        size_t made = 0;
        for (uint64_t i = from->degree - *count; i < from->degree; i++) {
            picks[made] = i;
            made += !from->weights || from->weights[i] > 0;
        }
        *count = made;
    } else if (from->weights) {
        return cv_draw_weighted(&space->draw, key, from->weights, from->sums, from->degree,
                                mode->replace, count, picks);
    } else if (mode->replace) {
        for (size_t i = 0; i < *count; i++)
            picks[i] = cv_draw_again(key, i, from->degree,
                                     mode->time == COVEY_TIME_LAST ? *count : from->degree);
    } else if (*count <= CV_FEW_PICKS) {
        cv_draw_few(key, from->degree, *count, picks);
    } else {
        return cv_draw_many(&space->draw, key, from->degree, *count, picks);
    }
    return COVEY_OK;
}

static void note_addresses(const choice *from, size_t count, uint64_t *picks, int64_t *edge_ids)
{
    const cv_list_view *view = from->view;
    for (size_t i = 0; from->candidates && i < count; i++)
        picks[i] = from->candidates[picks[i]].index - from->first;
    for (size_t i = 0; from->gaps && i < count; i++)
        picks[i] += cv_count_until(from->gaps->data, from->gaps->count, (int64_t)picks[i]);
    for (size_t i = 0; edge_ids && i < count; i++) {
        uint64_t edge = from->first + picks[i];
        edge_ids[i] = view->ids ? (intptr_t)&view->ids[edge] : (int64_t)edge;
    }
    const uint64_t *list = view->neighbors + from->first;
    for (size_t i = 0; i < count; i++)
        picks[i] = (uintptr_t)(list + picks[i]);
}

/* Replaces each address by the word that it points to. */
static void gather(uint64_t *words, size_t count)
{
    for (size_t i = 0; i < CV_MIN(count, EDGES_AHEAD); i++)
        __builtin_prefetch((const void *)(uintptr_t)words[i], 0, 2);
    for (size_t i = 0; i < count; i++) {
        size_t soon = CV_MIN(i + EDGES_AHEAD, count - 1);
        __builtin_prefetch((const void *)(uintptr_t)words[soon], 0, 2);
        words[i] = *(const uint64_t *)(uintptr_t)words[i];
    }
}

/* Cuts sorted lists off after their latest allowed time. The binary searches take their steps in
 * turn, so that their cache misses overlap. */
static void search_times(choice *block, size_t count)
{
    struct search {
        const int64_t *at;
        uint64_t span;
        choice *list;
    } searches[CV_BLOCK_NODES];
    size_t open = 0;
    for (choice *list = block; list < block + count; list++) {
        if (!list->view->sorted || !list->view->times || list->degree == 0)
            continue;
        searches[open++] = (struct search){
            .at = list->view->times + list->first, .span = list->degree, .list = list};
        __builtin_prefetch(list->view->times + list->first + list->degree / 2);
    }
    while (open) {
        size_t kept = 0;
        for (size_t i = 0; i < open; i++) {
            struct search next = searches[i];
            /* Only the times from `at` on, `span` of them, are still in doubt. */
            uint64_t half = next.span / 2;
            uint64_t passed = -(uint64_t)(next.at[half] <= next.list->latest);
            next.at += (half + 1) & passed;
            next.span = (next.span + passed) / 2;
            __builtin_prefetch(next.at + next.span / 2);
            next.list->degree = (uint64_t)(next.at - next.list->view->times) - next.list->first;
            searches[kept] = next;
            kept += next.span > 0;
        }
        open = kept;
    }
}

/* Finds the lists of `count` nodes from number `first` on. */
static void open_lists(const cv_list_view *views, int part_bits, const covey_draw_mode *mode,
                       const cv_hop_request *request, size_t first, size_t count, choice *block)
{
    for (size_t i = 0; i < count; i++) {
        const cv_list_view *view = &views[cv_place_part(request->nodes[first + i], part_bits)];
        const int64_t *offsets = cv_list_offsets(views, part_bits, request->nodes[first + i]);
        choice *list = &block[i];
        *list = (choice){.view = view,
                         .first = (uint64_t)offsets[0],
                         .degree = (uint64_t)(offsets[1] - offsets[0]),
                         .latest = INT64_MAX};
        if (mode->time && (view->times || view->node_times) &&
            __builtin_sub_overflow(request->times[first + i], (int64_t)mode->strictly_before,
                                   &list->latest))
            list->degree = 0;
    }
    if (mode->time)
        search_times(block, count);
    for (const choice *list = block; mode->weighted && list < block + count; list++) {
        __builtin_prefetch(list->view->weights + list->first);
        for (uint64_t quarter = 0; list->view->sums && quarter <= 4; quarter++)
            __builtin_prefetch(list->view->sums + list->first + list->degree * quarter / 4);
    }
}

covey_status cv_hop_result_reserve(cv_hop_result *result, bool edge_ids, size_t more)
{
    size_t count = result->neighbors.count;
    if (more > CV_SAMPLE_MAX - count)
        return cv_fail(COVEY_ERR_RANGE,
                       "a sample would pass %d edges; use fewer seeds per slice, or "
                       "a smaller fan-out",
                       CV_SAMPLE_MAX);
    result->edge_ids.count = edge_ids ? count : 0;
    if (edge_ids)
        CV_TRY(CV_RESERVE(result->edge_ids, count + more));
    return CV_RESERVE(result->neighbors, count + more);
}

/* Appends the addresses of the draws for the request's node number `item`. */
static covey_status draw_for(const covey_draw_mode *mode, const cv_hop_request *request,
                             size_t item, choice *from, cv_hop_space *space, cv_hop_result *result)
{
    uint64_t node = request->nodes[item];
    if (mode->weighted || request->hidden_count || (mode->time && !from->view->sorted))
        CV_TRY(narrow(mode, request, node, space, from));
    uint64_t fanout = (uint64_t)request->fanout;
    bool take_all =
        request->fanout < 0 || from->degree == 0 || (!mode->replace && fanout >= from->degree);
    size_t count = take_all ? from->degree : fanout;
    size_t at = result->neighbors.count;
    CV_TRY(cv_hop_result_reserve(result, mode->edge_ids, count));
    uint64_t key = cv_node_key(mode, request, item);
    CV_TRY(pick(mode, from, key, take_all, space, &count, result->neighbors.data + at));
    note_addresses(from, count, result->neighbors.data + at,
                   mode->edge_ids ? result->edge_ids.data + at : NULL);
    result->counts.data[item] = (uint32_t)count;
    result->neighbors.count = at + count;
    return COVEY_OK;
}

static covey_status draw_any(const cv_list_view *views, int part_bits, const covey_draw_mode *mode,
                             const cv_hop_request *request, cv_hop_space *space,
                             cv_hop_result *result)
{
    for (size_t first = 0; first < request->count; first += CV_BLOCK_NODES) {
        choice block[CV_BLOCK_NODES];
        size_t count = CV_MIN(request->count - first, CV_BLOCK_NODES);
        open_lists(views, part_bits, mode, request, first, count, block);
        for (size_t i = 0; i < count; i++) {
            size_t soon = CV_MIN(first + i + CV_BLOCK_NODES, request->count - 1);
            __builtin_prefetch(cv_list_offsets(views, part_bits, request->nodes[soon]));
            CV_TRY(draw_for(mode, request, first + i, &block[i], space, result));
        }
    }
    gather(result->neighbors.data, result->neighbors.count);
    return COVEY_OK;
}

/* These draws prefetch their neighbours, which arrive while the next blocks are drawn. */
static covey_status draw_uniform(const cv_list_view *views, int part_bits,
                                 const covey_draw_mode *mode, const cv_hop_request *request,
                                 cv_hop_result *result)
{
    size_t read = 0;
    for (size_t first = 0; first < request->count; first += CV_BLOCK_NODES) {
        size_t count = CV_MIN(request->count - first, CV_BLOCK_NODES);
        size_t before = result->neighbors.count;
        CV_TRY(cv_hop_result_reserve(result, mode->edge_ids, count * (size_t)request->fanout));
        cv_uniform_draw(views, part_bits, mode, request, first, count, result);
        for (uint64_t *words = result->neighbors.data; read + EDGES_BEHIND < before; read++)
            words[read] = *(const uint64_t *)(uintptr_t)words[read];
    }
    if (read < result->neighbors.count)
        gather(result->neighbors.data + read, result->neighbors.count - read);
    return COVEY_OK;
}

covey_status cv_hop_sample(const cv_list_view *views, int part_bits, const covey_draw_mode *mode,
                           const cv_hop_request *request, cv_hop_space *space,
                           cv_hop_result *result)
{
    result->counts.count = 0;
    result->neighbors.count = 0;
    CV_TRY(CV_RESIZE(result->counts, request->count));
    CV_TRY(cv_uniform_serves(mode, request)
               ? draw_uniform(views, part_bits, mode, request, result)
               : draw_any(views, part_bits, mode, request, space, result));
    if (mode->edge_ids && request->count && views[cv_place_part(request->nodes[0], part_bits)].ids)
        gather((uint64_t *)result->edge_ids.data, result->neighbors.count);
    return cv_hop_result_reserve(result, mode->edge_ids, 0);
}
