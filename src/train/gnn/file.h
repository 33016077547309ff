/* A graph network's file, whose tensors are named and laid out as in PyG's model of that kind. */
#ifndef CV_TRAIN_GNN_FILE_H
#define CV_TRAIN_GNN_FILE_H

#include "train/gnn/description.h"

#define CV_GNN_FORMAT_PREFIX "covey-"
/* A model has the lowest version that can use it. The first has no scaling, and only the networks
 * and tasks that its tensors alone describe. */
#define CV_GNN_PLAIN_VERSION "1"
#define CV_GNN_VERSION "2"
#define CV_EMBEDDINGS_TENSOR "embedding.weight"

typedef struct cv_gnn_weights {
    const cv_task *task;
    int type; /* of the nodes or edges to predict */
    const cv_shape *shape;
    const float *parameters;
    /* Collective: fetches rows of the table of embeddings, if the shape has them. */
    covey_status (*pull)(void *context, covey_ids ids, float *rows);
    void *context;
} cv_gnn_weights;

/* Collective: worker 0 writes, and embeddings pass through it a piece at a time. */
covey_status cv_gnn_save(const char *path, covey_graph *graph, const cv_gnn_weights *weights);

/* Starts zeroed, must not move, and needs freeing even after a failure. */
typedef struct cv_gnn_model {
    cv_shape shape;
    cv_gnn_weights weights;
    json_t *description;
    const char **class_names; /* if the task has classes, or several labels a node */
    cv_scaling scaling;       /* of quantities */
    cv_tensor embeddings;
    cv_safetensors file;
    cv_arena arena;
} cv_gnn_model;

/* Takes over the open file. */
covey_status cv_gnn_load(cv_safetensors *file, cv_gnn_model *model);
void cv_gnn_model_free(cv_gnn_model *model);

static inline cv_tensor cv_tensor_of(const cv_piece *piece)
{
    cv_tensor tensor = {
        .rows = piece->rows, .columns = piece->columns, .is_stacked = piece->is_stacked};
    memcpy(tensor.name, piece->name, sizeof tensor.name);
    return tensor;
}

#endif
