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

covey_status cv_nn_keep_sparse(covey_graph *graph, const cv_shape *shape, bool *is_sparse)
{
    *is_sparse = false;
    return shape->embedding ? COVEY_OK : cv_graph_keep_sparse(graph, 0, is_sparse);
}
