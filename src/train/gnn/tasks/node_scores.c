/* A split's outputs pass by a tile at a time, so nothing here grows with nodes times classes. */
#include "train/gnn/tasks/node_scores.h"

#include "control/control.h"
#include "train/auc.h"
#include "train/exact_sum.h"
#include "train/gnn/tasks/labels.h"

/* AUC keeps the scores of as many classes at a time as fit in this many. */
#define MOST_KEPT_SCORES ((size_t)1 << 22)

enum {
    HITS,
    CLAIMED,
    PRESENT,
    TALLIES
};

typedef struct scorer {
    const cv_gnn_run *run;
    const cv_outputs *outputs;
    cv_labelling labels;
    int64_t total; /* of the split's nodes, on all workers */
    CV_VECTOR(const float *) rows;
    cv_pointers truths;
    cv_floats scratch;
    cv_arena arena;

    int64_t (*tallies)[TALLIES]; /* by label */
    cv_exact_sum squares;
    size_t first_label; /* of those whose scores are kept */
    size_t end_label;
    float *kept;
} scorer;

typedef void node_fn(scorer *self, size_t node, float *outputs);

static covey_status list_nodes(scorer *self, covey_split split)
{
    covey_graph *graph = self->run->graph;
    cv_array *truths = &graph->nodes[self->run->type].arrays[self->labels.array];
    const cv_array *splits = &graph->nodes[self->run->type].arrays[CV_NODE_SPLITS];
    const float *row = self->outputs->values[0];
    CV_TRY(cv_graph_use(graph, truths));
    for (int part = 0; part < splits->pieces; part++) {
        for (size_t i = 0; splits->bases[part] && i < splits->sizes[part]; i++) {
            if ((covey_split)splits->bases[part][i] == split) {
                CV_TRY(CV_PUSH(self->rows, row));
                CV_TRY(
                    CV_PUSH(self->truths, truths->bases[part] + i * cv_row_bytes(&truths->kind)));
            }
            row += self->outputs->strides[0];
        }
    }
    return COVEY_OK;
}

static covey_status visit_own(scorer *self, node_fn *visit)
{
    size_t width = self->outputs->width;
    for (size_t first = 0; first < self->rows.count; first += CV_INFER_ROWS) {
        size_t count = CV_MIN(self->rows.count - first, CV_INFER_ROWS);
        CV_TRY(cv_outputs_finish(self->outputs, self->rows.data + first, count, &self->scratch));
        if (!cv_all_finite(COVEY_FLOAT32, self->scratch.data, count * width))
            return cv_fail(
                COVEY_ERR_NUMERIC,
                "the model's output is not finite for some held-out nodes; " CV_DIVERGED_ADVICE);
        for (size_t i = 0; i < count; i++)
            visit(self, first + i, self->scratch.data + i * width);
        cv_control_report_progress();
    }
    return COVEY_OK;
}

static covey_status visit_nodes(scorer *self, node_fn *visit)
{
    return cv_group_share_failure(self->run->group, visit_own(self, visit));
}

static void tally_answer(scorer *self, size_t node, float *logits)
{
    bool is_set = self->labels.array == CV_NODE_LABEL_SETS;
    size_t best = cv_best_class(logits, self->labels.count);
    for (size_t k = 0; k < self->labels.count; k++) {
        bool is_claimed = is_set ? logits[k] > 0 : k == best;
        bool is_present = cv_has_label(self->labels.array, self->truths.data[node], k);
        self->tallies[k][HITS] += is_claimed && is_present;
        self->tallies[k][CLAIMED] += is_claimed;
        self->tallies[k][PRESENT] += is_present;
    }
}

static covey_status score_answers(scorer *self, cv_metric_kind kind, double *score)
{
    size_t count = self->labels.count;
    CV_TRY(CV_ARENA_NEW(&self->arena, self->tallies, count));
    CV_TRY(visit_nodes(self, tally_answer));
    CV_TRY(covey_group_allreduce(self->run->group, COVEY_SUM, COVEY_INT64, count * TALLIES,
                                 self->tallies));
    double hits = 0;
    double mistakes = 0;
    double f1 = 0;
    double occurring = 0;
    for (size_t k = 0; k < count; k++) {
        double either = (double)(self->tallies[k][CLAIMED] + self->tallies[k][PRESENT]);
        hits += (double)self->tallies[k][HITS];
        mistakes += either - 2 * (double)self->tallies[k][HITS];
        f1 += either > 0 ? 2 * (double)self->tallies[k][HITS] / either : 0;
        occurring += either > 0;
    }
    if (kind == CV_MACRO_F1)
        *score = occurring > 0 ? f1 / occurring : NAN;
    else if (self->labels.array == CV_NODE_LABELS)
        *score = hits / (double)self->total;
    else
        *score = 1 - mistakes / ((double)self->total * (double)count);
    return COVEY_OK;
}

