/* Holds the reference backend and the tasks' losses against finite differences of the formulas in
 * nn/layer.h, which are worked out here in doubles. */
#include "nn/network.h"

#define WIDEST 12

typedef double rows[NODES][WIDEST];

static void plain_layer(const network *self, const double *parameters, int l, rows in, rows out)
{
    const cv_pass *pass = &self->passes[0];
    const cv_layer *layer = &self->shape.layers[l];
    double dropout = self->given.dropout;
    for (size_t node = 0; node < cv_pass_rows(pass, &self->shape, l); node++) {
        const int64_t *offsets = pass->offsets + node;
        double own = pass->factors ? pass->factors[node].own : 1;
        double mean[WIDEST] = {0};
        for (int64_t e = offsets[0]; e < offsets[1]; e++) {
            int32_t j = pass->neighbors[e];
            double factor = pass->factors ? pass->factors[node].mean * pass->factors[j].sent : 1;
            for (size_t i = 0; i < layer->in; i++)
                mean[i] += factor * in[j][i] / (double)(offsets[1] - offsets[0]);
        }
        uint64_t key = cv_draw(cv_draw(pass->dropout_key, (uint64_t)l), node);
        for (size_t j = 0; j < layer->out; j++) {
            double sum = parameters[layer->bias + j];
            for (size_t i = 0; i < layer->in; i++)
                sum += own * in[node][i] * parameters[layer->weights + i * layer->out + j] +
                       mean[i] * parameters[cv_mean_weights(layer) + i * layer->out + j];
            bool dropped = cv_dropout_hash(key, (uint32_t)j) < dropout * 0x1p24;
            if (l + 1 < self->shape.depth)
                sum = dropped ? 0 : fmax(sum, 0) / (1 - dropout);
            out[node][j] = sum;
        }
    }
}

static double plain_link_loss(const cv_pass *pass, rows outputs, size_t width)
{
    double loss = 0;
    for (size_t pair = 0; pair < pass->pairs; pair++) {
        double logit = 0;
        for (size_t i = 0; i < width; i++)
            logit += outputs[pass->sources[pair]][i] * outputs[pass->targets[pair]][i];
        loss += log1p(exp(pair < pass->samples ? -logit : logit)) / 3;
    }
    return loss;
}

/* `values` is laid out as network_run's results are. */
static double plain_loss(const network *self, const double *values)
{
    static rows layers[2];
    const cv_shape *shape = &self->shape;
    const cv_pass *pass = &self->passes[0];
    const double *embeddings = values + shape->parameters + 1;
    for (size_t node = 0; node < cv_pass_rows(pass, shape, -1); node++)
        for (size_t i = 0; i < shape->layers[0].in; i++)
            layers[0][node][i] = i < shape->features
                                     ? pass->feature_rows[node][i]
                                     : embeddings[node * shape->embedding + i - shape->features];
    for (int l = 0; l < shape->depth; l++)
        plain_layer(self, values, l, layers[l % 2], layers[(l + 1) % 2]);
    double(*outputs)[WIDEST] = layers[shape->depth % 2];
    if (self->task->learns_edges)
        return plain_link_loss(pass, outputs, cv_shape_outputs(shape));
    double loss = 0;
    for (size_t seed = 0; seed < pass->samples; seed++) {
        double sum = 0;
        for (size_t c = 0; c < CLASSES; c++)
            sum += exp(outputs[seed][c]);
        loss += log(sum) - outputs[seed][((const int32_t *)pass->labels)[seed]];
    }
    return loss;
}

/* Checks about a dozen of `count` values, from `first` on. */
static void check_slopes(const network *self, double *values, const float *gradient, size_t first,
                         size_t count)
{
    for (size_t i = first; i < first + count; i += count / 24 * 2 + 1) {
        double value = values[i];
        values[i] = value + 1e-7;
        double above = plain_loss(self, values);
        values[i] = value - 1e-7;
        double slope = (above - plain_loss(self, values)) / 2e-7;
        values[i] = value;
        assert_near(gradient[i], self->passes[0].loss_scale * slope, 2e-5 * (1 + fabs(slope)));
    }
}

static void check_variant(const cv_layer_kind *kind, variant chosen)
{
    network self;
    float *gradient;
    double *values;
    network_open(&self, kind, chosen, 2);
    network_sample(&self, 3);
    network_run(&self, &cv_nn_reference, 0, 1, &gradient);
    size_t count = self.shape.parameters;
    size_t embeddings = cv_pass_rows(&self.passes[0], &self.shape, -1) * chosen.embedding;
    assert_ok(CV_ARENA_NEW(&self.arena, values, count + 1 + embeddings));
    for (size_t i = 0; i < count; i++)
        values[i] = self.given.parameters[i];
    for (size_t i = 0; i < embeddings; i++)
        values[count + 1 + i] = self.passes[0].embeddings[i];
    assert_near(gradient[count] / plain_loss(&self, values), 1, 1e-6);
    for (const cv_layer *layer = self.shape.layers; layer < self.shape.layers + chosen.depth;
         layer++) {
        check_slopes(&self, values, gradient, layer->weights, layer->matrix_rows * layer->out);
        check_slopes(&self, values, gradient, layer->bias, layer->out);
    }
    check_slopes(&self, values, gradient, count + 1, embeddings);
    network_close(&self);
}

static void gradients_agree_with_finite_differences(void **state)
{
    static const variant variants[] = {
        {.depth = 1, .features = 7, .hidden = 9},
        {.depth = 3, .features = 5, .embedding = 6, .hidden = 9, .dropout = 0.25},
        {.links = true, .depth = 2, .embedding = 4, .hidden = 7, .dropout = 0.25}};
    for (size_t k = 0; kind_number(k); k++)
        for (size_t v = 0; v < CV_COUNT(variants); v++)
            check_variant(kind_number(k), variants[v]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(gradients_agree_with_finite_differences)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
