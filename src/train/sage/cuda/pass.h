/* What the parts of the GPU's pass share. As on the CPU, each layer works on a prefix of the nodes.
 */
#ifndef CV_TRAIN_SAGE_CUDA_PASS_H
#define CV_TRAIN_SAGE_CUDA_PASS_H

#include "train/sage/cuda/gradient.h"

/* Rows are padded with zeros to a multiple of this, so that cuBLAS plans for few shapes. */
#define ROW_STEP 128

typedef struct cv_gpu_passes {
    const cv_gpu_model *model;
    const cv_sage_shape *shape;
    const cv_gpu_pass *passes;
    size_t count;
    cv_gpu_queue *queue;
    cv_gpu_space *space;
    cv_gpu_slice_space *slices;
} cv_gpu_passes;

#define PASS_RESERVE(job, vector, wanted)                                                          \
    CV_GPU_RESERVE((job)->queue, CV_GPU_DEVICE, vector, wanted)

/* How many nodes layer `l` gives an output. The features and embeddings count as layer -1. */
static inline size_t rows_of(const cv_gpu_passes *job, size_t slice, int l)
{
    size_t rows = 0;
    for (int hop = 0; hop < job->shape->depth - l; hop++)
        rows += (size_t)job->passes[slice].sample->nodes->hop_counts[hop];
    return rows;
}

static inline size_t padded_rows_of(const cv_gpu_passes *job, size_t slice, int l)
{
    return cv_round_up(rows_of(job, slice, l), ROW_STEP);
}

static inline size_t operand_bytes(const cv_gpu_passes *job)
{
    return job->model->is_bf16 ? sizeof(uint16_t) : sizeof(float);
}

static inline cv_gpu_matrix weights_of(const cv_gpu_passes *job, int l, size_t first_row)
{
    const cv_gpu_layer *layer = &job->model->layout.layers[l];
    return (cv_gpu_matrix){.values = (const char *)job->model->weights +
                                     (layer->start + first_row * layer->out) * operand_bytes(job),
                           .stride = layer->out};
}

static inline cv_gpu_operand output_gradient_of(const cv_gpu_passes *job, size_t slice, int l)
{
    return (cv_gpu_operand){.values = job->slices[slice].output_gradient.data,
                            .stride = job->model->layout.layers[l].out,
                            .is_bf16 = job->model->is_bf16};
}

/* The outputs of hidden layer `l`, or with -1 the embeddings. */
cv_gpu_source cv_gpu_trained_rows(const cv_gpu_passes *job, size_t slice, int l);

/* One slice's reads: reader i reads node nodes[i], which is below `node_count`. */
typedef struct cv_gpu_reads {
    const int32_t *nodes;
    const int32_t *readers; /* NULL numbers them in turn */
    size_t count;
    size_t node_count;
} cv_gpu_reads;

/* Sets each slice's `readers`, in place of any earlier lists. */
covey_status cv_gpu_list_readers(const cv_gpu_passes *job, const cv_gpu_reads *reads);

void cv_gpu_forward(const cv_gpu_passes *job);
/* Sets the loss, and the last layer's output gradient. */
covey_status cv_gpu_loss(const cv_gpu_passes *job);
covey_status cv_gpu_backward(const cv_gpu_passes *job);

#endif
