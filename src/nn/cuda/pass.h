/* What the parts of a GPU's passes share.
 *
 * The slices share each kernel's launch, but each has products of its own, whose shapes depend on
 * its sample alone. So a slice's gradient has the same bits in any company. */
#ifndef CV_NN_CUDA_PASS_H
#define CV_NN_CUDA_PASS_H

#include "nn/backend.h"
#include "nn/cuda/layout.h"

/* Rows are padded with zeros to a multiple of this, so that cuBLAS plans for few shapes. */
#define ROW_STEP 128

typedef struct cv_gpu_slice {
    cv_bytes inputs[COVEY_MAX_HOPS];
    cv_floats outputs[COVEY_MAX_HOPS];
    cv_bytes output_gradient; /* of the present layer, as an operand */
    cv_floats input_gradient;
    CV_VECTOR(double) losses;
    size_t loss_count;
    cv_floats slopes;
    cv_gpu_readers readers;
} cv_gpu_slice;

/* The queue owns all of its vectors. */
typedef struct cv_gpu_state {
    /* The space's, as of the present passes. */
    const cv_network *network;
    const cv_shape *shape;
    const cv_pass *passes;
    size_t count;
    cv_gpu_queue *queue;

    cv_gpu_layout layout;
    cv_gpu_slice slices[CV_GPU_MOST_JOBS];
    cv_uint32s keys[2]; /* of the readers' lists, before and after the sort */
    cv_uint32s readers[2];
    cv_uint32s starts;
} cv_gpu_state;

#define PASS_RESERVE(self, vector, wanted)                                                         \
    CV_GPU_RESERVE((self)->queue, CV_GPU_DEVICE, vector, wanted)

static inline size_t rows_of(const cv_gpu_state *self, size_t slice, int l)
{
    return cv_pass_rows(&self->passes[slice], self->shape, 0, l);
}

static inline size_t padded_rows_of(const cv_gpu_state *self, size_t slice, int l)
{
    return cv_round_up(rows_of(self, slice, l), ROW_STEP);
}

static inline size_t operand_bytes(const cv_gpu_state *self)
{
    return self->network->is_bf16 ? sizeof(cv_bf16) : sizeof(float);
}

static inline cv_gpu_matrix weights_of(const cv_gpu_state *self, int l, size_t first_row)
{
    const cv_gpu_layer *layer = &self->layout.layers[l];
    size_t at = layer->start + first_row * layer->out;
    const void *floats = self->network->parameters + at;
    return (cv_gpu_matrix){.values = self->network->is_bf16 ? self->network->rounded + at : floats,
                           .stride = layer->out};
}

static inline cv_gpu_operand output_gradient_of(const cv_gpu_state *self, size_t slice, int l)
{
    return (cv_gpu_operand){.values = self->slices[slice].output_gradient.data,
                            .stride = self->layout.layers[l].out,
                            .is_bf16 = self->network->is_bf16};
}

/* The outputs of hidden layer `l`, or with -1 the embeddings. */
cv_gpu_source cv_gpu_trained_rows(const cv_gpu_state *self, size_t slice, int l);

/* One slice's reads: reader i reads node nodes[i], which is below `node_count`. */
typedef struct cv_gpu_reads {
    const int32_t *nodes;
    const int32_t *readers; /* NULL numbers them in turn */
    size_t count;
    size_t node_count;
} cv_gpu_reads;

/* Sets each slice's `readers`, in place of any earlier lists. */
covey_status cv_gpu_list_readers(cv_gpu_state *self, const cv_gpu_reads *reads);

/* These are the operations of cv_nn_backend. */
covey_status cv_gpu_forward(cv_nn_space *space, int l);
covey_status cv_gpu_backward(cv_nn_space *space, int l);
covey_status cv_gpu_infer(cv_nn_space *space, const cv_network *network,
                          const cv_inference *inference, cv_outputs *outputs);

#endif
