#include "train/gnn/options.h"

#include "train/gnn/target.h"
#include "train/gnn/tasks/labels.h"

#include <covey/table.h>

/* Where one class has more of the training nodes than this, accuracy says little. */
#define LOPSIDED_SHARE 0.8
#define DEFAULT_RATE 0.005
#define DEFAULT_RANKS 20
#define DEFAULT_EMBEDDING 64

#define SET_DEFAULT(option, value) ((option) = (option) == CV_UNSET ? (value) : (option))

cv_gnn_options cv_gnn_options_unset(const cv_layer_kind *kind)
{
    return (cv_gnn_options){.kind = kind,
                            .goal = CV_UNSET,
                            .hidden = CV_UNSET,
                            .heads = CV_UNSET,
                            .dropout = CV_UNSET,
                            .learning_rate = CV_UNSET,
                            .embedding = CV_UNSET,
                            .embedding_optimizer = CV_UNSET,
                            .embedding_learning_rate = CV_UNSET,
                            .negatives = CV_UNSET,
                            .held_out = {.method = CV_UNSET, .val = CV_UNSET, .test = CV_UNSET}};
}

static covey_status settle_goal(cv_gnn_options *self)
{
    const cv_edge_splitting *held_out = &self->held_out;
    bool implies_links = !self->kind->matrices || cv_metric_ranks(self->metric) ||
                         (self->target && strchr(self->target, ':'));
    SET_DEFAULT(self->goal, implies_links ? CV_GOAL_LINKS : CV_GOAL_NODES);
    if (self->goal == CV_GOAL_LINKS)
        return self->balances_classes
                   ? cv_fail(COVEY_ERR_ARGUMENT, "--class-weights is for the labels of nodes")
                   : COVEY_OK;
    if (!self->kind->matrices)
        return cv_fail(COVEY_ERR_ARGUMENT, "%s only learns links", self->kind->title);
    if (self->negatives != CV_UNSET || held_out->val != CV_UNSET || held_out->test != CV_UNSET)
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "--negatives, --val-edges and --test-edges need --task link");
    if (held_out->method != CV_UNSET)
        return cv_fail(COVEY_ERR_ARGUMENT, "--split needs --task link; nodes are split on import");
    return COVEY_OK;
}

static covey_status choose_class_metric(covey_graph *graph, int type, cv_metric *metric)
{
    const cv_nodes *nodes = &graph->nodes[type];
    int64_t *counts;
    CV_TRY(CV_NEW(counts, nodes->labels.count));
    covey_status status = cv_count_labels(graph, type, counts);
    metric->kind = CV_ACCURACY;
    for (size_t c = 0; c < nodes->labels.count; c++)
        if ((double)counts[c] >
            LOPSIDED_SHARE * (double)nodes->info.split_counts[COVEY_SPLIT_TRAIN])
            metric->kind = CV_AUC;
    free(counts);
    return status;
}

static covey_status settle_labels(cv_gnn_options *self, covey_graph *graph, const char *name,
                                  int type)
{
    cv_node_array labels = graph->nodes[type].labels.array;
    cv_metric *metric = &self->metric;
    bool are_quantities = labels == CV_NODE_QUANTITIES;
    if (!metric->kind && labels == CV_NODE_LABELS)
        return choose_class_metric(graph, type, metric);
    if (!metric->kind)
        metric->kind = are_quantities ? CV_RMSE : CV_AUC;
    if (cv_metric_ranks(*metric))
        return cv_fail(COVEY_ERR_ARGUMENT, "--metric %s needs --task link",
                       cv_metric_title("", *metric).text);
    if (are_quantities != (metric->kind == CV_RMSE) || (are_quantities && self->balances_classes))
        return cv_fail(COVEY_ERR_ARGUMENT, "%s: the labels are %s; see import's --label-kind", name,
                       are_quantities
                           ? "quantities, which take --metric rmse and no --class-weights"
                           : "classes, which take --metric accuracy, auc or macro_f1");
    return COVEY_OK;
}

