/* Nearly every drawn edge is a cache miss. So a draw only notes the edge's address and prefetches
 * it, and the addresses are turned into values a few nodes later. */
#include "graph/sample/hop.h"

#include "graph/format.h"

#define OFFSETS_AHEAD 16
#define LIST_AHEAD 8
#define GATHER_LAG 64

void cv_hop_result_free(cv_hop_result *result)
{
    free(result->counts.data);
    free(result->neighbors.data);
    free(result->edge_ids.data);
}

void cv_hop_space_free(cv_hop_space *space)
{
    cv_draw_space_free(&space->draw);
    free(space->candidates.data);
    free(space->weights.data);
    free(space->sums.data);
}

covey_status cv_draw_mode_settle(covey_draw_mode *mode)
{
    if ((unsigned)mode->time > COVEY_TIME_LAST)
        return cv_fail(COVEY_ERR_ARGUMENT, "unknown time strategy %d", (int)mode->time);
    if (mode->time == COVEY_TIME_LAST && (mode->replace || mode->weighted))
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "the time strategy \"last\" draws nothing at random, so it cannot be %s",
                       mode->replace ? "with replacement" : "weighted");
    if (mode->time == COVEY_TIME_IGNORED && mode->strictly_before)
        return cv_fail(COVEY_ERR_ARGUMENT, "\"strictly before\" needs a time strategy");
    mode->disjoint |= mode->time != COVEY_TIME_IGNORED;
    return COVEY_OK;
}

/* The edges that a node may draw from: a run of its list, or else the candidates. */
typedef struct choice {
    uint64_t first;
    uint64_t degree;
    const cv_candidate *candidates;
    const float *weights;
    const double *sums;
} choice;

/* The first of the hidden edges that is not below `value`. */
static const uint64_t *hidden_from(const cv_hop_request *request, uint64_t value)
{
    /* Ids are below 2^31, so the values are in order as signed numbers too. */
    return request->hidden + cv_count_until((const int64_t *)request->hidden, request->hidden_count,
                                            (int64_t)value - 1);
}

static int by_time(const void *a, const void *b)
{
    const cv_candidate *left = a;
    const cv_candidate *right = b;
    if (left->time != right->time)
        return left->time < right->time ? -1 : 1;
    return (left->edge > right->edge) - (left->edge < right->edge);
}

/* Narrows `from` by looking at each of its edges. */
static covey_status scan(const cv_list_view *view, const covey_draw_mode *mode, int64_t latest,
                         const uint64_t *hidden, size_t hidden_count, cv_hop_space *space,
                         choice *from)
{
    CV_TRY(CV_RESERVE(space->candidates, from->degree));
    cv_candidate *candidates = space->candidates.data;
    size_t count = 0;
    for (uint64_t edge = from->first; edge < from->first + from->degree; edge++) {
        int64_t time = mode->time && view->times ? view->times[edge] : INT64_MIN;
        if (mode->time && view->node_times)
            time = CV_MAX(time, view->node_times[view->neighbors[edge]]);
        bool keep = time <= latest;
        if (hidden_count) {
            uint64_t pair =
                (hidden[0] & ~(uint64_t)UINT32_MAX) | cv_handle_id(view->neighbors[edge]);
            size_t below = cv_count_until((const int64_t *)hidden, hidden_count, (int64_t)pair);
            keep &= below == 0 || hidden[below - 1] != pair;
        }
        candidates[count] = (cv_candidate){time, edge};
        count += keep;
    }
    if (mode->time == COVEY_TIME_LAST && !view->sorted)
        qsort(candidates, count, sizeof *candidates, by_time);
    from->candidates = candidates;
    from->degree = count;
    if (!mode->weighted)
        return COVEY_OK;
    CV_TRY(CV_RESERVE(space->weights, count));
    CV_TRY(CV_RESERVE(space->sums, count));
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        space->weights.data[i] = view->weights[candidates[i].edge];
        sum += space->weights.data[i];
        space->sums.data[i] = sum;
    }
    from->weights = space->weights.data;
    from->sums = space->sums.data;
    return COVEY_OK;
}

/* Applies times, weights and hidden edges to the list of the request's node number `item`. */
static covey_status narrow(const cv_list_view *view, const covey_draw_mode *mode,
                           const cv_hop_request *request, size_t item, cv_hop_space *space,
                           choice *from)
{
    int64_t latest = INT64_MAX;
    bool timed = mode->time && (view->times || view->node_times);
    if (timed &&
        __builtin_sub_overflow(request->times[item], (int64_t)mode->strictly_before, &latest))
        from->degree = 0;
    if (timed && view->sorted)
        from->degree = cv_count_until(view->times + from->first, from->degree, latest);
    const uint64_t *hidden = NULL;
    size_t hidden_count = 0;
    if (request->hidden_count) {
        uint64_t node = request->nodes[item] & ~(uint64_t)UINT32_MAX;
        hidden = hidden_from(request, node);
        if (hidden < request->hidden + request->hidden_count && (*hidden ^ node) >> 32 == 0)
            hidden_count = (size_t)(hidden_from(request, node + UINT32_MAX) - hidden);
    }
    if (hidden_count || (timed && !view->sorted) || (mode->weighted && !view->sums))
        return scan(view, mode, latest, hidden, hidden_count, space, from);
    if (mode->weighted) {
        from->weights = view->weights + from->first;
        from->sums = view->sums + from->first;
    }
    return COVEY_OK;
}

