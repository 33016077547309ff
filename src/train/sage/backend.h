/* What computes the steps of `covey train sage`: the CPU or a GPU. The trainer keeps the state, in
 * main memory, so a checkpoint is the same whichever wrote it. */
#ifndef CV_TRAIN_SAGE_BACKEND_H
#define CV_TRAIN_SAGE_BACKEND_H

#include "nn/nn.h"
#include "train/sage/infer.h"
#include "train/sage/plan.h"

#include <covey/table.h>

/* The trainer's, which outlives the backend. */
typedef struct cv_sage_run {
    covey_group *group;
    covey_graph *graph;
    const cv_loop_options *loop;
    const cv_sage_options *options;
    const cv_sage_shape *shape;
    float *parameters;
    float *moments[2];
    covey_table *table; /* with embeddings */
    cv_holdout holdout; /* for links */
} cv_sage_run;

/* All but the first and the last are collective. */
typedef struct cv_sage_backend {
    /* Sets `*self` even if it fails, unless there is nothing to destroy. */
    covey_status (*create)(cv_sage_run *run, void **self);
    /* The group is new, and the run's parameters and moments are those to go on from. */
    covey_status (*attach)(void *self);
    /* As cv_trainer's. The loss is that of the whole batch. */
    covey_status (*step)(void *self, cv_batch *batch, cv_batch *next, double *loss);
    /* As cv_sage_infer, with the present weights. */
    covey_status (*infer)(void *self, bool held_out_only, cv_sage_outputs *outputs);
    /* Optional, for a backend with its own copy of the parameters and moments: brings the run's up
     * to date. Commits then come every `commit_every` steps. */
    covey_status (*settle)(void *self);
    int64_t commit_every;
    void (*destroy)(void *self);
} cv_sage_backend;

extern const cv_sage_backend cv_sage_on_cpu;
extern const cv_sage_backend cv_sage_on_gpu;

/* What a step is, on either. */

/* The seeds of this worker's slices. It starts zeroed. */
typedef struct cv_sage_seeds {
    CV_VECTOR(covey_seeds) slices;
    cv_int64s targets; /* of the seed edges */
    CV_VECTOR(cv_link) edges;
} cv_sage_seeds;

/* Collective. The seeds point into the batch, whose samples this overwrites. */
covey_status cv_sage_list_seeds(cv_sage_run *run, cv_batch *batch, cv_sage_seeds *seeds);
void cv_sage_seeds_free(cv_sage_seeds *seeds);

covey_sampling_options cv_sage_sampling(const cv_sage_run *run);
/* `slice` counts this worker's. */
uint64_t cv_sage_dropout_key(const cv_sage_run *run, const cv_batch *batch, size_t slice);
cv_adam cv_sage_adam(const cv_sage_run *run, const cv_batch *batch);
/* Collective: cv_sage_infer with the run's parameters and table. */
covey_status cv_sage_infer_on_cpu(const cv_sage_run *run, bool held_out_only,
                                  cv_sage_outputs *outputs);

#endif
