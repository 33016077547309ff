/* What a graph network learns. A task gives the samples, the loss and the metrics. */
#ifndef CV_TRAIN_GNN_TASK_H
#define CV_TRAIN_GNN_TASK_H

#include "train/gnn/run.h"

#define CV_NO_LABELS CV_NODE_ARRAYS
#define CV_DIVERGED_ADVICE "lower --lr, or scale the features down"

typedef struct cv_task {
    const char *name; /* in the model's file */
    /* It is always reported, and a run that is chosen by it has no --metric among its settings. */
    cv_metric_kind usual_metric;
    cv_nn_loss loss;
    cv_node_array labels; /* the kind that it learns */
    /* The samples are edges. They get negatives, and the held-out ones are hidden. */
    bool learns_edges;
    /* Each source orders all targets, by the cosine of their vectors and by cv_priors. */
    bool ranks;

    /* Optional, and local: gives the target nodes rows of its own making, which the loss gets as
     * its labels. `graph` shows no held-out edge. */
    covey_status (*make_labels)(const cv_gnn_run *run, covey_graph *graph, cv_own_rows *labels);
    /* Collective: replaces the numbers of a batch's samples by their seed nodes, or by their edges'
     * sources. `targets` has as much room, for the edges' other ends. */
    covey_status (*find_seeds)(cv_gnn_run *run, cv_batch *batch, int64_t *targets);
    /* Collective: a metric on the validation split and on the test split, each NAN if it is not
     * defined there. It may change the outputs of edges. */
    covey_status (*score)(const cv_gnn_run *run, const cv_outputs *outputs, cv_metric metric,
                          double scores[2]);
} cv_task;

extern const cv_task cv_class_task, cv_quantity_task, cv_label_set_task, cv_link_task,
    cv_ranking_task;
/* It ends in NULL. */
extern const cv_task *const cv_tasks[];

/* Local: the size of the validation or test split, over all workers. */
static inline int64_t cv_held_out(const cv_gnn_run *run, covey_split split)
{
    return run->task->learns_edges ? cv_holdout_size(&run->holdout, split)
                                   : run->graph->nodes[run->type].info.split_counts[split];
}

/* The class with the highest logit, and of equals the first. */
static inline size_t cv_best_class(const float *logits, size_t classes)
{
    size_t best = 0;
    for (size_t c = 1; c < classes; c++)
        if (logits[c] > logits[best])
            best = c;
    return best;
}

static inline double cv_link_logit(const float *source, const float *target, size_t width)
{
    double sum = 0;
    for (size_t i = 0; i < width; i++)
        sum += (double)source[i] * target[i];
    return sum;
}

/* -log(sigmoid(margin)) */
static inline double cv_logistic_loss(double margin)
{
    return fmax(-margin, 0) + log1p(exp(-fabs(margin)));
}

#endif
