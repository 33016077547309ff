/* Scores a model in training on the held-out nodes or edges. */
#ifndef CV_TRAIN_SAGE_EVALUATE_H
#define CV_TRAIN_SAGE_EVALUATE_H

#include "graph/graph.h"
#include "train/sage/infer.h"

typedef struct cv_sage_evaluation {
    covey_graph *graph;
    const cv_holdout *holdout; /* for links */
    const cv_sage_shape *shape;
    /* Collective: as cv_sage_infer, with the model's present weights. */
    covey_status (*infer)(void *context, bool held_out_only, cv_sage_outputs *outputs);
    void *context;
} cv_sage_evaluation;

/* The validation or test nodes or edges, over all workers. */
int64_t cv_sage_held_out(const cv_sage_evaluation *evaluation, covey_split split);

/* Collective: the accuracy or the AUC on the validation split and on the test split, each NAN if
 * the split is empty. */
covey_status cv_sage_evaluate(const cv_sage_evaluation *evaluation, double scores[2]);

#endif
