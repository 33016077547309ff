#include "graph/store/holdout/cuts.h"

#include <assert.h>
#include <math.h>

#define DIGIT_BITS 13
#define DIGITS ((size_t)1 << DIGIT_BITS)
#define FIRST_SHIFT (63 / DIGIT_BITS * DIGIT_BITS)
#define SIGN_BIT (UINT64_C(1) << 63)

typedef CV_VECTOR(cv_moment) moments;

static cv_moment end_of(int64_t time)
{
    return (cv_moment){.time = time, .target = INT64_MAX, .edge_id = INT64_MAX};
}

static int compare_moments(const void *a, const void *b)
{
    const cv_moment *left = a;
    const cv_moment *right = b;
    if (left->time != right->time)
        return left->time < right->time ? -1 : 1;
    if (left->target != right->target)
        return left->target < right->target ? -1 : 1;
    return (left->edge_id > right->edge_id) - (left->edge_id < right->edge_id);
}

covey_split cv_cut_period(const cv_cut *cut, cv_moment moment)
{
    if (compare_moments(&moment, &cut->last[0]) <= 0)
        return COVEY_SPLIT_TRAIN;
    return compare_moments(&moment, &cut->last[1]) <= 0 ? COVEY_SPLIT_VAL : COVEY_SPLIT_TEST;
}

/* How many of `count` edges are in the training period (0), or in it and the validation period (1).
 * The small term keeps a product such as 0.7 * 10 from rounding up to 8. */
static int64_t edges_through(cv_edge_splitting splitting, int period, int64_t count)
{
    double share = period == 0 ? 1 - splitting.val - splitting.test : 1 - splitting.test;
    return (int64_t)ceil(share * (double)count * (1 - 1e-12));
}

/* The moment of a node's edge of this rank. The list is in order of time, so only the edges that
 * tie with it need sorting. */
static covey_status find_moment(const cv_walk *node, int64_t rank, moments *ties, cv_moment *moment)
{
    cv_walk edge = *node;
    edge.at += rank;
    int64_t time = cv_walk_time(&edge);
    while (edge.at >= node->at && cv_walk_time(&edge) == time)
        edge.at--;
    int64_t earlier = edge.at + 1 - node->at;
    ties->count = 0;
    for (edge.at++; edge.at < node->end && cv_walk_time(&edge) == time; edge.at++) {
        cv_moment tie = {
            .time = time, .target = cv_walk_neighbor_id(&edge), .edge_id = cv_walk_edge_id(&edge)};
        CV_TRY(CV_PUSH(*ties, tie));
    }
    assert(ties->data);
    qsort(ties->data, ties->count, sizeof *ties->data, compare_moments);
    *moment = ties->data[rank - earlier];
    return COVEY_OK;
}

covey_status cv_cut_sources(const covey_graph *graph, cv_edge_splitting splitting, cv_cut *cuts)
{
    covey_status status = COVEY_OK;
    moments ties = {0};
    cv_walk node = cv_walk_start(graph, graph->edges[splitting.type].lists[1]);
    while (status == COVEY_OK && cv_walk_next_node(&node)) {
        for (int period = 0; period < 2; period++) {
            cv_moment *last = &cuts[node.node].last[period];
            int64_t count = CV_MAX(edges_through(splitting, period, node.end - node.at), 1);
            *last = end_of(INT64_MAX);
            if (count < node.end - node.at)
                CV_THEN(status, find_moment(&node, count - 1, &ties, last));
        }
    }
    free(ties.data);
    return status;
}

/* The search for the time of one rank, a digit at a time. Times are made unsigned for it. */
typedef struct search {
    uint64_t prefix; /* the digits found so far */
    int64_t rank;    /* among the times that begin with them */
} search;

static covey_status count_digits(const covey_graph *graph, const cv_edges *edges, int shift,
                                 const search searches[2], int64_t *counts)
{
    memset(counts, 0, 2 * DIGITS * sizeof *counts);
    for (cv_walk edge = cv_walk_start(graph, edges->lists[0]); cv_walk_next_edge(&edge);) {
        if (!cv_walk_is_link(&edge, edges))
            continue;
        uint64_t digits = ((uint64_t)cv_walk_time(&edge) ^ SIGN_BIT) >> shift;
        for (size_t period = 0; period < 2; period++)
            counts[period * DIGITS + digits % DIGITS] += digits / DIGITS == searches[period].prefix;
    }
    return covey_group_allreduce(graph->group, COVEY_SUM, COVEY_INT64, 2 * DIGITS, counts);
}

static void take_digit(search *self, const int64_t *counts)
{
    size_t digit = 0;
    while (digit + 1 < DIGITS && self->rank >= counts[digit])
        self->rank -= counts[digit++];
    self->prefix = self->prefix * DIGITS + digit;
}

static covey_status search_cut(const covey_graph *graph, cv_edge_splitting splitting,
                               int64_t *counts, cv_cut *cut)
{
    search searches[2] = {{0}};
    int64_t total = 0;
    for (int shift = FIRST_SHIFT; shift >= 0; shift -= DIGIT_BITS) {
        CV_TRY(count_digits(graph, &graph->edges[splitting.type], shift, searches, counts));
        for (size_t digit = 0; shift == FIRST_SHIFT && digit < DIGITS; digit++)
            total += counts[digit];
        for (int period = 0; period < 2; period++) {
            if (shift == FIRST_SHIFT)
                searches[period].rank = edges_through(splitting, period, total);
            take_digit(&searches[period], counts + (size_t)period * DIGITS);
        }
    }
    for (int period = 0; period < 2; period++) {
        /* The search has found the first time of the next period, if that has any edges. */
        uint64_t before = CV_MAX(searches[period].prefix, 1) - 1;
        bool ends = edges_through(splitting, period, total) < total;
        cut->last[period] = end_of(ends ? (int64_t)(before ^ SIGN_BIT) : INT64_MAX);
    }
    return COVEY_OK;
}

covey_status cv_cut_type(const covey_graph *graph, cv_edge_splitting splitting, cv_cut *cut)
{
    int64_t *counts;
    covey_status status = cv_group_share_failure(graph->group, CV_NEW(counts, 2 * DIGITS));
    CV_THEN(status, search_cut(graph, splitting, counts, cut));
    free(counts);
    return status;
}
