#include "train/sage/cuda/layout.h"

/* A row of bf16 then starts on 16 bytes, and a matrix on 256. */
#define COLUMN_STEP 8
#define MATRIX_STEP 128

static size_t features_of(const cv_sage_shape *shape, int l)
{
    return l == 0 ? shape->features : 0;
}

cv_gpu_layout cv_gpu_layout_of(const cv_sage_shape *shape)
{
    cv_gpu_layout layout = {.shape = shape};
    for (int l = 0; l < shape->depth; l++) {
        cv_gpu_layer *layer = &layout.layers[l];
        layer->feature_half = cv_round_up(features_of(shape, l), CV_QUAD);
        layer->trained_half = cv_round_up(shape->layers[l].in - features_of(shape, l), CV_QUAD);
        layer->in = 2 * (layer->feature_half + layer->trained_half) + CV_BIAS_COLUMNS;
        layer->out = cv_round_up(shape->layers[l].out, COLUMN_STEP);
        layer->start = layout.parameters;
        layout.parameters += cv_round_up(layer->in * layer->out, MATRIX_STEP);
    }
    return layout;
}

/* Row 2 * in of a layer's weights stands for its bias. */
static size_t plain_row(const cv_sage_layer *layer, size_t row)
{
    return row == 2 * layer->in ? layer->bias : layer->weights + row * layer->out;
}

static size_t padded_row(const cv_gpu_layout *layout, int l, size_t row)
{
    const cv_gpu_layer *layer = &layout->layers[l];
    size_t features = features_of(layout->shape, l);
    size_t half = row / layout->shape->layers[l].in;
    size_t input = row % layout->shape->layers[l].in;
    size_t padded = layer->in - CV_BIAS_COLUMNS;
    if (half < 2 && input < features)
        padded = half * layer->feature_half + input;
    else if (half < 2)
        padded = 2 * layer->feature_half + half * layer->trained_half + input - features;
    return layer->start + padded * layer->out;
}

void cv_gpu_layout_pad(const cv_gpu_layout *layout, const float *plain, float *padded)
{
    memset(padded, 0, layout->parameters * sizeof *padded);
    for (int l = 0; l < layout->shape->depth; l++) {
        const cv_sage_layer *layer = &layout->shape->layers[l];
        for (size_t row = 0; row <= 2 * layer->in; row++)
            memcpy(padded + padded_row(layout, l, row), plain + plain_row(layer, row),
                   layer->out * sizeof *plain);
    }
}

void cv_gpu_layout_unpad(const cv_gpu_layout *layout, const float *padded, float *plain)
{
    for (int l = 0; l < layout->shape->depth; l++) {
        const cv_sage_layer *layer = &layout->shape->layers[l];
        for (size_t row = 0; row <= 2 * layer->in; row++)
            memcpy(plain + plain_row(layer, row), padded + padded_row(layout, l, row),
                   layer->out * sizeof *plain);
    }
}

cv_gpu_halves cv_gpu_halves_of(const cv_gpu_layout *layout, int l, bool of_features, void *input,
                               bool is_bf16, size_t count)
{
    const cv_gpu_layer *layer = &layout->layers[l];
    return (cv_gpu_halves){.input = {.values = input, .stride = layer->in, .is_bf16 = is_bf16},
                           .first_column = of_features ? 0 : 2 * layer->feature_half,
                           .half = of_features ? layer->feature_half : layer->trained_half,
                           .count = count,
                           .is_last = !of_features || layer->trained_half == 0};
}
