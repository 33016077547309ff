/* A graph network's file, whose tensors are named and laid out as in PyG's model of that kind. */
#ifndef CV_TRAIN_GNN_FILE_H
#define CV_TRAIN_GNN_FILE_H

#include "io/io.h"
#include "train/gnn/task.h"

typedef struct cv_gnn_weights {
    const cv_task *task;
    const cv_shape *shape;
    const float *parameters;
    /* Collective: fetches embeddings by node id, if the shape has them. */
    covey_status (*pull)(void *context, covey_ids ids, float *rows);
    void *context;
} cv_gnn_weights;

/* Collective: worker 0 writes, and embeddings pass through it a piece at a time. */
covey_status cv_gnn_save(const char *path, covey_graph *graph, const cv_gnn_weights *weights);

/* Starts zeroed, must not move, and needs freeing even after a failure. */
typedef struct cv_gnn_model {
    cv_shape shape;
    cv_gnn_weights weights;
    const char **class_names; /* if the task has classes */
    cv_tensor embeddings;
    cv_safetensors file;
    cv_arena arena;
} cv_gnn_model;

/* Takes over the open file. */
covey_status cv_gnn_load(cv_safetensors *file, cv_gnn_model *model);
void cv_gnn_model_free(cv_gnn_model *model);

/* Fails unless the graph has the model's number of features, and with embeddings its nodes. `name`
 * is for errors. */
covey_status cv_gnn_model_check(const cv_gnn_model *model, const covey_graph *graph,
                                const char *name);

#endif
