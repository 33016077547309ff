#include "nn/cuda/pass.h"

cv_gpu_source cv_gpu_trained_rows(const cv_gpu_state *self, size_t slice, int l)
{
    if (l < 0)
        return (cv_gpu_source){.values = self->passes[slice].nodes->embeddings,
                               .stride = self->shape->embedding,
                               .width = self->shape->embedding,
                               .factors = self->passes[slice].nodes->factors};
    return (cv_gpu_source){.values = self->slices[slice].outputs[l].data,
                           .stride = self->layout.layers[l].out,
                           .width = self->shape->layers[l].out,
                           .factors = self->passes[slice].nodes->factors,
                           .is_hidden = true,
                           .dropout = cv_dropout_of(self->network->dropout),
                           .dropout_key = cv_draw(self->passes[slice].dropout_key, (uint64_t)l)};
}

static cv_gpu_source feature_rows(const cv_gpu_state *self, size_t slice)
{
    return (cv_gpu_source){.values = self->passes[slice].nodes->features,
                           .stride = self->shape->features,
                           .width = self->shape->features,
                           .features = self->network->features,
                           .handles = self->passes[slice].nodes->handles,
                           .factors = self->passes[slice].nodes->factors};
}

static void aggregate(const cv_gpu_state *self, int l, bool of_features)
{
    for (size_t s = 0; s < self->count; s++) {

        cv_gpu_terms to =
            cv_gpu_terms_of(&self->layout, l, of_features, self->slices[s].inputs[l].data,
                            self->network->is_bf16, rows_of(self, s, l));
        CV_GPU_LAUNCH_BESIDE(
            self->queue, aggregate_sample, padded_rows_of(self, s, l) * to.width / CV_QUAD,
            .from = of_features ? feature_rows(self, s) : cv_gpu_trained_rows(self, s, l - 1),
            .to = to, .offsets = self->passes[s].edges->offsets,
            .neighbors = self->passes[s].edges->neighbors);
    }
}

static covey_status make_room(cv_gpu_state *self, size_t s)
{
    cv_gpu_slice *slice = &self->slices[s];
    size_t most_outputs = 0;
    size_t most_trained = 0;
    for (int l = 0; l < self->shape->depth; l++) {
        const cv_gpu_layer *layer = &self->layout.layers[l];
        size_t rows = padded_rows_of(self, s, l);
        CV_TRY(PASS_RESERVE(self, slice->inputs[l], rows * layer->in * operand_bytes(self)));
        CV_TRY(PASS_RESERVE(self, slice->outputs[l], rows * layer->out));
        most_outputs = CV_MAX(most_outputs, rows * layer->out);
        most_trained = CV_MAX(most_trained, rows * self->layout.matrices * layer->trained_width);
    }
    CV_TRY(PASS_RESERVE(self, slice->output_gradient, most_outputs * operand_bytes(self)));
    return PASS_RESERVE(self, slice->input_gradient, most_trained);
}

static covey_status begin(cv_gpu_state *self, const cv_nn_space *space)
{
    self->network = space->network;
    self->shape = space->network->shape;
    self->passes = space->passes;
    self->count = space->count;
    self->queue = space->queue;
    self->layout = cv_gpu_layout_of(self->shape);
    for (size_t s = 0; s < self->count; s++)
        CV_TRY(make_room(self, s));
    return COVEY_OK;
}

covey_status cv_gpu_forward(cv_nn_space *space, int l)
{
    cv_gpu_state *self = space->state;
    const cv_gpu_layer *layer = &self->layout.layers[l];
    if (l == 0)
        CV_TRY(begin(self, space));
    if (layer->feature_width)
        aggregate(self, l, true);
    if (layer->trained_width)
        aggregate(self, l, false);
    for (size_t s = 0; s < self->count; s++)
        cv_gpu_multiply(
            self->queue,
            (cv_gpu_product){.rows = padded_rows_of(self, s, l),
                             .inner = layer->in,
                             .columns = layer->out,
                             .is_bf16 = self->network->is_bf16,
                             .a = {.values = self->slices[s].inputs[l].data, .stride = layer->in},
                             .b = weights_of(self, l, 0),
                             .c = self->slices[s].outputs[l].data,
                             .c_stride = layer->out});
    return COVEY_OK;
}
