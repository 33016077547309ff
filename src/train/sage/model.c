#include "train/sage/model.h"

#include "base/random.h"
#include "io/safetensors.h"

#include <math.h>
#include <stdio.h>

#define FORMAT "covey-sage"
#define VERSION "1"
#define LINE_FLOATS 16

static size_t take_block(size_t *used, size_t count)
{
    size_t start = *used;
    *used += (count + LINE_FLOATS - 1) / LINE_FLOATS * LINE_FLOATS;
    return start;
}

covey_status cv_sage_shape_make(int depth, size_t features, size_t hidden, size_t classes,
                                cv_sage_shape *shape)
{
    shape->depth = depth;
    shape->parameters = 0;
    for (int l = 0; l < depth; l++) {
        cv_sage_layer *layer = &shape->layers[l];
        layer->in = l == 0 ? features : hidden;
        layer->out = l == depth - 1 ? classes : hidden;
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

enum {
    OWN_WEIGHTS,
    NEIGHBOR_WEIGHTS,
    BIAS,
    TENSORS_PER_LAYER
};

/* Names and shapes one tensor, and returns where its transpose lies among the parameters. */
static size_t describe(const cv_sage_shape *shape, int index, cv_tensor *tensor)
{
    static const char *const names[] = {"lin_r.weight", "lin_l.weight", "lin_l.bias"};
    const cv_sage_layer *layer = &shape->layers[index / TENSORS_PER_LAYER];
    int kind = index % TENSORS_PER_LAYER;
    snprintf(tensor->name, sizeof tensor->name, "convs.%d.%s", index / TENSORS_PER_LAYER,
             names[kind]);
    tensor->rows = layer->out;
    tensor->columns = kind == BIAS ? 0 : layer->in;
    return kind == BIAS ? layer->bias : layer->weights + (size_t)kind * layer->in * layer->out;
}

/* The source may be unaligned. */
static void transpose(const void *from, size_t rows, size_t columns, float *to)
{
    for (size_t r = 0; r < rows; r++)
        for (size_t c = 0; c < columns; c++)
            memcpy(&to[c * rows + r], (const char *)from + (r * columns + c) * sizeof *to,
                   sizeof *to);
}

covey_status cv_sage_save(const char *path, const cv_sage_shape *shape, const float *parameters,
                          const char *const *class_names)
{
    cv_tensor tensors[TENSORS_PER_LAYER * COVEY_MAX_HOPS];
    int count = TENSORS_PER_LAYER * shape->depth;
    float *values;
    CV_TRY(CV_NEW(values, shape->parameters));
    for (int i = 0; i < count; i++) {
        size_t at = describe(shape, i, &tensors[i]);
        transpose(parameters + at, CV_MAX(tensors[i].columns, 1), tensors[i].rows, values + at);
        tensors[i].values = values + at;
    }
    json_t *classes = json_array();
    for (size_t i = 0; i < shape->layers[shape->depth - 1].out; i++)
        json_array_append_new(classes, json_string(class_names[i]));
    char *classes_text = json_dumps(classes, JSON_COMPACT);
    json_t *metadata = json_pack("{ss ss ss}", "covey_format", FORMAT, "covey_version", VERSION,
                                 "classes", classes_text);
    covey_status status = cv_safetensors_write(path, metadata, tensors, (size_t)count);
    json_decref(metadata);
    json_decref(classes);
    free(classes_text);
    free(values);
    return status;
}

static covey_status read_shape(const cv_safetensors *file, const json_t *classes,
                               cv_sage_shape *shape)
{
    size_t tensors = json_object_size(file->header) - 1;
    cv_tensor first = {.name = "convs.0.lin_l.weight"};
    CV_TRY(cv_safetensors_find(file, &first));
    if (tensors % TENSORS_PER_LAYER || tensors / TENSORS_PER_LAYER > COVEY_MAX_HOPS ||
        first.rows == 0 || first.columns == 0 || json_array_size(classes) == 0)
        return cv_fail(COVEY_ERR_INPUT, "%s: these are not the tensors of a GraphSAGE model",
                       file->path);
    return cv_sage_shape_make((int)(tensors / TENSORS_PER_LAYER), first.columns, first.rows,
                              json_array_size(classes), shape);
}

static covey_status read_model(const cv_safetensors *file, const json_t *classes,
                               cv_sage_model *model)
{
    CV_TRY(read_shape(file, classes, &model->shape));
    CV_TRY(CV_ARENA_NEW(&model->arena, model->parameters, model->shape.parameters));
    CV_TRY(CV_ARENA_NEW(&model->arena, model->class_names, json_array_size(classes)));
    for (size_t i = 0; i < json_array_size(classes); i++) {
        const char *name = json_string_value(json_array_get(classes, i));
        CV_TRY(CV_ARENA_COPY(&model->arena, model->class_names[i], name ? name : ""));
    }
    for (int i = 0; i < TENSORS_PER_LAYER * model->shape.depth; i++) {
        cv_tensor wanted;
        size_t at = describe(&model->shape, i, &wanted);
        cv_tensor found = wanted;
        CV_TRY(cv_safetensors_find(file, &found));
        if (found.rows != wanted.rows || found.columns != wanted.columns)
            return cv_fail(COVEY_ERR_INPUT, "%s: tensor %s has the wrong shape", file->path,
                           found.name);
        transpose(found.values, found.rows, CV_MAX(found.columns, 1), model->parameters + at);
    }
    return COVEY_OK;
}

covey_status cv_sage_load(const char *path, cv_sage_model *model)
{
    cv_safetensors file = {0};
    const char *format = "";
    const char *version = "";
    const char *classes_text = "";
    covey_status status = cv_safetensors_open(path, &file);
    json_unpack(file.metadata, "{ss ss ss}", "covey_format", &format, "covey_version", &version,
                "classes", &classes_text);
    if (status == COVEY_OK && (strcmp(format, FORMAT) != 0 || strcmp(version, VERSION) != 0))
        status = cv_fail(COVEY_ERR_MISMATCH,
                         "%s: a \"%s\" model of version %s, but this Covey reads \"" FORMAT
                         "\" of version " VERSION "; upgrade Covey",
                         path, format, version);
    json_t *classes = json_loads(classes_text, 0, NULL);
    CV_THEN(status, read_model(&file, classes, model));
    json_decref(classes);
    cv_safetensors_close(&file);
    return status;
}
