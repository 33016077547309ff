#include "nn/outputs.h"

#include "nn/cpu/matmul.h"

/* Up to this many outputs are never too wide. */
#define FEW_OUTPUTS 64

bool cv_outputs_are_wide(const cv_shape *shape)
{
    const cv_layer_block *last = cv_shape_block(shape, shape->depth - 1, shape->output_types[0]);
    size_t widest = FEW_OUTPUTS;
    for (size_t t = 0; t < last->term_count; t++)
        widest = CV_MAX(widest, last->terms[t].width);
    return last->out > widest;
}

covey_status cv_infer_multiply(const float *parameters, cv_weights weights, const float *input,
                               size_t in, size_t out, bool add, float *to)
{
    bool is_by_output = weights.out_step != 1;
    cv_matrix matrix = {.values = parameters + weights.at,
                        .stride = is_by_output ? weights.out_step : weights.in_step,
                        .transposed = is_by_output};
    return cv_matmul(CV_INFER_ROWS, in, out, (cv_matrix){.values = input, .stride = in}, matrix,
                     add, to, out);
}

static void pack(const float *const *rows, size_t count, size_t column, size_t width, float *to)
{
    for (size_t i = 0; i < count; i++)
        memcpy(to + i * width, rows[i] + column, width * sizeof *to);
    memset(to + count * width, 0, (CV_INFER_ROWS - count) * width * sizeof *to);
}

covey_status cv_outputs_finish(const cv_outputs *self, const float *const *rows, size_t count,
                               cv_floats *scratch)
{
    const cv_layer_block *block = self->unfinished;
    size_t width = self->width;
    CV_TRY(CV_RESERVE(*scratch, CV_INFER_ROWS * (width + self->strides[0])));
    if (!block) {
        pack(rows, count, 0, width, scratch->data);
        return COVEY_OK;
    }
    float *input = scratch->data + CV_INFER_ROWS * width;
    for (size_t i = 0; i < CV_INFER_ROWS; i++)
        memcpy(scratch->data + i * width, self->parameters + block->bias, width * sizeof *input);
    size_t column = 0;
    for (const cv_term *term = block->terms; term < block->terms + block->term_count; term++) {
        cv_weights weights = term->weights;
        for (size_t head = 0; head < (term->attends ? self->heads : 1); head++) {
            pack(rows, count, column, term->width, input);
            CV_TRY(cv_infer_multiply(self->parameters, weights, input, term->width, width, true,
                                     scratch->data));
            column += term->width;
            weights.at += width * weights.out_step;
        }
    }
    return COVEY_OK;
}

void cv_outputs_free(cv_outputs *self)
{
    if (self->values[1] != self->values[0])
        free(self->values[1]);
    free(self->values[0]);
    *self = (cv_outputs){0};
}
