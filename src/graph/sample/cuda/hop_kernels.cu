/* One hop, with the draws of graph/sample/hop.c and draw.c. */
#include "gpu/device.h"
#include "graph/sample/cuda/kernels.h"
#include "graph/store/handle.h"

/* The edges that a node may draw from. */
typedef struct choice {
    uint32_t part;
    uint64_t first;
    uint64_t length;        /* of the list, up to the latest allowed time */
    uint64_t degree;        /* the same without the hidden edges */
    const int64_t *visible; /* from the list's first edge on; NULL if none is hidden */
    const float *weights;
    uint64_t key;
    bool takes_all;
} choice;

CV_DEVICE cv_gpu_ask ask_of(const cv_gpu_request *r, size_t node)
{
    if (r->asks)
        return r->asks[node];
    uint64_t subgraph = r->mode.disjoint ? (uint64_t)r->subgraphs[node] : 0;
    cv_gpu_ask ask;
    ask.node = r->nodes[node];
    ask.key = cv_draw(r->key, subgraph << 32 | cv_handle_id(ask.node));
    ask.time = r->mode.time ? r->times[subgraph] : 0;
    ask.first_hidden = 0;
    ask.hidden_count = (uint32_t)r->hidden_count;
    return ask;
}

CV_KERNEL(make_asks)
{
    cv_gpu_ask ask = ask_of(&a->request, thread);
    ask.first_hidden = a->first_hidden;
    a->asks[thread] = ask;
}

CV_DEVICE choice open_list(const cv_gpu_request *r, size_t node)
{
    cv_gpu_ask ask = ask_of(r, node);
    choice list;
    memset(&list, 0, sizeof list);
    list.part = cv_place_part(ask.node, r->part_bits);
    list.key = ask.key;
    const int64_t *offsets = r->lists.offsets[list.part] + cv_place_row(ask.node, r->part_bits);
    list.first = (uint64_t)offsets[0];
    list.length = (uint64_t)(offsets[1] - offsets[0]);
    if (r->mode.time && r->lists.times) {
        list.length = ask.time == INT64_MIN && r->mode.strictly_before
                          ? 0
                          : cv_count_until(r->lists.times[list.part] + list.first, list.length,
                                           ask.time - r->mode.strictly_before);
    }
    return list;
}

CV_DEVICE choice open_choice(const cv_gpu_request *r, size_t node)
{
    choice list = open_list(r, node);
    list.degree = list.length;
    if (r->hidden_count && r->candidates[node + 1] > r->candidates[node]) {
        list.visible = r->visible + (r->candidates[node] - r->candidates[0]);
        list.degree = (uint64_t)(list.visible[list.length] - list.visible[0]);
    }
    if (r->mode.weighted && r->lists.weights)
        list.weights = r->lists.weights[list.part] + list.first;
    list.takes_all = r->fanout < 0 || list.degree == 0 ||
                     (!r->mode.replace && (uint64_t)r->fanout >= list.degree);
    return list;
}

/* Ids are below 2^31, so the values are in order as signed numbers too. */
CV_DEVICE size_t hidden_until(const cv_gpu_request *r, size_t node, int64_t neighbor)
{
    cv_gpu_ask ask = ask_of(r, node);
    return cv_count_until((const int64_t *)r->hidden + ask.first_hidden, ask.hidden_count,
                          ((int64_t)cv_handle_id(ask.node) << 32) + neighbor);
}

CV_KERNEL(count_candidates)
{
    const cv_gpu_request *r = &a->request;
    bool has_hidden =
        thread < r->count && hidden_until(r, thread, UINT32_MAX) > hidden_until(r, thread, -1);
    r->candidates[thread] = has_hidden ? (int64_t)open_list(r, thread).length : 0;
}

CV_KERNEL(mark_visible)
{
    const cv_gpu_request *r = &a->request;
    r->visible[thread] = 0;
    if (thread == a->candidate_count)
        return;
    size_t node = cv_tally_item(r->candidates, r->count, thread);
    choice list = open_list(r, node);
    uint64_t edge = list.first + thread - (uint64_t)(r->candidates[node] - r->candidates[0]);
    int64_t neighbor = cv_handle_id(r->lists.neighbors[list.part][edge]);
    r->visible[thread] = hidden_until(r, node, neighbor) == hidden_until(r, node, neighbor - 1);
}

CV_DEVICE float weight_at(const choice *list, uint64_t edge)
{
    return list->visible && list->visible[edge + 1] == list->visible[edge] ? 0
                                                                           : list->weights[edge];
}

CV_DEVICE uint64_t draw_count(const cv_gpu_request *r, size_t node)
{
    choice list = open_choice(r, node);
    uint64_t most = list.takes_all ? list.degree : (uint64_t)r->fanout;
    if (!list.weights)
        return most;
    bool repeats = r->mode.replace && !list.takes_all;
    uint64_t positive = 0;
    for (uint64_t edge = 0; edge < list.length && positive < (repeats ? 1 : most); edge++)
        positive += weight_at(&list, edge) > 0;
    return repeats ? positive * most : positive;
}

