/* The options of `covey train sage`, and what follows from them and a graph before any training. */
#ifndef CV_TRAIN_SAGE_PLAN_H
#define CV_TRAIN_SAGE_PLAN_H

#include "graph/graph.h"
#include "train/loop.h"
#include "train/sage/model.h"

typedef enum cv_precision {
    CV_FP32,
    CV_BF16
} cv_precision;

typedef struct cv_sage_options {
    int task;      /* a cv_sage_task */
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
    cv_edge_shares held_out;

    /* These change no setting, so a run may resume with others. */
    const cv_gpu_choice *gpu; /* NULL trains on the CPU */
    int64_t gpu_cache_bytes;  /* for the graph; negative leaves it to the free memory */
    bool shards_graph;        /* each GPU has only its worker's parts */
} cv_sage_options;

/* It starts zeroed. */
typedef struct cv_sage_plan {
    cv_sage_shape shape;
    cv_settings settings;
    int64_t samples;
} cv_sage_plan;

/* Fails unless the graph has one type of node and edge. `name` is for errors. */
covey_status cv_sage_check_graph(const covey_graph *graph, const char *name);

/* Local. Also fails if there is nothing to learn from. For links it counts the training edges,
 * which takes the whole graph, unless `plan->samples` has that number already. */
covey_status cv_sage_plan_make(covey_graph *graph, const char *name, const cv_loop_options *loop,
                               const cv_sage_options *options, cv_sage_plan *plan);

#endif
