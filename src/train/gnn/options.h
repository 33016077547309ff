/* What a graph network's training is asked to do. */
#ifndef CV_TRAIN_GNN_OPTIONS_H
#define CV_TRAIN_GNN_OPTIONS_H

#include "nn/nn.h"
#include "train/gnn/metric.h"

#define CV_UNSET (-1)

typedef enum cv_precision {
    CV_FP32,
    CV_BF16
} cv_precision;

/* These choices are in the order of their flags' words. */
#define CV_GOALS "node|link"
#define CV_SPLIT_METHODS "hash|time|cutoff|column"
#define CV_CLASS_WEIGHTS "none|balanced"

typedef enum cv_goal {
    CV_GOAL_NODES,
    CV_GOAL_LINKS
} cv_goal;

typedef struct cv_gnn_options {
    const cv_layer_kind *kind;
    int goal;           /* a cv_goal */
    const char *target; /* a type's name, or NULL */
    cv_metric metric;
    int balances_classes;
    int64_t patience; /* in epochs, or 0 to train them all; it is no setting */
    int precision;    /* a cv_precision */
    int depth;
    int fanouts[COVEY_MAX_HOPS];
    int64_t hidden;
    int64_t heads;
    double dropout;
    double learning_rate;
    double weight_decay;

    int64_t embedding;       /* the width, or 0 for none */
    int embedding_optimizer; /* a covey_optimizer */
    double embedding_learning_rate;

    /* A run keeps the one that it began with. In version 1, each slice has draws of its own, and
     * sums are added node by node. */
    int steps_version;

    int64_t negatives;
    cv_edge_splitting held_out;

    /* These change no setting, so a run may resume with others. */
    const cv_gpu_choice *gpu; /* NULL trains on the CPU */
    int64_t gpu_cache_bytes;  /* for the graph; negative leaves it to the free memory */
    bool shards_graph;        /* each GPU has only its worker's parts */
} cv_gnn_options;

/* Options that leave every choice to the defaults, which depend on the graph. */
cv_gnn_options cv_gnn_options_unset(const cv_layer_kind *kind);

/* Local: makes the choices that were left, and refuses those that make no sense together or on this
 * graph. It gives the graph its reverse types, and sets `type` to that of the nodes or edges to
 * predict. Choosing the metric for classes takes a group of one. `name` is for errors. */
covey_status cv_gnn_options_settle(cv_gnn_options *options, covey_graph *graph, const char *name,
                                   int *type);

#endif
