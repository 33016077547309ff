#include "train/sage/cuda/optimizer.h"

#define VECTORS 3 /* the parameters and the two moments */
/* Every slice's gradient lies alike in memory, since cuBLAS may choose its method by alignment. */
#define STRIDE_STEP 128

covey_status cv_gpu_optimizer_create(cv_gpu_optimizer *self)
{
    size_t count = self->layout->parameters;
    self->gradient_stride = cv_round_up(count + 1, STRIDE_STEP);
    if (self->run->options->precision == CV_BF16)
        CV_TRY(CV_GPU_NEW(self->queue, CV_GPU_DEVICE, self->narrow, count));
    CV_TRY(CV_GPU_NEW(self->queue, CV_GPU_DEVICE, self->parameters, VECTORS * count));
    CV_TRY(CV_GPU_NEW(self->queue, CV_GPU_PINNED, self->outcome, 1));
    return CV_GPU_RESERVE(self->queue, CV_GPU_PINNED, self->staging, VECTORS * count);
}

static float *vector_of(const cv_sage_run *run, size_t which)
{
    return which == 0 ? run->parameters : run->moments[which - 1];
}

static void narrow(cv_gpu_optimizer *self)
{
    if (self->narrow)
        CV_GPU_LAUNCH(self->queue, narrow, self->layout->parameters, .from = self->parameters,
                      .to = self->narrow);
}

covey_status cv_gpu_optimizer_upload(cv_gpu_optimizer *self)
{
    size_t count = self->layout->parameters;
    int first;
    int slices;
    covey_group_slices(self->run->group, (int)self->run->loop->slices, &first, &slices);
    size_t values = (size_t)CV_MAX(slices, 1) * self->gradient_stride;
    CV_TRY(cv_gpu_wait(self->queue));
    CV_TRY(CV_RESERVE(self->nodes, (size_t)slices));
    CV_TRY(CV_GPU_RESERVE(self->queue, CV_GPU_DEVICE, self->gradients, values));
    cv_gpu_fill(self->queue, self->gradients.data, 0, values * sizeof(float));
    for (size_t which = 0; which < VECTORS; which++)
        cv_gpu_layout_pad(self->layout, vector_of(self->run, which),
                          self->staging.data + which * count);
    cv_gpu_copy(self->queue, self->parameters, self->staging.data, VECTORS * count * sizeof(float));
    narrow(self);
    return cv_gpu_wait(self->queue);
}

covey_status cv_gpu_optimizer_download(cv_gpu_optimizer *self)
{
    size_t count = self->layout->parameters;
    cv_gpu_copy(self->queue, self->staging.data, self->parameters, VECTORS * count * sizeof(float));
    CV_TRY(cv_gpu_wait(self->queue));
    for (size_t which = 0; which < VECTORS; which++)
        cv_gpu_layout_unpad(self->layout, self->staging.data + which * count,
                            vector_of(self->run, which));
    return COVEY_OK;
}

/* The slices in the largest whole node of the sum's tree that starts at this worker's slice `own`.
 */
static size_t node_size(const cv_gpu_optimizer *self, const cv_batch *batch, size_t own)
{
    size_t first = (size_t)batch->first_slice + own;
    size_t all = (size_t)self->run->loop->slices - first;
    size_t left = (size_t)batch->slice_count - own;
    size_t width = 1;
    while (width < left && first % (2 * width) == 0 && CV_MIN(2 * width, all) <= left)
        width *= 2;
    return CV_MIN(width, left);
}

/* The GPU adds up this worker's nodes of the tree, and the group the rest, in main memory. */
static covey_status add_across_workers(cv_gpu_optimizer *self, const cv_batch *batch)
{
    size_t stride = self->gradient_stride;
    size_t count = self->layout->parameters + 1;
    size_t slices = (size_t)batch->slice_count;
    size_t nodes = 0;
    for (size_t own = 0; own < slices; own += node_size(self, batch, own))
        nodes++;
    CV_TRY(CV_GPU_RESERVE(self->queue, CV_GPU_PINNED, self->staging, nodes * stride));
    memset(self->nodes.data, 0, slices * sizeof *self->nodes.data);
    float *next = self->staging.data;
    for (size_t own = 0; own < slices; own += node_size(self, batch, own), next += stride) {
        self->nodes.data[own] = next;
        cv_gpu_copy(self->queue, next, self->gradients.data + own * stride, count * sizeof *next);
    }
    CV_TRY(cv_gpu_wait(self->queue));
    CV_TRY(cv_group_sum_nodes(self->run->group, (int)self->run->loop->slices, COVEY_FLOAT32, count,
                              self->nodes.data, self->staging.data));
    cv_gpu_copy(self->queue, self->gradients.data, self->staging.data, count * sizeof *next);
    return COVEY_OK;
}

covey_status cv_gpu_optimizer_step(cv_gpu_optimizer *self, const cv_batch *batch, double *loss)
{
    size_t count = self->layout->parameters;
    for (size_t own = 0, size; own < (size_t)batch->slice_count; own += size) {
        size = node_size(self, batch, own);
        CV_GPU_LAUNCH_BESIDE(self->queue, sum_slices, size > 1 ? count + 1 : 0,
                             .vectors = self->gradients.data + own * self->gradient_stride,
                             .stride = self->gradient_stride, .count = size);
    }
    if (covey_group_workers(self->run->group) > 1)
        CV_TRY(add_across_workers(self, batch));
    self->outcome->is_not_finite = false;
    CV_GPU_LAUNCH(self->queue, adam_step, count + 1, .adam = cv_sage_adam(self->run, batch),
                  .count = count, .gradient = self->gradients.data,
                  .first = self->parameters + count, .second = self->parameters + 2 * count,
                  .parameters = self->parameters, .outcome = self->outcome);
    narrow(self);
    CV_TRY(cv_gpu_wait(self->queue));
    *loss = self->outcome->loss;
    if (self->outcome->is_not_finite)
        return cv_fail(COVEY_ERR_NUMERIC, "a sum over slices is not finite");
    return COVEY_OK;
}
