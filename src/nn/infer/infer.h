/* Inference on the CPU, for every network. */
#ifndef CV_NN_INFER_INFER_H
#define CV_NN_INFER_INFER_H

#include "nn/outputs.h"

/* Collective. A node's outputs have the same bits whichever worker owns it. They need `shape` and
 * `parameters` for as long as they last. */
covey_status cv_infer(const cv_shape *shape, const float *parameters, const cv_inference *inference,
                      cv_outputs *outputs);

/* Collective: as cv_graph_keep_sparse. Only a fused network without embeddings takes them so. */
covey_status cv_nn_keep_sparse(covey_graph *graph, const cv_shape *shape, bool *is_sparse);

#endif
