/* A mean of sparse rows is less sparse, so here each node's row is multiplied first, into a
 * message, and the mean is of those. On the way back the same array holds the messages' gradients.
 */
#include "nn/cpu/pass.h"

#define PREFETCH_NODES 8

static const cv_nonzero *nonzeros_of(const cv_cpu_state *self, size_t node, size_t nodes)
{
    __builtin_prefetch(self->pass->nodes->feature_rows[CV_MIN(node + PREFETCH_NODES, nodes - 1)]);
    return (const cv_nonzero *)self->pass->nodes->feature_rows[node];
}

covey_status cv_cpu_sparse_begin(cv_cpu_state *self)
{
    const cv_layer *layer = &self->shape->layers[0];
    const float *weights = self->network->parameters + cv_mean_weights(layer);
    size_t nodes = rows_of(self, -1);
    /* One more row is scratch for the way back. */
    CV_TRY(CV_RESERVE(self->messages, (nodes + 1) * layer->out));
    for (size_t node = 0; node < nodes; node++) {
        float *message =
            memset(self->messages.data + node * layer->out, 0, layer->out * sizeof(float));
        self->kernels->gather_nonzeros(nonzeros_of(self, node, nodes), weights, layer->out,
                                       message);
    }
    return COVEY_OK;
}

void cv_cpu_sparse_forward(const cv_cpu_state *self, size_t first, size_t count, float *tile)
{
    const cv_pass *pass = self->pass;
    const float *weights = self->network->parameters + self->shape->layers[0].weights;
    size_t width = self->shape->layers[0].out;
    size_t nodes = rows_of(self, -1);
    for (size_t node = first; node < first + count; node++, tile += width) {
        memset(tile, 0, width * sizeof *tile);
        self->kernels->gather_nonzeros(nonzeros_of(self, node, nodes), weights, width, tile);
        if (pass->nodes->factors)
            self->kernels->sum_rows((const float *[]){tile}, 1, width,
                                    pass->nodes->factors[node].own, NULL, tile);
        for (int64_t e = pass->edges->offsets[node]; e < pass->edges->offsets[node + 1]; e++) {
            size_t neighbor = (size_t)pass->edges->neighbors[e];
            const float *message = self->messages.data + neighbor * width;
            self->kernels->sum_rows(&message, 1, width, share_of(self, 2 * node + 1, neighbor),
                                    tile, tile);
        }
    }
}

void cv_cpu_sparse_backward(cv_cpu_state *self, size_t first, size_t count, const float *tile,
                            size_t stride)
{
    const cv_pass *pass = self->pass;
    float *gradient = pass->gradient + self->shape->layers[0].weights;
    size_t width = self->shape->layers[0].out;
    size_t nodes = rows_of(self, -1);
    float *scaled = self->messages.data + nodes * width;
    for (size_t node = first; node < first + count; node++, tile += stride) {
        if (pass->nodes->factors)
            self->kernels->sum_rows(&tile, 1, width, pass->nodes->factors[node].own, NULL, scaled);
        self->kernels->scatter_nonzeros(nonzeros_of(self, node, nodes),
                                        pass->nodes->factors ? scaled : tile, width, gradient);
        for (int64_t e = pass->edges->offsets[node]; e < pass->edges->offsets[node + 1]; e++) {
            size_t neighbor = (size_t)pass->edges->neighbors[e];
            float *message = self->messages.data + neighbor * width;
            self->kernels->sum_rows(&tile, 1, width, share_of(self, 2 * node + 1, neighbor),
                                    message, message);
        }
    }
}

void cv_cpu_sparse_end(const cv_cpu_state *self)
{
    const cv_layer *layer = &self->shape->layers[0];
    size_t nodes = rows_of(self, -1);
    for (size_t node = 0; node < nodes; node++)
        self->kernels->scatter_nonzeros(nonzeros_of(self, node, nodes),
                                        self->messages.data + node * layer->out, layer->out,
                                        self->pass->gradient + cv_mean_weights(layer));
}
