#include "train/linear/model.h"

#include <float.h>
#include <math.h>

#define VERSION "1"

const char *const cv_loss_names[CV_LOSSES] = {"logistic", "hinge", "squared"};

covey_status cv_linear_lay_out(cv_linear_model *model, const char *name)
{
    const cv_schema *schema = &model->schema;
    model->outputs = schema->classes.count > 2 ? schema->classes.count : 1;
    model->features = schema->is_libsvm ? schema->width - schema->index_base : 0;
    CV_TRY(CV_ARENA_NEW(&model->arena, model->firsts, schema->fields.count + 1));
    for (size_t i = 0; i < schema->fields.count; i++) {
        const cv_field *field = &schema->fields.data[i];
        model->features += 1 + (field->kind == CV_KIND_TEXT ? field->categories.offsets.count : 1);
        model->firsts[i + 1] = (uint32_t)model->features;
    }
    if ((model->features + 1) * model->outputs > CV_LINEAR_MAX_PARAMETERS)
        return cv_fail(COVEY_ERR_INPUT, "%s: %zu features for %zu outputs would pass 2^28 weights",
                       name, model->features, model->outputs);
    return CV_ARENA_NEW(&model->arena, model->centers, model->features + 1);
}

covey_status cv_linear_list_centered(cv_linear_model *model)
{
    for (size_t feature = 0; feature < model->features; feature++)
        if (model->centers[feature] != 0)
            CV_TRY(CV_PUSH(model->centered, (uint32_t)feature));
    return CV_PUSH(model->centered, UINT32_MAX);
}

void cv_linear_free(cv_linear_model *model)
{
    cv_schema_free(&model->schema);
    free(model->centered.data);
    free(model->expanded.data);
    cv_arena_free(&model->arena);
}

static cv_row_nonzero *put(const cv_linear_model *model, uint32_t feature, float value,
                           cv_row_nonzero *out)
{
    float distance = value - model->centers[feature];
    out->index = feature;
    out->value = isinf(distance) ? copysignf(FLT_MAX, distance) : distance;
    return out + (distance != 0);
}

static cv_row_nonzero *expand_pairs(const cv_linear_model *model, const cv_row_nonzero *nonzero,
                                    const cv_row_nonzero *end, cv_row_nonzero *out)
{
    const uint32_t *centered = model->centered.data;
    for (; nonzero < end; nonzero++) {
        uint32_t feature = nonzero->index - model->schema.index_base;
        while (*centered < feature)
            out = put(model, *centered++, 0, out);
        centered += *centered == feature;
        out = put(model, feature, nonzero->value, out);
    }
    while (*centered != UINT32_MAX)
        out = put(model, *centered++, 0, out);
    return out;
}

static cv_row_nonzero *expand_fields(const cv_linear_model *model, const cv_row_nonzero *nonzero,
                                     const cv_row_nonzero *end, cv_row_nonzero *out)
{
    for (uint32_t field = 0; field < model->schema.fields.count; field++) {
        uint32_t first = model->firsts[field];
        if (nonzero == end || nonzero->index != field)
            out = put(model, model->firsts[field + 1] - 1, 1, out);
        else if (model->schema.fields.data[field].kind == CV_KIND_TEXT)
            out = put(model, first + (uint32_t)nonzero++->value, 1, out);
        else
            out = put(model, first, nonzero++->value, out);
    }
    return out;
}

covey_status cv_linear_expand(cv_linear_model *model, const cv_rows *rows, size_t row)
{
    const cv_row_nonzero *nonzeros = rows->nonzeros + rows->starts[row];
    size_t length = cv_row_length(rows, row);
    CV_TRY(
        CV_RESERVE(model->expanded, length + model->centered.count + model->schema.fields.count));
    cv_row_nonzero *end = (model->schema.is_libsvm ? expand_pairs : expand_fields)(
        model, nonzeros, nonzeros + length, model->expanded.data);
    *end++ = (cv_row_nonzero){.index = (uint32_t)model->features, .value = 1};
    model->expanded.count = (size_t)(end - model->expanded.data);
    return COVEY_OK;
}

