#include "nn/shape.h"

#include <assert.h>

#define MOST_PARAMETERS ((size_t)1 << 30)
#define LINE_FLOATS 16

static size_t take_block(size_t *used, size_t count)
{
    size_t start = *used;
    *used += (count + LINE_FLOATS - 1) / LINE_FLOATS * LINE_FLOATS;
    return start;
}

covey_status cv_shape_lay_out(cv_shape *shape, size_t hidden, size_t outputs)
{
    assert(shape->depth >= 1 && shape->depth <= COVEY_MAX_HOPS);
    assert(shape->kind->matrices == 1 || shape->kind->matrices == 2);
    shape->parameters = 0;
    for (int l = 0; l < shape->depth; l++) {
        cv_layer *layer = &shape->layers[l];
        layer->in = l == 0 ? shape->features + shape->embedding : hidden;
        layer->out = l == shape->depth - 1 ? outputs : hidden;
        layer->matrix_rows = shape->kind->matrices * layer->in;
        layer->weights = take_block(&shape->parameters, layer->matrix_rows * layer->out);
        layer->bias = take_block(&shape->parameters, layer->out);
        if (shape->parameters > MOST_PARAMETERS)
            return cv_fail(COVEY_ERR_ARGUMENT,
                           "the model would pass 2^30 parameters; lower --hidden");
    }
    return COVEY_OK;
}

void cv_shape_initialise(const cv_shape *shape, uint64_t seed, float *parameters)
{
    for (int l = 0; l < shape->depth; l++) {
        const cv_layer *layer = &shape->layers[l];
        uint64_t key = cv_draw(cv_key(seed, CV_STREAM_WEIGHTS), (uint64_t)l);
        size_t weights = layer->matrix_rows * layer->out;
        for (size_t i = 0; i < weights + layer->out; i++) {
            double bound = shape->kind->initial_bound(layer->in, layer->out, i >= weights);
            parameters[i < weights ? layer->weights + i : layer->bias + i - weights] =
                (float)(bound * (2 * cv_unit(cv_draw(key, i)) - 1));
        }
    }
}