static covey_status settle_links(cv_gnn_options *self, const covey_graph *graph, const char *name,
                                 int type)
{
    const cv_edges *edges = &graph->edges[type];
    cv_edge_splitting *held_out = &self->held_out;
    cv_metric *metric = &self->metric;
    if (!metric->kind)
        *metric =
            self->kind->matrices ? (cv_metric){CV_AUC} : (cv_metric){CV_RECALL, DEFAULT_RANKS};
    if (metric->kind != CV_AUC && !cv_metric_ranks(*metric))
        return cv_fail(COVEY_ERR_ARGUMENT, "links take --metric auc, mrr or recall_at_K");
    bool has_times = edges->lists[1]->arrays[CV_EDGE_TIMES].pieces;
    bool has_shares = held_out->val != CV_UNSET || held_out->test != CV_UNSET;
    held_out->type = type;
    SET_DEFAULT(held_out->method, edges->splits->pieces ? CV_SPLIT_BY_COLUMN
                                  : cv_metric_ranks(*metric) && edges->info.has_times
                                      ? CV_SPLIT_BY_TIME
                                      : CV_SPLIT_BY_HASH);
    bool is_by_time =
        held_out->method == CV_SPLIT_BY_TIME || held_out->method == CV_SPLIT_BY_CUTOFF;
    if (is_by_time && !has_times)
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "%s: the edges have no times to split by; see import's --time-column", name);
    if (held_out->method == CV_SPLIT_BY_COLUMN && !edges->splits->pieces)
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "%s: the edges have no splits; see import's --edge-split-column", name);
    if (held_out->method == CV_SPLIT_BY_COLUMN && has_shares)
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "%s: the edges have their own splits, so --val-edges and --test-edges need "
                       "--split hash or time",
                       name);
    SET_DEFAULT(held_out->val, is_by_time ? 0.1 : 0.05);
    SET_DEFAULT(held_out->test, 0.1);
    SET_DEFAULT(self->negatives, 1);
    return COVEY_OK;
}

/* Most of what ranks well lies in wide embeddings, which one layer smooths enough. */
static covey_status settle_embedding_model(cv_gnn_options *self)
{
    bool is_light = !self->kind->matrices;
    if (!self->depth)
        self->fanouts[self->depth++] = 10;
    SET_DEFAULT(self->embedding, self->hidden == CV_UNSET ? 256 : self->hidden);
    if (is_light && (self->embedding == 0 || self->dropout > 0 || self->weight_decay > 0 ||
                     (self->hidden != CV_UNSET && self->hidden != self->embedding)))
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "%s learns embeddings alone, so it takes one width, and no --dropout or "
                       "--weight-decay",
                       self->kind->title);
    if (!self->embedding)
        return COVEY_OK;
    SET_DEFAULT(self->hidden, self->embedding);
    /* Every step moves all weights and few embeddings, so at one rate the weights would overfit. */
    if (!is_light && self->learning_rate == CV_UNSET) {
        self->learning_rate = DEFAULT_RATE / 50;
        SET_DEFAULT(self->embedding_learning_rate, DEFAULT_RATE);
    }
    return COVEY_OK;
}

static covey_status settle_model(cv_gnn_options *self, const covey_graph *graph, const char *name)
{
    const char *bare = NULL;
    for (int type = 0; type < graph->info.node_type_count; type++)
        bare = graph->nodes[type].info.features ? bare : graph->nodes[type].info.name;
    if (cv_metric_ranks(self->metric) || !self->kind->matrices)
        CV_TRY(settle_embedding_model(self));
    if (!self->depth) {
        memcpy(self->fanouts, (int[]){15, 10, 5}, sizeof(int[3]));
        self->depth = 3;
    }
    SET_DEFAULT(self->hidden, 256);
    SET_DEFAULT(self->dropout, self->kind->matrices ? 0.5 : 0);
    SET_DEFAULT(self->learning_rate, DEFAULT_RATE);
    SET_DEFAULT(self->embedding, bare ? DEFAULT_EMBEDDING : 0);
    if (bare && !self->embedding)
        return cv_fail(COVEY_ERR_INPUT,
                       "%s: the nodes of type \"%s\" have no features; learn some with --embedding "
                       "64, or import the graph with --features",
                       name, bare);
    if (!self->embedding &&
        (self->embedding_learning_rate != CV_UNSET || self->embedding_optimizer != CV_UNSET))
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "--embedding-lr and --embedding-optimizer need --embedding");
    SET_DEFAULT(self->embedding_learning_rate, self->learning_rate);
    SET_DEFAULT(self->embedding_optimizer, COVEY_ADAM);
    if (!self->kind->attends && self->heads != CV_UNSET)
        return cv_fail(COVEY_ERR_ARGUMENT, "--heads needs attention, as in `covey train gat`");
    SET_DEFAULT(self->heads, self->kind->attends ? 4 : 1);
    if (self->depth > 1 && self->hidden % self->heads)
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "--hidden %" PRId64 " is the width of all %" PRId64
                       " --heads together, so it must be a multiple of that",
                       self->hidden, self->heads);
    return COVEY_OK;
}

covey_status cv_gnn_options_settle(cv_gnn_options *self, covey_graph *graph, const char *name,
                                   int *type)
{
    CV_TRY(cv_graph_add_reverse_types(graph));
    CV_TRY(settle_goal(self));
    if (self->goal == CV_GOAL_LINKS) {
        CV_TRY(cv_find_target_edges(graph, name, self->target, type));
        CV_TRY(settle_links(self, graph, name, *type));
    } else {
        CV_TRY(cv_find_target_nodes(graph, name, self->target, type));
        CV_TRY(settle_labels(self, graph, name, *type));
    }
    return settle_model(self, graph, name);
}
