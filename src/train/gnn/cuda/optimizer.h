/* The parameters on a GPU, and what turns the slices' gradients into their next values. */
#ifndef CV_TRAIN_GNN_CUDA_OPTIMIZER_H
#define CV_TRAIN_GNN_CUDA_OPTIMIZER_H

#include "train/gnn/cuda/kernels.h"
#include "train/gnn/stepper.h"

/* The caller sets `run`, `space` and `network`, and frees `nodes`. The space's queue owns the rest.
 */
typedef struct cv_gpu_optimizer {
    cv_gnn_run *run;
    cv_nn_space *space;
    cv_network *network; /* which gets the parameters */

    size_t count;        /* of parameters, in the backend's layout */
    float *parameters;   /* followed by the two moments */
    cv_floats gradients; /* by slice of this worker, each followed by its loss */
    size_t gradient_stride;

    cv_floats staging; /* pinned, as is the outcome */
    cv_gpu_outcome *outcome;
    CV_VECTOR(void *) nodes; /* for cv_group_sum_nodes */
} cv_gpu_optimizer;

covey_status cv_gpu_optimizer_create(cv_gpu_optimizer *self);
/* Local: makes room for this worker's slices, and takes the run's parameters and moments. */
covey_status cv_gpu_optimizer_upload(cv_gpu_optimizer *self);
/* Local: copies the parameters and moments back into the run. */
covey_status cv_gpu_optimizer_download(cv_gpu_optimizer *self);

/* Collective: adds up all workers' gradients, takes Adam's step and waits for it. Fails with
 * COVEY_ERR_NUMERIC if the sum is not finite, and the parameters are then of no use. */
covey_status cv_gpu_optimizer_step(cv_gpu_optimizer *self, const cv_batch *batch, double *loss);

#endif
