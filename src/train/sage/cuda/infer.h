/* GraphSAGE over all neighbours on a GPU, layer by layer, in floats. */
#ifndef CV_TRAIN_SAGE_CUDA_INFER_H
#define CV_TRAIN_SAGE_CUDA_INFER_H

#include "train/sage/cuda/gradient.h"
#include "train/sage/infer.h"

#include <covey/table.h>

typedef struct cv_gpu_inference {
    covey_graph *graph; /* the group's, whose own nodes get their outputs */
    cv_gpu_graph *whole;
    cv_gpu_queue *queue;
    const cv_gpu_model *model;
    const float *parameters; /* on the GPU, as floats */
    covey_table *table;      /* with embeddings; on that queue */
} cv_gpu_inference;

/* Collective: as cv_sage_infer. Each worker computes every node, in order of id, so the bits depend
 * on neither the workers nor the parts. */
covey_status cv_gpu_infer(const cv_gpu_inference *inference, cv_sage_outputs *outputs);

#endif
