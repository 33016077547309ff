#include "train/sage/model.h"

#include "base/base.h"
#include "graph/graph.h"

#include <math.h>

#define LINE_FLOATS 16

const char *const cv_sage_task_names[2] = {"node", "link"};

static size_t take_block(size_t *used, size_t count)
{
    size_t start = *used;
    *used += (count + LINE_FLOATS - 1) / LINE_FLOATS * LINE_FLOATS;
    return start;
}

covey_status cv_sage_shape_lay_out(cv_sage_shape *shape, size_t hidden, size_t outputs)
{
    shape->parameters = 0;
    for (int l = 0; l < shape->depth; l++) {
        cv_sage_layer *layer = &shape->layers[l];
        layer->in = l == 0 ? shape->features + shape->embedding : hidden;
        layer->out = l == shape->depth - 1 ? outputs : hidden;
        layer->weights = take_block(&shape->parameters, 2 * layer->in * layer->out);
        layer->bias = take_block(&shape->parameters, layer->out);
        if (shape->parameters > CV_SAGE_MAX_PARAMETERS)
            return cv_fail(COVEY_ERR_ARGUMENT,
                           "the model would pass 2^30 parameters; lower --hidden");
    }
    return COVEY_OK;
}

void cv_sage_initialise(const cv_sage_shape *shape, uint64_t seed, float *parameters)
{
    for (int l = 0; l < shape->depth; l++) {
        const cv_sage_layer *layer = &shape->layers[l];
        uint64_t key = cv_draw(cv_key(seed, CV_STREAM_WEIGHTS), (uint64_t)l);
        double bound = 1 / sqrt((double)layer->in);
        size_t weights = 2 * layer->in * layer->out;
        for (size_t i = 0; i < weights + layer->out; i++)
            parameters[i < weights ? layer->weights + i : layer->bias + i - weights] =
                (float)(bound * (2 * cv_unit(cv_draw(key, i)) - 1));
    }
}

covey_status cv_sage_keep_sparse(covey_graph *graph, const cv_sage_shape *shape, bool *is_sparse)
{
    *is_sparse = false;
    return shape->embedding ? COVEY_OK : cv_graph_keep_sparse(graph, 0, is_sparse);
}

double cv_link_logit(const float *source, const float *target, size_t width)
{
    double sum = 0;
    for (size_t i = 0; i < width; i++)
        sum += (double)source[i] * target[i];
    return sum;
}
