#include "train/sage/cuda/pass.h"

/* The lowest layer that passes a gradient down has every edge that a later one has. */
static covey_status list_edge_readers(const cv_gpu_passes *job)
{
    int lowest = job->shape->embedding ? 0 : 1;
    cv_gpu_reads reads[CV_GPU_MOST_JOBS];
    if (lowest == job->shape->depth)
        return COVEY_OK;
    for (size_t s = 0; s < job->count; s++) {
        const cv_gpu_edges *edges = job->passes[s].sample->edges;
        reads[s] = (cv_gpu_reads){.nodes = edges->neighbors.data,
                                  .readers = edges->centers.data,
                                  .node_count = rows_of(job, s, lowest - 1)};
        for (int hop = 0; hop < job->shape->depth - lowest; hop++)
            reads[s].count += (size_t)edges->hop_counts[hop];
    }
    return cv_gpu_list_readers(job, reads);
}

static void multiply(const cv_gpu_passes *job, size_t s, int l)
{
    const cv_gpu_layer *layer = &job->model->layout.layers[l];
    const cv_gpu_slice_space *slice = &job->slices[s];
    cv_gpu_matrix input = {
        .values = slice->inputs[l].data, .stride = layer->in, .transposed = true};
    cv_gpu_matrix above = {.values = slice->output_gradient.data, .stride = layer->out};
    cv_gpu_multiply(job->queue, (cv_gpu_product){.rows = layer->in,
                                                 .inner = padded_rows_of(job, s, l),
                                                 .columns = layer->out,
                                                 .is_bf16 = job->model->is_bf16,
                                                 .a = input,
                                                 .b = above,
                                                 .c = job->passes[s].gradient + layer->start,
                                                 .c_stride = layer->out});
    if (!layer->trained_half)
        return;
    cv_gpu_matrix weights = weights_of(job, l, 2 * layer->feature_half);
    weights.transposed = true;
    cv_gpu_multiply(job->queue, (cv_gpu_product){.rows = padded_rows_of(job, s, l),
                                                 .inner = layer->out,
                                                 .columns = 2 * layer->trained_half,
                                                 .is_bf16 = job->model->is_bf16,
                                                 .a = above,
                                                 .b = weights,
                                                 .c = slice->input_gradient.data,
                                                 .c_stride = 2 * layer->trained_half});
}

/* To the layer before `l`, or from the first layer to the embeddings. */
static void pass_down(const cv_gpu_passes *job, size_t s, int l)
{
    cv_gpu_operand to = {.values = job->passes[s].embedding_gradients,
                         .stride = job->shape->embedding};
    size_t rows = rows_of(job, s, l - 1);
    if (l > 0) {
        to = output_gradient_of(job, s, l - 1);
        rows = padded_rows_of(job, s, l - 1);
    }
    CV_GPU_LAUNCH_BESIDE(
        job->queue, gather_gradient, rows * cv_round_up(to.stride, CV_QUAD) / CV_QUAD,
        .input_gradient = job->slices[s].input_gradient.data,
        .half = job->model->layout.layers[l].trained_half, .reader_count = rows_of(job, s, l),
        .offsets = job->passes[s].sample->edges->offsets.data, .readers = job->slices[s].readers,
        .outputs = cv_gpu_trained_rows(job, s, l - 1), .to = to, .count = rows_of(job, s, l - 1));
}

covey_status cv_gpu_backward(const cv_gpu_passes *job)
{
    CV_TRY(list_edge_readers(job));
    for (int l = job->shape->depth - 1; l >= 0; l--) {
        for (size_t s = 0; s < job->count; s++)
            multiply(job, s, l);
        for (size_t s = 0; job->model->layout.layers[l].trained_half && s < job->count; s++)
            pass_down(job, s, l);
    }
    return COVEY_OK;
}
