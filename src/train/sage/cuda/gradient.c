#include "train/sage/cuda/pass.h"

#include <assert.h>

static covey_status make_room(const cv_gpu_passes *job, size_t s)
{
    cv_gpu_slice_space *slice = &job->slices[s];
    size_t most_outputs = 0;
    size_t most_trained = 0;
    for (int l = 0; l < job->shape->depth; l++) {
        const cv_gpu_layer *layer = &job->model->layout.layers[l];
        size_t rows = padded_rows_of(job, s, l);
        CV_TRY(PASS_RESERVE(job, slice->inputs[l], rows * layer->in * operand_bytes(job)));
        CV_TRY(PASS_RESERVE(job, slice->outputs[l], rows * layer->out));
        most_outputs = CV_MAX(most_outputs, rows * layer->out);
        most_trained = CV_MAX(most_trained, rows * 2 * layer->trained_half);
    }
    CV_TRY(PASS_RESERVE(job, slice->output_gradient, most_outputs * operand_bytes(job)));
    return PASS_RESERVE(job, slice->input_gradient, most_trained);
}

covey_status cv_gpu_gradients(const cv_gpu_model *model, const cv_gpu_pass *passes, size_t count,
                              cv_gpu_space *space)
{
    assert(count <= CV_GPU_MOST_JOBS);
    cv_gpu_passes job = {.model = model,
                         .shape = model->layout.shape,
                         .passes = passes,
                         .count = count,
                         .queue = space->queue,
                         .space = space,
                         .slices = space->slices};
    for (size_t s = 0; s < count; s++)
        CV_TRY(make_room(&job, s));
    cv_gpu_forward(&job);
    CV_TRY(cv_gpu_loss(&job));
    CV_TRY(cv_gpu_backward(&job));
    return cv_gpu_flush(job.queue);
}
