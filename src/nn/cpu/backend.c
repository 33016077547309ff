#include "nn/cpu/backend.h"

#include "nn/cpu/pass.h"

#include <stdatomic.h>

static void free_state(void *state)
{
    cv_cpu_state *self = state;
    for (cv_cpu_layer *layer = self->layers; layer < self->layers + COVEY_MAX_HOPS; layer++) {
        free(layer->inputs.data);
        free(layer->masks.data);
        free(layer->reader_starts.data);
        free(layer->readers.data);
        free(layer->transposed_weights.data);
    }
    void *vectors[] = {self->sums[0].data,       self->sums[1].data,
                       self->outputs.data,       self->output_gradients.data,
                       self->messages.data,      self->transposed_gradient.data,
                       self->tile.data,          self->narrow_tile.data,
                       self->shares.data,        self->rows.data,
                       self->skipper.masks.data, self->nodes.data};
    cv_family_room_free(&self->families);
    cv_dense_layer_free(&self->dense);
    for (size_t i = 0; i < CV_COUNT(vectors); i++)
        free(vectors[i]);
}

/* Each thread keeps packed copies of the weights, and knows them by address and version. A new
 * network may have an old one's address, so no version is ever used twice. */
covey_status cv_cpu_prepare(cv_nn_space *space, cv_network *network)
{
    static _Atomic uint64_t versions;
    (void)space;
    network->version = ++versions;
    return COVEY_OK;
}

static covey_status loss(cv_nn_space *space, const cv_nn_loss *chosen)
{
    cv_cpu_state *self = space->state;
    size_t width = self->shape->outputs;
    size_t values = padded(rows_of(self, self->shape->depth - 1)) * width;
    CV_TRY(CV_RESERVE(self->output_gradients, values));
    memset(self->output_gradients.data, 0, values * sizeof(float));
    memset(self->pass->gradient, 0, self->shape->parameters * sizeof(float));
    return cv_nn_loss_in_place(space, chosen, self->outputs.data, self->output_gradients.data);
}

void cv_cpu_update(cv_nn_space *space, cv_update step)
{
    (void)space;
    cv_kernels_for(cv_cpu_detect())
        ->adam(step.adam, step.gradient, step.count, step.first, step.second, step.parameters);
}

const cv_nn_backend cv_nn_cpu = {.most_passes = 1,
                                 .takes_sparse_features = true,
                                 .state_bytes = sizeof(cv_cpu_state),
                                 .free_state = free_state,
                                 .prepare = cv_cpu_prepare,
                                 .share = cv_cpu_share,
                                 .forward = cv_cpu_forward,
                                 .loss = loss,
                                 .backward = cv_cpu_backward,
                                 .update = cv_cpu_update};
