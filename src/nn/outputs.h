/* A network's outputs over all edges of a graph, without dropout and in floats. */
#ifndef CV_NN_OUTPUTS_H
#define CV_NN_OUTPUTS_H

#include "graph/graph.h"
#include "nn/shape.h"

/* Every product of inference has exactly this many rows, so that oneDNN takes the same path for a
 * node wherever it lies in its part. It is a multiple of all of oneDNN's register blocks. */
#define CV_INFER_ROWS 96

typedef struct cv_inference {
    covey_graph *graph;
    bool may_leave_unfinished; /* see cv_outputs */
    bool held_out_only;        /* only the validation and test nodes need outputs */
    bool skips_last_layer;
    /* Collective: fetches rows of the table of embeddings, if the shape has them. */
    covey_status (*pull)(void *context, covey_ids ids, float *rows);
    void *context;
} cv_inference;

/* By a pair's end: a row for each of this worker's own nodes, part after part, in main memory.
 * Where both ends have one type, the two are the same. It starts zeroed. */
typedef struct cv_outputs {
    size_t width;
    float *values[2];
    size_t strides[2];
    /* A last layer that is much wider than its inputs, as for many classes, is left unfinished. The
     * rows then hold its terms, which cv_outputs_finish multiplies for a few nodes at a time. */
    const cv_layer_block *unfinished;
    size_t heads;
    const float *parameters;
} cv_outputs;

/* Whether inference on the CPU would leave the outputs unfinished, if it may. */
bool cv_outputs_are_wide(const cv_shape *shape);

/* Gives the outputs of up to CV_INFER_ROWS such rows, end to end at the start of `scratch`. */
covey_status cv_outputs_finish(const cv_outputs *outputs, const float *const *rows, size_t count,
                               cv_floats *scratch);

void cv_outputs_free(cv_outputs *outputs);

/* For inference: `to` += or = CV_INFER_ROWS rows of `in` values, times a matrix. */
covey_status cv_infer_multiply(const float *parameters, cv_weights weights, const float *input,
                               size_t in, size_t out, bool add, float *to);

#endif
