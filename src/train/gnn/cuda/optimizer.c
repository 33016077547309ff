#include "train/gnn/cuda/optimizer.h"

#define VECTORS 3 /* the parameters and the two moments */
/* Every slice's gradient lies alike in memory, since cuBLAS may choose its method by alignment. */
#define STRIDE_STEP 128

covey_status cv_gpu_optimizer_create(cv_gpu_optimizer *self)
{
    size_t count = self->count = cv_nn_length(self->space->backend, self->run->shape);
    self->gradient_stride = (count / STRIDE_STEP + 1) * STRIDE_STEP;
    CV_TRY(cv_nn_allocate(self->space, VECTORS * count * sizeof(float), &self->parameters));
    self->network->parameters = self->parameters;
    CV_TRY(CV_GPU_NEW(self->space->queue, CV_GPU_PINNED, self->outcome, 1));
    return CV_GPU_RESERVE(self->space->queue, CV_GPU_PINNED, self->staging, VECTORS * count);
}

static float *vector_of(const cv_gnn_run *run, size_t which)
{
    return which == 0 ? run->parameters : run->moments[which - 1];
}

covey_status cv_gpu_optimizer_upload(cv_gpu_optimizer *self)
{
    size_t count = self->count;
    int first;
    int slices;
    covey_group_slices(self->run->group, (int)self->run->loop->slices, &first, &slices);
    size_t values = (size_t)CV_MAX(slices, 1) * self->gradient_stride;
    CV_TRY(cv_gpu_wait(self->space->queue));
    CV_TRY(CV_RESERVE(self->nodes, (size_t)slices));
    CV_TRY(CV_GPU_RESERVE(self->space->queue, CV_GPU_DEVICE, self->gradients, values));
    cv_gpu_fill(self->space->queue, self->gradients.data, 0, values * sizeof(float));
    for (size_t which = 0; which < VECTORS; which++)
        cv_nn_pack(self->space->backend, self->run->shape, vector_of(self->run, which),
                   self->staging.data + which * count);
    CV_TRY(cv_nn_copy(self->space, self->parameters, self->staging.data,
                      VECTORS * count * sizeof(float)));
    return cv_nn_prepare(self->space, self->network);
}

covey_status cv_gpu_optimizer_download(cv_gpu_optimizer *self)
{
    size_t count = self->count;
    CV_TRY(cv_nn_copy(self->space, self->staging.data, self->parameters,
                      VECTORS * count * sizeof(float)));
    for (size_t which = 0; which < VECTORS; which++)
        cv_nn_unpack(self->space->backend, self->run->shape, self->staging.data + which * count,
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
    size_t count = self->count + 1;
    size_t slices = (size_t)batch->slice_count;
    size_t nodes = 0;
    for (size_t own = 0; own < slices; own += node_size(self, batch, own))
        nodes++;
    CV_TRY(CV_GPU_RESERVE(self->space->queue, CV_GPU_PINNED, self->staging, nodes * stride));
    memset(self->nodes.data, 0, slices * sizeof *self->nodes.data);
    float *next = self->staging.data;
    for (size_t own = 0; own < slices; own += node_size(self, batch, own), next += stride) {
        self->nodes.data[own] = next;
        cv_gpu_copy(self->space->queue, next, self->gradients.data + own * stride,
                    count * sizeof *next);
    }
    CV_TRY(cv_gpu_wait(self->space->queue));
    CV_TRY(cv_group_sum_nodes(self->run->group, (int)self->run->loop->slices, COVEY_FLOAT32, count,
                              self->nodes.data, self->staging.data));
    cv_gpu_copy(self->space->queue, self->gradients.data, self->staging.data, count * sizeof *next);
    return COVEY_OK;
}

covey_status cv_gpu_optimizer_step(cv_gpu_optimizer *self, const cv_batch *batch, double *loss)
{
    size_t count = self->count;
    for (size_t own = 0, size; own < (size_t)batch->slice_count; own += size) {
        size = node_size(self, batch, own);
        CV_GPU_LAUNCH_BESIDE(self->space->queue, sum_slices, size > 1 ? count + 1 : 0,
                             .vectors = self->gradients.data + own * self->gradient_stride,
                             .stride = self->gradient_stride, .count = size);
    }
    if (covey_group_workers(self->run->group) > 1)
        CV_TRY(add_across_workers(self, batch));
    self->outcome->is_not_finite = false;
    CV_GPU_LAUNCH(self->space->queue, check_gradient, count + 1, .gradient = self->gradients.data,
                  .count = count, .outcome = self->outcome);
    cv_update update = {.adam = cv_gnn_adam(self->run, batch),
                        .count = count,
                        .gradient = self->gradients.data,
                        .first = self->parameters + count,
                        .second = self->parameters + 2 * count,
                        .parameters = self->parameters};
    self->space->backend->update(self->space, update);
    CV_TRY(cv_nn_prepare(self->space, self->network));
    CV_TRY(cv_gpu_wait(self->space->queue));
    *loss = self->outcome->loss;
    if (self->outcome->is_not_finite)
        return cv_fail(COVEY_ERR_NUMERIC, "a sum over slices is not finite");
    return COVEY_OK;
}
