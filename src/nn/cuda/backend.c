#include "nn/cuda/backend.h"

#include "nn/cuda/loss.h"
#include "nn/cuda/pass.h"

covey_status cv_gpu_nn_allocate(cv_nn_space *space, size_t bytes, void *buffer)
{
    char *room;
    CV_TRY(CV_GPU_NEW(space->queue, CV_GPU_DEVICE, room, bytes));
    cv_gpu_fill(space->queue, room, 0, bytes);
    memcpy(buffer, &room, sizeof room);
    return COVEY_OK;
}

covey_status cv_gpu_nn_copy(cv_nn_space *space, void *to, const void *from, size_t bytes)
{
    cv_gpu_copy(space->queue, to, from, bytes);
    return cv_gpu_wait(space->queue);
}

static size_t length(const cv_shape *shape)
{
    return cv_gpu_layout_of(shape).parameters;
}

static covey_status prepare(cv_nn_space *space, cv_network *network)
{
    size_t count = network->is_bf16 ? length(network->shape) : 0;
    if (count && !network->rounded)
        CV_TRY(CV_GPU_NEW(space->queue, CV_GPU_DEVICE, network->rounded, count));
    CV_GPU_LAUNCH(space->queue, narrow, count, .from = network->parameters, .to = network->rounded);
    return COVEY_OK;
}

static covey_status loss(cv_nn_space *space, const cv_nn_loss *chosen)
{
    return chosen->on_gpu ? chosen->on_gpu(space) : cv_gpu_loss_on_host(space, chosen);
}

void cv_gpu_nn_update(cv_nn_space *space, cv_update step)
{
    CV_GPU_LAUNCH(space->queue, adam_step, step.count, .step = step);
}

const cv_nn_backend cv_nn_cuda = {.most_passes = CV_GPU_MOST_JOBS,
                                  .state_bytes = sizeof(cv_gpu_state),
                                  .allocate = cv_gpu_nn_allocate,
                                  .copy = cv_gpu_nn_copy,
                                  .length = length,
                                  .pack = cv_gpu_layout_pad,
                                  .unpack = cv_gpu_layout_unpad,
                                  .prepare = prepare,
                                  .forward = cv_gpu_forward,
                                  .loss = loss,
                                  .backward = cv_gpu_backward,
                                  .update = cv_gpu_nn_update,
                                  .infer = cv_gpu_infer};
