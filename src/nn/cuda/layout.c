#include "nn/cuda/layout.h"

/* A row of bf16 then starts on 16 bytes, and a matrix on 256. */
#define COLUMN_STEP 8
#define MATRIX_STEP 128

static size_t features_of(const cv_shape *shape, int l)
{
    return l == 0 ? shape->features : 0;
}

cv_gpu_layout cv_gpu_layout_of(const cv_shape *shape)
{
    cv_gpu_layout layout = {.shape = shape, .matrices = shape->kind->matrices};
    size_t step = COLUMN_STEP / layout.matrices;
    for (int l = 0; l < shape->depth; l++) {
        cv_gpu_layer *layer = &layout.layers[l];
        layer->feature_width = cv_round_up(features_of(shape, l), step);
        layer->trained_width = cv_round_up(shape->layers[l].in - features_of(shape, l), step);
        layer->in =
            layout.matrices * (layer->feature_width + layer->trained_width) + CV_BIAS_COLUMNS;
        layer->out = cv_round_up(shape->layers[l].out, COLUMN_STEP);
        layer->start = layout.parameters;
        layout.parameters += cv_round_up(layer->in * layer->out, MATRIX_STEP);
    }
    return layout;
}

/* The row after a layer's weights stands for its bias. */
static size_t plain_row(const cv_layer *layer, size_t row)
{
    return row == layer->matrix_rows ? layer->bias : layer->weights + row * layer->out;
}

static size_t padded_row(const cv_gpu_layout *layout, int l, size_t row)
{
    const cv_gpu_layer *layer = &layout->layers[l];
    size_t features = features_of(layout->shape, l);
    size_t matrix = row / layout->shape->layers[l].in;
    size_t input = row % layout->shape->layers[l].in;
    size_t padded = layer->in - CV_BIAS_COLUMNS;
    if (matrix < layout->matrices && input < features)
        padded = matrix * layer->feature_width + input;
    else if (matrix < layout->matrices)
        padded = layout->matrices * layer->feature_width + matrix * layer->trained_width + input -
                 features;
    return layer->start + padded * layer->out;
}

void cv_gpu_layout_pad(const cv_shape *shape, const float *plain, float *padded)
{
    cv_gpu_layout layout = cv_gpu_layout_of(shape);
    memset(padded, 0, layout.parameters * sizeof *padded);
    for (int l = 0; l < shape->depth; l++) {
        const cv_layer *layer = &shape->layers[l];
        for (size_t row = 0; row <= layer->matrix_rows; row++)
            memcpy(padded + padded_row(&layout, l, row), plain + plain_row(layer, row),
                   layer->out * sizeof *plain);
    }
}

void cv_gpu_layout_unpad(const cv_shape *shape, const float *padded, float *plain)
{
    cv_gpu_layout layout = cv_gpu_layout_of(shape);
    for (int l = 0; l < shape->depth; l++) {
        const cv_layer *layer = &shape->layers[l];
        for (size_t row = 0; row <= layer->matrix_rows; row++)
            memcpy(plain + plain_row(layer, row), padded + padded_row(&layout, l, row),
                   layer->out * sizeof *plain);
    }
}

cv_gpu_terms cv_gpu_terms_of(const cv_gpu_layout *layout, int l, bool of_features, void *input,
                             bool is_bf16, size_t count)
{
    const cv_gpu_layer *layer = &layout->layers[l];
    return (cv_gpu_terms){.input = {.values = input, .stride = layer->in, .is_bf16 = is_bf16},
                          .first_column = of_features ? 0 : layout->matrices * layer->feature_width,
                          .matrices = layout->matrices,
                          .width = of_features ? layer->feature_width : layer->trained_width,
                          .count = count,
                          .is_last = !of_features || layer->trained_width == 0};
}