covey_status cv_linear_score(cv_linear_model *model, const cv_rows *rows, size_t row,
                             double *outputs)
{
    CV_TRY(cv_linear_expand(model, rows, row));
    for (size_t k = 0; k < model->outputs; k++) {
        double sum = 0;
        for (size_t i = 0; i < model->expanded.count; i++) {
            cv_row_nonzero nonzero = model->expanded.data[i];
            sum += (double)nonzero.value * model->weights[nonzero.index * model->outputs + k];
        }
        outputs[k] = sum;
    }
    return COVEY_OK;
}

size_t cv_linear_class(const cv_linear_model *model, const double *outputs)
{
    size_t best = model->outputs == 1 && outputs[0] > 0;
    for (size_t k = 1; k < model->outputs; k++)
        if (outputs[k] > outputs[best])
            best = k;
    return best;
}

enum {
    WEIGHT,
    BIAS,
    CENTER,
    TENSORS
};

static void describe(const cv_linear_model *model, cv_tensor *tensors)
{
    tensors[WEIGHT] =
        (cv_tensor){.name = "weight", .rows = model->outputs, .columns = model->features};
    tensors[BIAS] = (cv_tensor){.name = "bias", .rows = model->outputs};
    tensors[CENTER] = (cv_tensor){.name = "center", .rows = model->features};
}

covey_status cv_linear_save(cv_linear_model *model, const char *path)
{
    cv_tensor tensors[TENSORS];
    const char *text;
    float *by_output;
    CV_TRY(cv_schema_describe(&model->schema, &text));
    CV_TRY(CV_NEW(by_output, model->features * model->outputs));
    cv_tensor_transpose(model->weights, model->features, model->outputs, by_output);
    describe(model, tensors);
    tensors[WEIGHT].values = by_output;
    tensors[BIAS].values = model->weights + model->features * model->outputs;
    tensors[CENTER].values = model->centers;
    json_t *metadata = json_pack("{ss ss ss ss}", "covey_format", CV_LINEAR_FORMAT, "covey_version",
                                 VERSION, "loss", cv_loss_names[model->loss], "data", text);
    covey_status status = cv_safetensors_write(path, metadata, tensors, TENSORS);
    json_decref(metadata);
    free(by_output);
    return status;
}

static covey_status read_tensors(const cv_safetensors *file, cv_linear_model *model)
{
    cv_tensor tensors[TENSORS];
    describe(model, tensors);
    for (int i = 0; i < TENSORS; i++)
        CV_TRY(cv_safetensors_expect(file, &tensors[i]));
    CV_TRY(CV_ARENA_NEW(&model->arena, model->weights, (model->features + 1) * model->outputs));
    cv_tensor_transpose(tensors[WEIGHT].values, model->outputs, model->features, model->weights);
    memcpy(model->weights + model->features * model->outputs, tensors[BIAS].values,
           model->outputs * sizeof(float));
    memcpy(model->centers, tensors[CENTER].values, model->features * sizeof(float));
    return cv_linear_list_centered(model);
}

covey_status cv_linear_load(const cv_safetensors *file, cv_linear_model *model)
{
    CV_TRY(cv_safetensors_check_format(file, CV_LINEAR_FORMAT, VERSION));
    while (model->loss < CV_LOSSES &&
           strcmp(cv_safetensors_text(file, "loss"), cv_loss_names[model->loss]) != 0)
        model->loss++;
    CV_TRY(cv_schema_parse(cv_safetensors_text(file, "data"), file->path, &model->schema));
    if (model->loss == CV_LOSSES ||
        (model->loss != CV_LOSS_SQUARED && model->schema.classes.count < 2))
        return cv_fail(COVEY_ERR_INPUT, "%s: damaged: the loss does not fit the labels",
                       file->path);
    CV_TRY(cv_linear_lay_out(model, file->path));
    return read_tensors(file, model);
}
