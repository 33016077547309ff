/* A stepper draws a step's samples where a device can reach them, and keeps that device's backend
 * busy with them. There is one for main memory and one for GPUs. */
#ifndef CV_TRAIN_GNN_STEPPER_H
#define CV_TRAIN_GNN_STEPPER_H

#include "train/gnn/task.h"

/* All but the first and the last are collective. */
typedef struct cv_stepper {
    /* The run outlives it. Sets `*self` even if it fails, unless there is nothing to destroy. */
    covey_status (*create)(cv_gnn_run *run, void **self);
    /* The group is new, and the run's parameters and moments are those to go on from. */
    covey_status (*attach)(void *self);
    /* As cv_trainer's. The loss is that of the whole batch. */
    covey_status (*step)(void *self, cv_batch *batch, cv_batch *next, double *loss);
    /* The outputs that the task scores, with the present weights. */
    covey_status (*infer)(void *self, cv_outputs *outputs);
    /* Optional, for a stepper with its own copy of the parameters and moments: brings the run's up
     * to date. Commits then come every `commit_every` steps. */
    covey_status (*download)(void *self);
    int64_t commit_every;
    void (*destroy)(void *self);
} cv_stepper;

extern const cv_stepper cv_cpu_stepper;
extern const cv_stepper cv_gpu_stepper;

/* The rest defines a step, and so is the same for both. */

/* The seeds of this worker's slices. It starts zeroed, and its vectors need freeing. */
typedef struct cv_gnn_seeds {
    CV_VECTOR(covey_seeds) slices;
    cv_int64s targets; /* of the seed edges */
} cv_gnn_seeds;

/* Collective. The seeds point into the batch, whose samples this overwrites. */
covey_status cv_gnn_list_seeds(cv_gnn_run *run, cv_batch *batch, cv_gnn_seeds *seeds);

covey_sampling_options cv_gnn_sampling(const cv_gnn_run *run);
/* With the run's own parameters. */
cv_network cv_gnn_network(const cv_gnn_run *run);
/* What a pass has from the batch alone. `slice` counts this worker's. */
cv_pass cv_gnn_pass(const cv_gnn_run *run, const cv_batch *batch, size_t slice);
cv_adam cv_gnn_adam(const cv_gnn_run *run, const cv_batch *batch);
/* Collective: `infer` with the run's parameters and table. */
covey_status cv_gnn_infer_on_cpu(const cv_gnn_run *run, cv_outputs *outputs);

#endif
