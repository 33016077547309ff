/* A mean of sparse rows is less sparse, so here each node's row is multiplied first, into a
 * message, and the mean is of those. On the way back the same array holds the messages' gradients.
 */
#include "train/sage/pass.h"

#define PREFETCH_NODES 8

static const cv_nonzero *entries_of(const cv_sage_pass *pass, size_t node)
{
    __builtin_prefetch(
        pass->nodes->features[CV_MIN(node + PREFETCH_NODES, pass->nodes->count - 1)]);
    return (const cv_nonzero *)pass->nodes->features[node];
}

/* Where the weights for the neighbours' columns begin. */
static size_t second_half(const cv_sage_layer *layer)
{
    return layer->weights + layer->in * layer->out;
}

covey_status cv_sage_sparse_begin(const cv_sage_pass *pass, cv_sage_space *space)
{
    const cv_sage_layer *layer = &pass->shape->layers[0];
    CV_TRY(CV_RESERVE(space->messages, pass->nodes->count * layer->out));
    for (size_t node = 0; node < pass->nodes->count; node++) {
        float *message =
            memset(space->messages.data + node * layer->out, 0, layer->out * sizeof(float));
        pass->kernels->gather_entries(entries_of(pass, node), pass->parameters + second_half(layer),
                                      layer->out, message);
    }
    return COVEY_OK;
}

void cv_sage_sparse_forward(const cv_sage_pass *pass, const cv_sage_space *space, size_t first,
                            size_t count, float *tile, size_t stride)
{
    const cv_sage_layer *layer = &pass->shape->layers[0];
    const covey_sampled_edges *edges = pass->edges;
    for (size_t node = first; node < first + count; node++, tile += stride) {
        memset(tile, 0, layer->out * sizeof *tile);
        pass->kernels->gather_entries(entries_of(pass, node), pass->parameters + layer->weights,
                                      layer->out, tile);
        for (int64_t e = edges->offsets[node]; e < edges->offsets[node + 1]; e++) {
            const float *message = space->messages.data + (size_t)edges->neighbors[e] * layer->out;
            pass->kernels->sum_rows(&message, 1, layer->out, 1 / (float)degree_of(pass, node), tile,
                                    tile);
        }
    }
}

void cv_sage_sparse_backward(const cv_sage_pass *pass, cv_sage_space *space, size_t first,
                             size_t count, const float *tile, size_t stride, float *gradient)
{
    const cv_sage_layer *layer = &pass->shape->layers[0];
    const covey_sampled_edges *edges = pass->edges;
    for (size_t node = first; node < first + count; node++, tile += stride) {
        pass->kernels->scatter_entries(entries_of(pass, node), tile, layer->out,
                                       gradient + layer->weights);
        for (int64_t e = edges->offsets[node]; e < edges->offsets[node + 1]; e++) {
            float *message = space->messages.data + (size_t)edges->neighbors[e] * layer->out;
            pass->kernels->sum_rows(&tile, 1, layer->out, 1 / (float)degree_of(pass, node), message,
                                    message);
        }
    }
}

void cv_sage_sparse_end(const cv_sage_pass *pass, const cv_sage_space *space, float *gradient)
{
    const cv_sage_layer *layer = &pass->shape->layers[0];
    for (size_t node = 0; node < pass->nodes->count; node++)
        pass->kernels->scatter_entries(entries_of(pass, node),
                                       space->messages.data + node * layer->out, layer->out,
                                       gradient + second_half(layer));
}
