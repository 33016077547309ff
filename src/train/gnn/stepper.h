/* A stepper draws a step's samples where a device can reach them, and keeps that device's backend
 * busy with them. There is one for main memory and one for GPUs. */
#ifndef CV_TRAIN_GNN_STEPPER_H
#define CV_TRAIN_GNN_STEPPER_H

#include "train/gnn/task.h"

/* `attach`, `step` and `infer` are collective. */
typedef struct cv_stepper {
    /* The run outlives it. Sets `*self` even if it fails, unless there is nothing to destroy. */
    covey_status (*create)(cv_gnn_run *run, void **self);
    /* The group is new, and the run's parameters and moments are those to go on from. */
    covey_status (*attach)(void *self);
    /* As cv_trainer's. The loss is that of the whole batch. */
    covey_status (*step)(void *self, cv_batch *batch, cv_batch *next, double *loss);
    /* The outputs that the task scores, with the present weights. */
    covey_status (*infer)(void *self, cv_outputs *outputs);
    /* Optional, for a stepper with its own copy of the parameters and moments: copies them
     * into the run. Commits then come every `commit_every` steps. */
    covey_status (*download)(void *self);
    int64_t commit_every;
    void (*destroy)(void *self);
} cv_stepper;

extern const cv_stepper cv_cpu_stepper;
extern const cv_stepper cv_gpu_stepper;

/* Both steppers use what follows, so that a step means the same on any device. */

/* A batch's samples. A stepper has two, so that one is drawn while the other is trained on. */
typedef struct cv_loaded_batch {
    int64_t step;                 /* -1 for none */
    CV_VECTOR(covey_seeds) seeds; /* by slice of this worker, as are the passes */
    cv_int64s targets;            /* of the seed edges */
    CV_VECTOR(cv_pass) passes;
    CV_VECTOR(cv_pass_nodes) nodes; /* by slice, and then by type */
    CV_VECTOR(cv_pass_edges) edges;

    /* Rows for the slices' seeds or nodes, end to end in the backend's memory. Those that the
     * stepper does not fetch stay NULL. */
    cv_bytes labels;
    cv_bytes factors[COVEY_MAX_TYPES];
    cv_bytes features[COVEY_MAX_TYPES];
} cv_loaded_batch;

/* The table's rows that a step needs: slice after slice, and in each type after type. */
typedef struct cv_step_embeddings {
    cv_int64s nodes;
    cv_floats rows;
    cv_floats gradients;
} cv_step_embeddings;

/* Collective: lists the seeds, and starts each pass with what follows from the batch alone. The
 * seeds point into the batch, whose samples this overwrites. */
covey_status cv_loaded_batch_begin(cv_loaded_batch *self, cv_gnn_run *run, cv_batch *batch);
/* Gives each pass, whose sample is drawn, its share of the rows and of the embeddings. */
void cv_loaded_batch_deal(cv_loaded_batch *self, const cv_gnn_run *run,
                          const cv_step_embeddings *embeddings);
/* Does not free `labels`, `factors` and `features`, which the stepper has allocated. */
void cv_loaded_batch_free(cv_loaded_batch *self);

/* What a worker adds to a graph's nodes for the passes. It starts zeroed. */
typedef struct cv_node_extras {
    cv_array *labels; /* of the target type; NULL if the task has none */
    cv_own_rows made_labels;
    cv_own_rows factors[COVEY_MAX_TYPES];
} cv_node_extras;

/* Local: `graph` is the run's or a copy, and shows no held-out edge. They hold until the group
 * recovers. */
covey_status cv_node_extras_find(cv_node_extras *self, const cv_gnn_run *run, covey_graph *graph);
void cv_node_extras_free(cv_node_extras *self);

covey_sampling_options cv_gnn_sampling(const cv_gnn_run *run);
/* For cv_sampler_draw_by_node. */
bool cv_gnn_draws_by_node(const cv_gnn_run *run);
/* A network that reads the run's parameters in main memory. */
cv_network cv_gnn_network(const cv_gnn_run *run);
cv_adam cv_gnn_adam(const cv_gnn_run *run, const cv_batch *batch);
/* What `infer` has to give. It lacks the way to the embeddings. */
cv_inference cv_gnn_inference(const cv_gnn_run *run);
/* Collective: `infer` with the run's parameters and table. */
covey_status cv_gnn_infer_on_cpu(const cv_gnn_run *run, cv_outputs *outputs);

#endif
