#include "nn/backend.h"

#include <assert.h>

covey_status cv_nn_open(const cv_nn_backend *backend, cv_gpu_queue *queue, cv_nn_space *space)
{
    *space = (cv_nn_space){.backend = backend, .queue = queue};
    space->state = cv_arena_allocate(&space->arena, 1, backend->state_bytes);
    return space->state ? COVEY_OK : COVEY_ERR_MEMORY;
}

void cv_nn_close(cv_nn_space *space)
{
    if (space->state && space->backend->free_state)
        space->backend->free_state(space->state);
    cv_arena_free(&space->arena);
    free(space->scratch.data);
    free(space->copies.data);
}

covey_status cv_nn_allocate(cv_nn_space *space, size_t bytes, void *buffer)
{
    if (space->backend->allocate)
        return space->backend->allocate(space, bytes, buffer);
    void *room = cv_arena_allocate(&space->arena, bytes, 1);
    memcpy(buffer, &room, sizeof room);
    return room ? COVEY_OK : COVEY_ERR_MEMORY;
}

covey_status cv_nn_copy(cv_nn_space *space, void *to, const void *from, size_t bytes)
{
    if (space->backend->copy)
        return space->backend->copy(space, to, from, bytes);
    memcpy(to, from, bytes);
    return COVEY_OK;
}

size_t cv_nn_length(const cv_nn_backend *backend, const cv_shape *shape)
{
    return backend->length ? backend->length(shape) : shape->parameters;
}

void cv_nn_pack(const cv_nn_backend *backend, const cv_shape *shape, const float *plain,
                float *packed)
{
    if (backend->pack)
        backend->pack(shape, plain, packed);
    else
        memcpy(packed, plain, shape->parameters * sizeof *plain);
}

void cv_nn_unpack(const cv_nn_backend *backend, const cv_shape *shape, const float *packed,
                  float *plain)
{
    if (backend->unpack)
        backend->unpack(shape, packed, plain);
    else
        memcpy(plain, packed, shape->parameters * sizeof *plain);
}

covey_status cv_nn_prepare(cv_nn_space *space, cv_network *network)
{
    return space->backend->prepare ? space->backend->prepare(space, network) : COVEY_OK;
}

covey_status cv_nn_gradients(cv_nn_space *space, const cv_network *network, const cv_nn_loss *loss,
                             const cv_pass *passes, size_t count)
{
    const cv_nn_backend *backend = space->backend;
    assert(count >= 1 && count <= backend->most_passes);
    space->network = network;
    space->passes = passes;
    space->count = count;
    for (int l = 0; l < network->shape->depth; l++)
        CV_TRY(backend->forward(space, l));
    CV_TRY(backend->loss(space, loss));
    for (int l = network->shape->depth - 1; l >= 0; l--)
        CV_TRY(backend->backward(space, l));
    return COVEY_OK;
}

covey_status cv_nn_loss_in_place(cv_nn_space *space, const cv_nn_loss *loss, const float *outputs,
                                 float *gradients)
{
    const cv_shape *shape = space->network->shape;
    size_t seeds = (size_t)space->passes->nodes->counts[0];
    cv_loss_rows rows = {.width = shape->outputs,
                         .stride = shape->outputs,
                         .counts = {seeds, seeds},
                         .outputs = {outputs, outputs},
                         .gradients = {gradients, gradients},
                         .scratch = &space->scratch};
    double sum;
    CV_TRY(loss->on_host(loss, space->passes, &rows, &sum));
    space->passes->gradient[shape->parameters] = (float)sum;
    return COVEY_OK;
}

static covey_status fetch(cv_nn_space *space, const void *from, size_t bytes, void *copy)
{
    char *to = space->copies.data + space->copies.count;
    space->copies.count += (bytes + 63) / 64 * 64;
    memcpy(copy, &to, sizeof to);
    return bytes ? cv_nn_copy(space, to, from, bytes) : COVEY_OK;
}

covey_status cv_nn_loss_by_copy(cv_nn_space *space, const cv_nn_loss *loss, const cv_pass *pass,
                                const cv_loss_rows *rows, float *total)
{
    cv_pass near = *pass;
    cv_loss_rows copies = *rows;
    int ends = rows->outputs[0] == rows->outputs[1] ? 1 : 2;
    size_t row_bytes = rows->stride * sizeof(float);
    size_t label_bytes = rows->counts[CV_TARGET] * loss->label_bytes;
    size_t end_bytes = pass->pairs * sizeof(int32_t);
    space->copies.count = 0;
    CV_TRY(CV_RESERVE(space->copies, label_bytes + 2 * end_bytes + 512 +
                                         2 * (rows->counts[0] + rows->counts[1]) * row_bytes));
    CV_TRY(fetch(space, pass->labels, label_bytes, &near.labels));
    CV_TRY(fetch(space, pass->sources, end_bytes, &near.sources));
    CV_TRY(fetch(space, pass->targets, end_bytes, &near.targets));
    for (int end = 0; end < ends; end++) {
        size_t bytes = rows->counts[end] * row_bytes;
        CV_TRY(fetch(space, rows->outputs[end], bytes, &copies.outputs[end]));
        CV_TRY(fetch(space, rows->gradients[end], bytes, &copies.gradients[end]));
    }
    copies.outputs[1] = copies.outputs[ends - 1];
    copies.gradients[1] = copies.gradients[ends - 1];
    double sum;
    CV_TRY(loss->on_host(loss, &near, &copies, &sum));
    for (int end = 0; end < ends; end++)
        CV_TRY(cv_nn_copy(space, rows->gradients[end], copies.gradients[end],
                          rows->counts[end] * row_bytes));
    return cv_nn_copy(space, total, &(float){(float)sum}, sizeof *total);
}
