#include "nn/cuda/loss.h"

#include "nn/cuda/pass.h"

#include <assert.h>

#define FOLDING_THREADS 32

static covey_status make_room(cv_gpu_state *self, size_t s, size_t count)
{
    CV_TRY(PASS_RESERVE(self, self->slices[s].losses, count));
    self->slices[s].loss_count = count;
    return COVEY_OK;
}

static covey_status add_up_losses(const cv_gpu_state *self)
{
    const cv_gpu_slice *slices = self->slices;
    for (size_t s = 0; s < self->count; s++)
        CV_GPU_LAUNCH_BESIDE(self->queue, fold_losses,
                             CV_MIN(slices[s].loss_count, FOLDING_THREADS),
                             .losses = slices[s].losses.data, .count = slices[s].loss_count,
                             .threads = FOLDING_THREADS);
    /* The second round must not join the first. */
    CV_TRY(cv_gpu_flush(self->queue));
    for (size_t s = 0; s < self->count; s++)
        CV_GPU_LAUNCH_BESIDE(self->queue, fold_losses, 1, .losses = slices[s].losses.data,
                             .count = CV_MIN(slices[s].loss_count, FOLDING_THREADS), .threads = 1,
                             .total = self->passes[s].gradient + self->layout.parameters);
    return COVEY_OK;
}

covey_status cv_gpu_cross_entropy(cv_nn_space *space)
{
    cv_gpu_state *self = space->state;
    int l = self->shape->depth - 1;
    for (size_t s = 0; s < self->count; s++)
        CV_TRY(make_room(self, s, padded_rows_of(self, s, l)));
    for (size_t s = 0; s < self->count; s++)
        CV_GPU_LAUNCH_BESIDE(
            self->queue, cross_entropy, self->slices[s].loss_count,
            .logits = self->slices[s].outputs[l].data, .classes = self->shape->outputs,
            .count = rows_of(self, s, l), .labels = self->passes[s].labels,
            .scale = (float)self->passes[s].loss_scale, .to = output_gradient_of(self, s, l),
            .losses = self->slices[s].losses.data);
    return add_up_losses(self);
}

static cv_gpu_pairs pairs_of(const cv_gpu_state *self, size_t s, int l)
{
    return (cv_gpu_pairs){.outputs = self->slices[s].outputs[l].data,
                          .stride = self->layout.layers[l].out,
                          .ends = self->passes[s].sources,
                          .count = self->passes[s].pairs,
                          .slopes = self->slices[s].slopes.data};
}

covey_status cv_gpu_pair_loss(cv_nn_space *space)
{
    cv_gpu_state *self = space->state;
    int l = self->shape->depth - 1;
    cv_gpu_reads reads[CV_GPU_MOST_JOBS];
    for (size_t s = 0; s < self->count; s++) {
        const cv_pass *pass = &self->passes[s];
        assert(pass->targets == pass->sources + pass->pairs);
        reads[s] = (cv_gpu_reads){
            .nodes = pass->sources, .count = 2 * pass->pairs, .node_count = rows_of(self, s, l)};
        CV_TRY(make_room(self, s, pass->pairs));
        CV_TRY(PASS_RESERVE(self, self->slices[s].slopes, pass->pairs));
    }
    CV_TRY(cv_gpu_list_readers(self, reads));
    for (size_t s = 0; s < self->count; s++)
        CV_GPU_LAUNCH_BESIDE(self->queue, score_pairs, self->passes[s].pairs,
                             .pairs = pairs_of(self, s, l), .edge_count = self->passes[s].samples,
                             .scale = self->passes[s].loss_scale,
                             .losses = self->slices[s].losses.data);
    for (size_t s = 0; s < self->count; s++) {
        cv_gpu_operand to = output_gradient_of(self, s, l);
        CV_GPU_LAUNCH_BESIDE(self->queue, gather_pairs,
                             padded_rows_of(self, s, l) * to.stride / CV_QUAD,
                             .pairs = pairs_of(self, s, l), .readers = self->slices[s].readers,
                             .to = to, .count = rows_of(self, s, l));
    }
    return add_up_losses(self);
}

/* The slice's input gradient has no use yet, and holds the floats until they are rounded. */
covey_status cv_gpu_loss_on_host(cv_nn_space *space, const cv_nn_loss *loss)
{
    cv_gpu_state *self = space->state;
    int l = self->shape->depth - 1;
    for (size_t s = 0; s < self->count; s++) {
        cv_gpu_slice *slice = &self->slices[s];
        cv_gpu_operand to = output_gradient_of(self, s, l);
        size_t values = padded_rows_of(self, s, l) * to.stride;
        CV_TRY(PASS_RESERVE(self, slice->input_gradient, values));
        float *gradients = to.is_bf16 ? slice->input_gradient.data : to.values;
        cv_loss_rows rows = {.width = self->shape->outputs,
                             .stride = to.stride,
                             .counts = {rows_of(self, s, l), rows_of(self, s, l)},
                             .outputs = {slice->outputs[l].data, slice->outputs[l].data},
                             .gradients = {gradients, gradients},
                             .scratch = &space->scratch};
        cv_gpu_fill(self->queue, gradients, 0, values * sizeof *gradients);
        CV_TRY(cv_nn_loss_by_copy(space, loss, &self->passes[s], &rows,
                                  self->passes[s].gradient + self->layout.parameters));
        CV_GPU_LAUNCH(self->queue, narrow, to.is_bf16 ? values : 0, .from = gradients,
                      .to = to.values);
    }
    return COVEY_OK;
}
