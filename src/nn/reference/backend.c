/* The plain backend: every operation as the loops of its definition, with nothing fused or tiled.
 * It takes dense features, and ignores bf16. */
#include "nn/backend.h"

/* By layer. A row of `inputs` is what the layer's weights multiply. */
typedef struct state {
    cv_floats inputs[COVEY_MAX_HOPS];
    cv_floats outputs[COVEY_MAX_HOPS];
    cv_floats output_gradients[COVEY_MAX_HOPS];
} state;

static void free_state(void *context)
{
    state *self = context;
    for (int l = 0; l < COVEY_MAX_HOPS; l++) {
        free(self->inputs[l].data);
        free(self->outputs[l].data);
        free(self->output_gradients[l].data);
    }
}

static covey_status make_zeros(cv_floats *values, size_t count)
{
    CV_TRY(CV_RESERVE(*values, count));
    memset(values->data, 0, count * sizeof(float));
    return COVEY_OK;
}

/* Value `k` of the row that layer `l` reads for a node. */
static float value_below(const cv_nn_space *space, int l, size_t node, size_t k)
{
    const state *self = space->state;
    const cv_shape *shape = space->network->shape;
    if (l > 0)
        return self->outputs[l - 1].data[node * shape->layers[l].in + k];
    if (k < shape->features)
        return space->passes->nodes->feature_rows[node][k];
    return space->passes->nodes->embeddings[node * shape->embedding + k - shape->features];
}

/* Features get no gradient. */
static void add_gradient_below(cv_nn_space *space, int l, size_t node, size_t k, float slope)
{
    state *self = space->state;
    const cv_shape *shape = space->network->shape;
    if (l > 0)
        self->output_gradients[l - 1].data[node * shape->layers[l].in + k] += slope;
    else if (k >= shape->features)
        space->passes->nodes->embedding_gradients[node * shape->embedding + k - shape->features] +=
            slope;
}

static float own_share(const cv_pass *pass, size_t node)
{
    return pass->nodes->factors ? pass->nodes->factors[node].own : 1;
}

static float neighbor_share(const cv_pass *pass, size_t node, size_t neighbor)
{
    float factor = pass->nodes->factors
                       ? pass->nodes->factors[node].mean * pass->nodes->factors[neighbor].sent
                       : 1;
    return factor / (float)(pass->edges->offsets[node + 1] - pass->edges->offsets[node]);
}

static covey_status forward(cv_nn_space *space, int l)
{
    state *self = space->state;
    const cv_pass *pass = space->passes;
    const cv_shape *shape = space->network->shape;
    const cv_layer *layer = &shape->layers[l];
    const float *parameters = space->network->parameters;
    cv_dropout dropout = cv_dropout_of(space->network->dropout);
    size_t rows = cv_pass_rows(pass, shape, 0, l);
    CV_TRY(make_zeros(&self->inputs[l], rows * layer->matrix_rows));
    CV_TRY(make_zeros(&self->outputs[l], rows * layer->out));
    CV_TRY(make_zeros(&self->output_gradients[l], rows * layer->out));
    for (size_t i = 0; i < rows; i++) {
        /* With one matrix, the two terms are in the same columns. */
        float *own = self->inputs[l].data + i * layer->matrix_rows;
        float *mean = own + layer->matrix_rows - layer->in;
        for (size_t k = 0; k < layer->in; k++) {
            own[k] += own_share(pass, i) * value_below(space, l, i, k);
            for (int64_t e = pass->edges->offsets[i]; e < pass->edges->offsets[i + 1]; e++) {
                size_t j = (size_t)pass->edges->neighbors[e];
                mean[k] += neighbor_share(pass, i, j) * value_below(space, l, j, k);
            }
        }
        uint64_t key = cv_draw(cv_draw(pass->dropout_key, (uint64_t)l), i);
        for (size_t c = 0; c < layer->out; c++) {
            double sum = parameters[layer->bias + c];
            for (size_t k = 0; k < layer->matrix_rows; k++)
                sum += (double)own[k] * parameters[layer->weights + k * layer->out + c];
            if (l + 1 < shape->depth) {
                bool is_dropped = cv_dropout_hash(key, (uint32_t)c) < dropout.threshold;
                sum = sum <= 0 || is_dropped ? 0 : sum * dropout.scale;
            }
            self->outputs[l].data[i * layer->out + c] = (float)sum;
        }
    }
    return COVEY_OK;
}

static covey_status loss(cv_nn_space *space, const cv_nn_loss *chosen)
{
    state *self = space->state;
    const cv_pass *pass = space->passes;
    const cv_shape *shape = space->network->shape;
    int last = shape->depth - 1;
    memset(pass->gradient, 0, shape->parameters * sizeof(float));
    for (size_t i = 0; i < cv_pass_rows(pass, shape, 0, -1) * shape->embedding; i++)
        pass->nodes->embedding_gradients[i] = 0;
    return cv_nn_loss_in_place(space, chosen, self->outputs[last].data,
                               self->output_gradients[last].data);
}

static covey_status backward(cv_nn_space *space, int l)
{
    state *self = space->state;
    const cv_pass *pass = space->passes;
    const cv_shape *shape = space->network->shape;
    const cv_layer *layer = &shape->layers[l];
    const float *weights = space->network->parameters + layer->weights;
    float kept = cv_dropout_of(space->network->dropout).scale;
    for (size_t i = 0; i < cv_pass_rows(pass, shape, 0, l); i++) {
        float *above = self->output_gradients[l].data + i * layer->out;
        const float *input = self->inputs[l].data + i * layer->matrix_rows;
        for (size_t c = 0; c < layer->out; c++) {
            if (l + 1 < shape->depth)
                above[c] *= self->outputs[l].data[i * layer->out + c] != 0 ? kept : 0;
            pass->gradient[layer->bias + c] += above[c];
        }
        for (size_t k = 0; k < layer->matrix_rows; k++) {
            float slope = 0;
            for (size_t c = 0; c < layer->out; c++) {
                pass->gradient[layer->weights + k * layer->out + c] += input[k] * above[c];
                slope += weights[k * layer->out + c] * above[c];
            }
            if (k < layer->in)
                add_gradient_below(space, l, i, k, own_share(pass, i) * slope);
            bool is_mean = k >= layer->matrix_rows - layer->in;
            for (int64_t e = pass->edges->offsets[i]; is_mean && e < pass->edges->offsets[i + 1];
                 e++) {
                size_t j = (size_t)pass->edges->neighbors[e];
                add_gradient_below(space, l, j, k % layer->in, neighbor_share(pass, i, j) * slope);
            }
        }
    }
    return COVEY_OK;
}

static void update(cv_nn_space *space, cv_update step)
{
    (void)space;
    for (size_t i = 0; i < step.count; i++) {
        double g = step.gradient[i] + (double)step.adam.weight_decay * step.parameters[i];
        double m = CV_ADAM_BETA1 * step.first[i] + (1 - CV_ADAM_BETA1) * g;
        double v = CV_ADAM_BETA2 * step.second[i] + (1 - CV_ADAM_BETA2) * g * g;
        double root = sqrt(v) * step.adam.inverse_root_bias + CV_ADAM_EPSILON;
        step.first[i] = (float)m;
        step.second[i] = (float)v;
        step.parameters[i] -= (float)(step.adam.step_size * m / root);
    }
}

const cv_nn_backend cv_nn_reference = {.most_passes = 1,
                                       .state_bytes = sizeof(state),
                                       .free_state = free_state,
                                       .forward = forward,
                                       .loss = loss,
                                       .backward = backward,
                                       .update = update};
