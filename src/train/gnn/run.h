/* A graph network's options, and what its trainer, its task and its stepper share. */
#ifndef CV_TRAIN_GNN_RUN_H
#define CV_TRAIN_GNN_RUN_H

#include "nn/nn.h"
#include "train/loop.h"

#include <covey/table.h>

typedef enum cv_precision {
    CV_FP32,
    CV_BF16
} cv_precision;

typedef struct cv_gnn_options {
    const cv_layer_kind *kind;
    int task;      /* an index into cv_tasks */
    int precision; /* a cv_precision */
    int depth;
    int fanouts[COVEY_MAX_HOPS];
    int64_t hidden;
    double dropout;
    double learning_rate;
    double weight_decay;

    int64_t embedding;       /* the width, or 0 for none */
    int embedding_optimizer; /* a covey_optimizer */
    double embedding_learning_rate;

    int64_t negatives;
    cv_edge_splitting held_out;

    /* These change no setting, so a run may resume with others. */
    const cv_gpu_choice *gpu; /* NULL trains on the CPU */
    int64_t gpu_cache_bytes;  /* for the graph; negative leaves it to the free memory */
    bool shards_graph;        /* each GPU has only its worker's parts */
} cv_gnn_options;

/* The trainer owns all of it. The vectors are in main memory and in the shape's layout, so a
 * checkpoint is the same whichever device wrote it. */
typedef struct cv_gnn_run {
    covey_group *group;
    covey_graph *graph;
    const cv_loop_options *loop;
    const cv_gnn_options *options;
    const struct cv_task *task;
    const cv_shape *shape;
    int64_t samples; /* in an epoch */
    float *parameters;
    float *moments[2];
    covey_table *table; /* with embeddings */
    cv_holdout holdout; /* if the task learns edges */
} cv_gnn_run;

#endif
