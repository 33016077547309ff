/* What a graph network learns. A task gives the samples, the loss and the metrics. */
#ifndef CV_TRAIN_GNN_TASK_H
#define CV_TRAIN_GNN_TASK_H

#include "train/gnn/run.h"

#define CV_NO_LABELS CV_NODE_ARRAYS
#define CV_DIVERGED_ADVICE "lower --lr, or scale the features down"

typedef struct cv_task {
    const char *name;       /* for --task, and in the model's file */
    const char *metrics[2]; /* on the validation split, then on the test split; more is better */
    cv_nn_loss loss;
    cv_node_array labels; /* whose rows a pass gets for its seeds, whatever their type */
    bool has_classes;     /* an output for each class of the graph, and not --hidden of them */
    /* The samples are edges. They get negatives, and the held-out ones are hidden. */
    bool learns_edges;

    /* Local: counts an epoch's samples, and fails if there are none. `name` is for errors. */
    covey_status (*count_samples)(covey_graph *graph, const char *name,
                                  const cv_gnn_options *options, int64_t *samples);
    /* Optional: adds the options that only this task has. */
    void (*add_settings)(const cv_gnn_options *options, cv_settings *settings);

    /* Collective: replaces the numbers of samples by their seed nodes, or by their edges' sources.
     * `targets` has as much room, for the edges' other ends. */
    covey_status (*find_seeds)(cv_gnn_run *run, size_t count, int64_t *samples, int64_t *targets);
    /* Local: the size of the validation or test split, over all workers. */
    int64_t (*held_out)(const cv_gnn_run *run, covey_split split);
    /* Collective: the two metrics, each NAN if its split is empty. */
    covey_status (*score)(const cv_gnn_run *run, const cv_outputs *outputs, double scores[2]);
} cv_task;

/* In the order of the choices of --task. It ends in NULL. */
extern const cv_task *const cv_tasks[];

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

#endif