CV_KERNEL(count_draws)
{
    const cv_gpu_request *r = &a->request;
    r->counts[thread] = thread < r->count ? (int64_t)draw_count(r, thread) : 0;
}

CV_DEVICE uint64_t find_by_sum(const choice *list, const double *sums, uint64_t counter)
{
    double target = cv_unit(cv_draw(list->key, counter)) * sums[list->length - 1];
    uint64_t found = 0;
    for (uint64_t span = list->length; span > 1; span -= span / 2)
        found += sums[found + span / 2 - 1] <= target ? span / 2 : 0;
    return found;
}

/* Of the edges that are not taken, the one whose exponential clock rings first. */
CV_DEVICE uint64_t find_by_clock(const choice *list, const uint64_t *picks, size_t made)
{
    uint64_t best = UINT64_MAX;
    double earliest = 0;
    for (uint64_t edge = 0; edge < list->length; edge++) {
        float weight = weight_at(list, edge);
        if (!(weight > 0))
            continue;
        uint64_t index = list->visible ? (uint64_t)(list->visible[edge] - list->visible[0]) : edge;
        double clock = -log(1 - cv_unit(cv_draw(cv_mix(list->key), index))) / weight;
        if ((best == UINT64_MAX || clock < earliest) && !cv_is_picked(picks, made, edge)) {
            best = edge;
            earliest = clock;
        }
    }
    return best;
}

CV_DEVICE const double *running_sums(const cv_gpu_request *r, const choice *list)
{
    if (!list->visible)
        return r->lists.sums[list->part] + list->first;
    double *sums = r->sums + (list->visible - r->visible);
    double sum = 0;
    for (uint64_t edge = 0; edge < list->length; edge++) {
        sum += weight_at(list, edge);
        sums[edge] = sum;
    }
    return sums;
}

/* A hidden edge counts as one of weight 0, so these picks are indices into the whole list. */
CV_DEVICE void pick_weighted(const cv_gpu_request *r, const choice *list, size_t count,
                             uint64_t *picks)
{
    size_t made = 0;
    for (uint64_t edge = 0; list->takes_all && made < count; edge++)
        if (weight_at(list, edge) > 0)
            picks[made++] = edge;
    if (made == count)
        return;
    const double *sums = running_sums(r, list);
    uint64_t wanted = (uint64_t)r->fanout;
    /* The CPU draws in batches, and looks at the number of tries only between them. */
    for (uint64_t tries = 0; made < count && tries < cv_weighted_tries(wanted);) {
        uint64_t end = tries + (wanted - made < CV_FEW_PICKS ? wanted - made : CV_FEW_PICKS);
        for (; tries < end && made < count; tries++) {
            uint64_t edge = find_by_sum(list, sums, tries);
            if (r->mode.replace || !cv_is_picked(picks, made, edge))
                picks[made++] = edge;
        }
    }
    for (; made < count; made++)
        picks[made] = find_by_clock(list, picks, made);
}

/* Whether a node's picks depend on each other, so that one thread must make them all. */
CV_DEVICE bool picks_in_turn(const cv_gpu_request *r, const choice *list)
{
    return list->weights ||
           !(list->takes_all || r->mode.replace || r->mode.time == COVEY_TIME_LAST);
}

CV_KERNEL(pick_edges)
{
    const cv_gpu_request *r = &a->request;
    int64_t start = r->counts[thread] - r->counts[0];
    if (a->into.offsets)
        a->into.offsets[thread] = a->into.first_edge + start;
    if (thread == r->count)
        return;
    choice list = open_choice(r, thread);
    size_t count = (size_t)(r->counts[thread + 1] - r->counts[thread]);
    if (list.weights)
        pick_weighted(r, &list, count, r->drawn + start);
    else if (picks_in_turn(r, &list))
        cv_draw_few(list.key, list.degree, count, r->drawn + start);
}

CV_KERNEL(fetch_edges)
{
    const cv_gpu_request *r = &a->request;
    size_t node = cv_tally_item(r->counts, r->count, thread);
    choice list = open_choice(r, node);
    uint64_t count = (uint64_t)(r->counts[node + 1] - r->counts[node]);
    uint64_t number = thread - (uint64_t)(r->counts[node] - r->counts[0]);
    uint64_t pick = list.degree - count + number;
    if (picks_in_turn(r, &list))
        pick = r->drawn[thread];
    else if (r->mode.replace && !list.takes_all)
        pick = cv_draw_again(list.key, number, list.degree,
                             r->mode.time == COVEY_TIME_LAST ? count : list.degree);
    if (list.visible && !list.weights)
        pick = cv_tally_item(list.visible, list.length, pick);
    r->drawn[thread] = r->lists.neighbors[list.part][list.first + pick];
    if (a->into.centers)
        a->into.centers[thread] = a->into.first_node + (int32_t)node;
    if (a->into.ids)
        a->into.ids[thread] = r->lists.ids[list.part][list.first + pick];
}

CV_KERNEL(report_total)
{
    a->total[thread] = a->tally[a->count] - a->tally[0];
}

CV_KERNEL(copy_words)
{
    a->to[thread] = a->from[thread];
}
