#include "train/sage/cuda/pass.h"

#include "base/base.h"

cv_gpu_source cv_gpu_trained_rows(const cv_gpu_passes *job, size_t slice, int l)
{
    if (l < 0)
        return (cv_gpu_source){.values = job->passes[slice].embeddings,
                               .stride = job->shape->embedding,
                               .width = job->shape->embedding};
    return (cv_gpu_source){.values = job->slices[slice].outputs[l].data,
                           .stride = job->model->layout.layers[l].out,
                           .width = job->shape->layers[l].out,
                           .is_hidden = true,
                           .dropout = cv_dropout_of(job->model->dropout),
                           .dropout_key = cv_draw(job->passes[slice].dropout_key, (uint64_t)l)};
}

static cv_gpu_source feature_rows(const cv_gpu_passes *job, size_t slice)
{
    return (cv_gpu_source){.values = job->passes[slice].features,
                           .stride = job->shape->features,
                           .width = job->shape->features,
                           .features = job->model->features,
                           .handles = job->passes[slice].sample->nodes->handles.data};
}

static void aggregate(const cv_gpu_passes *job, int l, bool of_features)
{
    for (size_t s = 0; s < job->count; s++) {
        const cv_gpu_edges *edges = job->passes[s].sample->edges;
        cv_gpu_halves to =
            cv_gpu_halves_of(&job->model->layout, l, of_features, job->slices[s].inputs[l].data,
                             job->model->is_bf16, rows_of(job, s, l));
        CV_GPU_LAUNCH_BESIDE(
            job->queue, aggregate_sample, padded_rows_of(job, s, l) * to.half / CV_QUAD,
            .from = of_features ? feature_rows(job, s) : cv_gpu_trained_rows(job, s, l - 1),
            .to = to, .offsets = edges->offsets.data, .neighbors = edges->neighbors.data);
    }
}

void cv_gpu_forward(const cv_gpu_passes *job)
{
    for (int l = 0; l < job->shape->depth; l++) {
        const cv_gpu_layer *layer = &job->model->layout.layers[l];
        if (layer->feature_half)
            aggregate(job, l, true);
        if (layer->trained_half)
            aggregate(job, l, false);
        for (size_t s = 0; s < job->count; s++)
            cv_gpu_multiply(job->queue,
                            (cv_gpu_product){
                                .rows = padded_rows_of(job, s, l),
                                .inner = layer->in,
                                .columns = layer->out,
                                .is_bf16 = job->model->is_bf16,
                                .a = {.values = job->slices[s].inputs[l].data, .stride = layer->in},
                                .b = weights_of(job, l, 0),
                                .c = job->slices[s].outputs[l].data,
                                .c_stride = layer->out});
    }
}