static void add_square(scorer *self, size_t node, float *output)
{
    cv_scaling scaling = self->labels.scaling;
    double error =
        *output - (*(const float *)self->truths.data[node] - scaling.center) / scaling.scale;
    cv_exact_add(&self->squares, error * error);
}

static covey_status score_errors(scorer *self, double *score)
{
    CV_TRY(visit_nodes(self, add_square));
    CV_TRY(covey_group_allreduce(self->run->group, COVEY_SUM, COVEY_INT64, CV_SUM_DIGITS,
                                 self->squares.digits));
    *score =
        self->labels.scaling.scale * sqrt(cv_exact_value(&self->squares) / (double)self->total);
    return COVEY_OK;
}

/* A class's log odds rise with its probability, and keep apart the nodes that it is sure of. */
static void keep_scores(scorer *self, size_t node, float *logits)
{
    size_t count = self->labels.array == CV_NODE_LABELS ? self->labels.count : 0;
    size_t best = cv_best_class(logits, count);
    double second = -INFINITY;
    double others = 0;
    for (size_t k = 0; k < count; k++)
        second = k == best ? second : fmax(second, logits[k]);
    for (size_t k = 0; k < count; k++)
        others += k == best ? 0 : exp(logits[k] - second);
    for (size_t k = self->first_label; k < self->end_label; k++) {
        double rest = !count      ? 0
                      : k == best ? second + log(others)
                                  : logits[best] + log1p((others - exp(logits[k] - second)) *
                                                         exp(second - logits[best]));
        self->kept[(k - self->first_label) * self->rows.count + node] = (float)(logits[k] - rest);
    }
}

/* The mean over the labels that some nodes have and others lack, each against the rest. */
static covey_status score_order(scorer *self, double *score)
{
    size_t labels = self->labels.count;
    size_t nodes = self->rows.count;
    size_t most = CV_MIN(MOST_KEPT_SCORES / (size_t)self->total + 1, labels);
    bool *is_positive;
    double sum = 0;
    double defined = 0;
    CV_TRY(CV_ARENA_NEW(&self->arena, self->kept, most * nodes));
    CV_TRY(CV_ARENA_NEW(&self->arena, is_positive, nodes));
    for (size_t k = self->labels.array == CV_NODE_LABELS && labels == 2; k < labels; k++) {
        double auc;
        if (k >= self->end_label) {
            self->first_label = k;
            self->end_label = CV_MIN(k + most, labels);
            CV_TRY(visit_nodes(self, keep_scores));
        }
        for (size_t node = 0; node < nodes; node++)
            is_positive[node] = cv_has_label(self->labels.array, self->truths.data[node], k);
        CV_TRY(cv_auc(self->run->group, self->kept + (k - self->first_label) * nodes, is_positive,
                      nodes, &auc));
        sum += isnan(auc) ? 0 : auc;
        defined += !isnan(auc);
        cv_control_report_progress();
    }
    *score = defined > 0 ? sum / defined : NAN;
    return COVEY_OK;
}

static covey_status score_split(scorer *self, covey_split split, cv_metric_kind kind, double *score)
{
    *score = NAN;
    if (self->total == 0)
        return COVEY_OK;
    CV_TRY(cv_group_share_failure(self->run->group, list_nodes(self, split)));
    if (kind == CV_RMSE)
        return score_errors(self, score);
    return kind == CV_AUC ? score_order(self, score) : score_answers(self, kind, score);
}

covey_status cv_score_nodes(const cv_gnn_run *run, const cv_outputs *outputs, cv_metric metric,
                            double scores[2])
{
    for (covey_split split = COVEY_SPLIT_VAL; split <= COVEY_SPLIT_TEST; split++) {
        scorer self = {.run = run,
                       .outputs = outputs,
                       .labels = run->graph->nodes[run->type].labels,
                       .total = cv_held_out(run, split)};
        covey_status status =
            score_split(&self, split, metric.kind, &scores[split - COVEY_SPLIT_VAL]);
        free(self.rows.data);
        free(self.truths.data);
        free(self.scratch.data);
        cv_arena_free(&self.arena);
        CV_TRY(status);
    }
    return COVEY_OK;
}
