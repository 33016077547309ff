#include "train/sage/evaluate.h"

#include "control/control.h"
#include "train/auc.h"

#include <inttypes.h>
#include <math.h>

#define ROUND_BYTES ((size_t)32 << 20)
#define ADVICE "lower --lr, or scale the features down"

int64_t cv_sage_held_out(const cv_sage_evaluation *self, covey_split split)
{
    if (self->shape->task == CV_SAGE_LINK)
        return cv_holdout_size(self->holdout, split);
    return covey_graph_node_type(self->graph, 0)->split_counts[split];
}

static covey_status score_nodes(const cv_sage_evaluation *self, const cv_sage_outputs *outputs,
                                double scores[2])
{
    int64_t counts[3] = {0}; /* right in each split, then the nodes whose logit is not finite */
    const float *row = outputs->values;
    for (size_t p = 0; p < outputs->part_count; p++) {
        const covey_part_nodes *part = &outputs->parts[p];
        for (size_t i = 0; i < part->count; i++, row += outputs->stride) {
            if (part->splits[i] < COVEY_SPLIT_VAL)
                continue;
            size_t best = cv_best_class(row, cv_sage_width(self->shape));
            counts[part->splits[i] - COVEY_SPLIT_VAL] += (int32_t)best == part->labels[i];
            counts[2] += !isfinite(row[best]);
        }
    }
    CV_TRY(covey_group_allreduce(self->graph->group, COVEY_SUM, COVEY_INT64, CV_COUNT(counts),
                                 counts));
    if (counts[2])
        return cv_fail(COVEY_ERR_NUMERIC,
                       "the model's output is not finite for %" PRId64 " held-out nodes; " ADVICE,
                       counts[2]);
    for (int which = 0; which < 2; which++) {
        int64_t nodes = cv_sage_held_out(self, COVEY_SPLIT_VAL + which);
        scores[which] = nodes ? (double)counts[which] / (double)nodes : NAN;
    }
    return COVEY_OK;
}

/* Each held-out edge is followed by a random pair of two nodes, the same in every evaluation. */
typedef struct pairs {
    const cv_sage_evaluation *evaluation;
    covey_split split;
    cv_column column;
    cv_pull pull;
    cv_arena arena;
    size_t round_edges;
    int64_t *ends;
    uint64_t *handles;
    const void **rows;
    float *scores;
    bool *is_edge;
} pairs;

static void list_ends(const pairs *self, size_t first, size_t count)
{
    const covey_graph *graph = self->evaluation->graph;
    const cv_edge_run *run = &self->evaluation->holdout->runs[self->split];
    uint64_t nodes = (uint64_t)covey_graph_node_type(graph, 0)->count;
    uint64_t key = cv_key((uint64_t)self->split, CV_STREAM_HOLDOUT);
    for (size_t i = 0; i < count; i++) {
        uint64_t number = (uint64_t)run->bounds.data[covey_group_rank(graph->group)] + first + i;
        uint64_t source = cv_below(cv_draw(key, 2 * number), nodes);
        uint64_t target = (source + 1 + cv_below(cv_draw(key, 2 * number + 1), nodes - 1)) % nodes;
        self->ends[4 * i] = run->edges.data[first + i].source;
        self->ends[4 * i + 1] = run->edges.data[first + i].target;
        self->ends[4 * i + 2] = (int64_t)source;
        self->ends[4 * i + 3] = (int64_t)target;
    }
}

static covey_status score_round(pairs *self, size_t first, size_t count)
{
    covey_graph *graph = self->evaluation->graph;
    list_ends(self, first, count);
    covey_status status = cv_graph_handles(graph, 0, self->ends, 4 * count, self->handles);
    cv_want want = {self->handles, 4 * count, self->rows};
    CV_TRY(cv_pull_rows(&self->pull, graph->group, status, &self->column, &want, 1));
    for (size_t pair = 0; pair < 2 * count; pair++) {
        self->scores[2 * first + pair] = (float)cv_link_logit(
            self->rows[2 * pair], self->rows[2 * pair + 1], cv_sage_width(self->evaluation->shape));
        self->is_edge[2 * first + pair] = pair % 2 == 0;
    }
    cv_control_report_progress();
    return COVEY_OK;
}

static covey_status score_split(pairs *self, double *auc)
{
    covey_group *group = self->evaluation->graph->group;
    const cv_edge_run *run = &self->evaluation->holdout->runs[self->split];
    size_t count = run->edges.count;
    size_t most = 0;
    for (int w = 0; w < covey_group_workers(group); w++)
        most = CV_MAX(most, (size_t)(run->bounds.data[w + 1] - run->bounds.data[w]));
    size_t room = 4 * CV_MIN(count, self->round_edges);
    CV_TRY(CV_ARENA_NEW(&self->arena, self->ends, room));
    CV_TRY(CV_ARENA_NEW(&self->arena, self->handles, room));
    CV_TRY(CV_ARENA_NEW(&self->arena, self->rows, room));
    CV_TRY(CV_ARENA_NEW(&self->arena, self->scores, 2 * count));
    CV_TRY(CV_ARENA_NEW(&self->arena, self->is_edge, 2 * count));
    for (size_t first = 0; first < most; first += self->round_edges)
        CV_TRY(
            score_round(self, first, first < count ? CV_MIN(count - first, self->round_edges) : 0));
    covey_status status = cv_auc(group, self->scores, self->is_edge, 2 * count, auc);
    if (status == COVEY_ERR_NUMERIC)
        return cv_fail(status, "the model's output is not finite for a held-out edge; " ADVICE);
    return status;
}

static covey_status score_edges(const cv_sage_evaluation *evaluation,
                                const cv_sage_outputs *outputs, double scores[2])
{
    size_t row_bytes = outputs->stride * sizeof(float);
    pairs self = {.evaluation = evaluation, .round_edges = ROUND_BYTES / 4 / (row_bytes + 64) + 1};
    const char **bases;
    covey_status status = CV_ARENA_NEW(&self.arena, bases, (size_t)evaluation->graph->info.parts);
    if (status == COVEY_OK)
        self.column = cv_graph_own_column(evaluation->graph, 0, outputs->values, row_bytes, bases);
    for (self.split = COVEY_SPLIT_VAL; self.split <= COVEY_SPLIT_TEST; self.split++)
        CV_THEN(status, score_split(&self, &scores[self.split - COVEY_SPLIT_VAL]));
    cv_pull_free(&self.pull);
    cv_arena_free(&self.arena);
    return status;
}

covey_status cv_sage_evaluate(const cv_sage_evaluation *self, double scores[2])
{
    bool links = self->shape->task == CV_SAGE_LINK;
    cv_sage_outputs outputs;
    CV_TRY(self->infer(self->context, !links, &outputs));
    covey_status status = (links ? score_edges : score_nodes)(self, &outputs, scores);
    free(outputs.values);
    return status;
}
