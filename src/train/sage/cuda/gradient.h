/* GraphSAGE's forward and backward pass on a GPU, over a few slices' samples at once.
 *
 * The slices share each kernel's launch, but each has products of its own, whose shapes depend on
 * its sample alone. So a slice's gradient has the same bits in any company. */
#ifndef CV_TRAIN_SAGE_CUDA_GRADIENT_H
#define CV_TRAIN_SAGE_CUDA_GRADIENT_H

#include "graph/graph.h"
#include "train/sage/cuda/layout.h"

/* What all slices have in common. */
typedef struct cv_gpu_model {
    cv_gpu_layout layout;
    bool is_bf16;
    const void *weights;    /* the parameters, as floats or bf16 */
    cv_gpu_column features; /* for the passes that bring none */
    double dropout;
} cv_gpu_model;

/* As in cv_sage_pass. The arrays are on the GPU. */
typedef struct cv_gpu_pass {
    const cv_gpu_sample *sample; /* with at least one seed */
    uint64_t dropout_key;
    double loss_scale;
    size_t edge_count;
    const float *features; /* optional: a row for each node */
    const int32_t *labels; /* of the seeds */
    const float *embeddings;
    float *embedding_gradients;
    float *gradient; /* in the layout, and then the loss; the gaps between layers are left alone */
} cv_gpu_pass;

typedef struct cv_gpu_slice_space {
    cv_bytes inputs[COVEY_MAX_HOPS];
    cv_floats outputs[COVEY_MAX_HOPS];
    cv_bytes output_gradient; /* of the present layer, as an operand */
    cv_floats input_gradient;
    CV_VECTOR(double) losses;
    cv_floats slopes;
    cv_gpu_readers readers;
} cv_gpu_slice_space;

/* It starts zeroed but for the queue, which owns all of its memory. */
typedef struct cv_gpu_space {
    cv_gpu_queue *queue;
    cv_gpu_slice_space slices[CV_GPU_MOST_JOBS];
    cv_uint32s keys[2]; /* of the readers' lists, before and after the sort */
    cv_uint32s readers[2];
    cv_uint32s starts;
} cv_gpu_space;

/* Adds the work for up to CV_GPU_MOST_JOBS passes to the space's queue. */
covey_status cv_gpu_gradients(const cv_gpu_model *model, const cv_gpu_pass *passes, size_t count,
                              cv_gpu_space *space);

#endif
