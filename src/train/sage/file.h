/* A GraphSAGE model's file, whose tensors are named and laid out as in PyG's GraphSAGE. */
#ifndef CV_TRAIN_SAGE_FILE_H
#define CV_TRAIN_SAGE_FILE_H

#include "io/io.h"
#include "train/sage/model.h"

/* Collective: worker 0 writes, and embeddings pass through it a piece at a time. */
covey_status cv_sage_save(const char *path, covey_graph *graph, const cv_sage_weights *weights);

/* Starts zeroed, must not move, and needs freeing even after a failure. */
typedef struct cv_sage_model {
    cv_sage_shape shape;
    cv_sage_weights weights;
    const char **class_names; /* for nodes */
    cv_tensor embeddings;
    cv_safetensors file;
    cv_arena arena;
} cv_sage_model;

/* Takes over the open file. */
covey_status cv_sage_load(cv_safetensors *file, cv_sage_model *model);
void cv_sage_model_free(cv_sage_model *model);

/* Fails unless the graph has the model's number of features, and with embeddings its nodes. `name`
 * is for errors. */
covey_status cv_sage_model_check(const cv_sage_model *model, const covey_graph *graph,
                                 const char *name);

#define CV_SAGE_FORMAT "covey-sage"

#endif