/* Writes indices into `from`. `*count` comes as the most that there can be. */
static covey_status pick(const covey_draw_mode *mode, const choice *from, uint64_t key,
                         bool take_all, cv_hop_space *space, size_t *count, uint64_t *picks)
{
    if (take_all || mode->time == COVEY_TIME_LAST) {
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
            picks[i] = cv_below(cv_draw(key, i), from->degree);
    } else if (*count <= CV_FEW_PICKS) {
        cv_draw_few(key, from->degree, *count, picks);
    } else {
        return cv_draw_many(&space->draw, key, from->degree, *count, picks);
    }
    return COVEY_OK;
}

static void note_addresses(const cv_list_view *view, const choice *from, size_t count,
                           uint64_t *picks, int64_t *edge_ids)
{
    for (size_t i = 0; from->candidates && i < count; i++)
        picks[i] = from->candidates[picks[i]].edge - from->first;
    for (size_t i = 0; edge_ids && i < count; i++) {
        uint64_t edge = from->first + picks[i];
        edge_ids[i] = view->ids ? (intptr_t)&view->ids[edge] : (int64_t)edge;
        if (view->ids)
            __builtin_prefetch(&view->ids[edge]);
    }
    const uint64_t *list = view->neighbors + from->first;
    for (size_t i = 0; i < count; i++) {
        const uint64_t *address = list + picks[i];
        __builtin_prefetch(address);
        picks[i] = (uintptr_t)address;
    }
}

static void gather(cv_hop_result *result, bool edge_ids, size_t begin, size_t end)
{
    uint64_t *neighbors = result->neighbors.data;
    int64_t *ids = result->edge_ids.data;
    for (size_t i = begin; i < end; i++)
        neighbors[i] = *(const uint64_t *)(uintptr_t)neighbors[i];
    for (size_t i = begin; edge_ids && i < end; i++)
        ids[i] = *(const int64_t *)(intptr_t)ids[i];
}

static const int64_t *offsets_of(const cv_list_view *views, int part_bits, uint64_t node)
{
    return views[cv_place_part(node, part_bits)].offsets + cv_place_row(node, part_bits);
}

/* Fetches the points of a list that a binary search tries first. */
static void prefetch_search(const cv_list_view *views, int part_bits, const covey_draw_mode *mode,
                            uint64_t node)
{
    const cv_list_view *view = &views[cv_place_part(node, part_bits)];
    const int64_t *offsets = offsets_of(views, part_bits, node);
    for (int64_t eighth = 0; eighth <= 8; eighth++) {
        int64_t edge = offsets[0] + (offsets[1] - offsets[0]) * eighth / 8;
        if (mode->time && view->times)
            __builtin_prefetch(view->times + edge);
        if (mode->weighted && view->sums)
            __builtin_prefetch(view->sums + edge);
    }
    if (mode->weighted)
        __builtin_prefetch(view->weights + offsets[0]);
}

static covey_status make_room(cv_hop_result *result, bool edge_ids, size_t more)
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

covey_status cv_hop_sample(const cv_list_view *views, int part_bits, const covey_draw_mode *mode,
                           const cv_hop_request *request, cv_hop_space *space,
                           cv_hop_result *result)
{
    result->counts.count = 0;
    result->neighbors.count = 0;
    CV_TRY(CV_RESIZE(result->counts, request->count));
    CV_TRY(make_room(result, mode->edge_ids, 0));
    bool searches = mode->time || mode->weighted;
    bool ids_by_address = false;
    size_t gathered = 0;
    for (size_t item = 0; item < request->count; item++) {
        size_t last = request->count - 1;
        __builtin_prefetch(
            offsets_of(views, part_bits, request->nodes[CV_MIN(item + OFFSETS_AHEAD, last)]));
        if (searches)
            prefetch_search(views, part_bits, mode,
                            request->nodes[CV_MIN(item + LIST_AHEAD, last)]);
        uint64_t node = request->nodes[item];
        const cv_list_view *view = &views[cv_place_part(node, part_bits)];
        const int64_t *offsets = offsets_of(views, part_bits, node);
        choice from = {.first = (uint64_t)offsets[0],
                       .degree = (uint64_t)(offsets[1] - offsets[0])};
        if (searches || request->hidden_count)
            CV_TRY(narrow(view, mode, request, item, space, &from));

        uint64_t fanout = (uint64_t)request->fanout;
        bool take_all =
            request->fanout < 0 || from.degree == 0 || (!mode->replace && fanout >= from.degree);
        size_t count = take_all ? from.degree : fanout;
        size_t at = result->neighbors.count;
        CV_TRY(make_room(result, mode->edge_ids, count));
        uint64_t subgraph = mode->disjoint ? (uint64_t)request->subgraphs[item] : 0;
        uint64_t key = cv_draw(request->key, subgraph << 32 | cv_handle_id(node));
        CV_TRY(pick(mode, &from, key, take_all, space, &count, result->neighbors.data + at));
        note_addresses(view, &from, count, result->neighbors.data + at,
                       mode->edge_ids ? result->edge_ids.data + at : NULL);
        result->counts.data[item] = (uint32_t)count;
        result->neighbors.count = at + count;
        ids_by_address = mode->edge_ids && view->ids;
        for (; gathered + 2 * (size_t)GATHER_LAG <= at + count; gathered += GATHER_LAG)
            gather(result, ids_by_address, gathered, gathered + GATHER_LAG);
    }
    gather(result, ids_by_address, gathered, result->neighbors.count);
    return make_room(result, mode->edge_ids, 0);
}
