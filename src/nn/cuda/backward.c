#include "nn/cuda/pass.h"

/* The lowest layer that passes a gradient down has every edge that a later one has. */
static covey_status list_edge_readers(cv_gpu_state *self)
{
    int lowest = self->shape->embedding ? 0 : 1;
    cv_gpu_reads reads[CV_GPU_MOST_JOBS];
    if (lowest == self->shape->depth)
        return COVEY_OK;
    for (size_t s = 0; s < self->count; s++) {
        const cv_pass *pass = &self->passes[s];
        reads[s] = (cv_gpu_reads){.nodes = pass->edges->neighbors,
                                  .readers = pass->edges->centers,
                                  .node_count = rows_of(self, s, lowest - 1)};
        for (int hop = 0; hop < self->shape->depth - lowest; hop++)
            reads[s].count += (size_t)pass->edges->counts[hop];
    }
    return cv_gpu_list_readers(self, reads);
}

static void multiply(const cv_gpu_state *self, size_t s, int l)
{
    const cv_gpu_layer *layer = &self->layout.layers[l];
    const cv_gpu_slice *slice = &self->slices[s];
    cv_gpu_matrix input = {
        .values = slice->inputs[l].data, .stride = layer->in, .transposed = true};
    cv_gpu_matrix above = {.values = slice->output_gradient.data, .stride = layer->out};
    cv_gpu_multiply(self->queue, (cv_gpu_product){.rows = layer->in,
                                                  .inner = padded_rows_of(self, s, l),
                                                  .columns = layer->out,
                                                  .is_bf16 = self->network->is_bf16,
                                                  .a = input,
                                                  .b = above,
                                                  .c = self->passes[s].gradient + layer->start,
                                                  .c_stride = layer->out});
    if (!layer->trained_width)
        return;
    cv_gpu_matrix weights = weights_of(self, l, self->layout.matrices * layer->feature_width);
    weights.transposed = true;
    cv_gpu_multiply(self->queue,
                    (cv_gpu_product){.rows = padded_rows_of(self, s, l),
                                     .inner = layer->out,
                                     .columns = self->layout.matrices * layer->trained_width,
                                     .is_bf16 = self->network->is_bf16,
                                     .a = above,
                                     .b = weights,
                                     .c = slice->input_gradient.data,
                                     .c_stride = self->layout.matrices * layer->trained_width});
}

/* To the layer before `l`, or from the first layer to the embeddings. */
static void pass_down(const cv_gpu_state *self, size_t s, int l)
{
    cv_gpu_operand to = {.values = self->passes[s].nodes->embedding_gradients,
                         .stride = self->shape->embedding};
    size_t rows = rows_of(self, s, l - 1);
    if (l > 0) {
        to = output_gradient_of(self, s, l - 1);
        rows = padded_rows_of(self, s, l - 1);
    }
    CV_GPU_LAUNCH_BESIDE(
        self->queue, gather_gradient, rows * cv_round_up(to.stride, CV_QUAD) / CV_QUAD,
        .input_gradient = self->slices[s].input_gradient.data, .matrices = self->layout.matrices,
        .width = self->layout.layers[l].trained_width, .reader_count = rows_of(self, s, l),
        .offsets = self->passes[s].edges->offsets, .readers = self->slices[s].readers,
        .outputs = cv_gpu_trained_rows(self, s, l - 1), .to = to, .count = rows_of(self, s, l - 1));
}

covey_status cv_gpu_backward(cv_nn_space *space, int l)
{
    cv_gpu_state *self = space->state;
    if (l + 1 == self->shape->depth)
        CV_TRY(list_edge_readers(self));
    for (size_t s = 0; s < self->count; s++)
        multiply(self, s, l);
    for (size_t s = 0; self->layout.layers[l].trained_width && s < self->count; s++)
        pass_down(self, s, l);
    return l == 0 ? cv_gpu_flush(self->queue) : COVEY_OK;
}
