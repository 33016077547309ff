/* GraphSAGE over all neighbours, layer by layer. */
#ifndef CV_TRAIN_SAGE_INFER_H
#define CV_TRAIN_SAGE_INFER_H

#include "train/sage/model.h"

/* The outputs of this worker's own nodes, part after part. */
typedef struct cv_sage_outputs {
    const covey_part_nodes *parts;
    size_t part_count;
    float *values; /* free it */
    size_t stride;
} cv_sage_outputs;

/* Collective. A node's outputs have the same bits whichever worker computes them. With
 * `held_out_only`, only the validation and test nodes get theirs. */
covey_status cv_sage_infer(covey_group *group, covey_graph *graph, const cv_sage_weights *weights,
                           bool held_out_only, cv_sage_outputs *outputs);

/* The class with the highest logit, and of equals the first. */
size_t cv_best_class(const float *logits, size_t classes);

#endif
