#include "nn/shape.h"

#include <assert.h>

#define MOST_PARAMETERS ((size_t)1 << 30)
#define LINE_FLOATS 16

static size_t take(cv_shape *shape, size_t count)
{
    size_t start = shape->parameters;
    shape->parameters += (count + LINE_FLOATS - 1) / LINE_FLOATS * LINE_FLOATS;
    return start;
}

/* A row for each output, as PyTorch has it. */
static cv_weights take_matrix(cv_shape *shape, size_t out, size_t in)
{
    size_t stride = cv_float_stride(in);
    return (cv_weights){.at = take(shape, out * stride), .out_step = stride, .in_step = 1};
}

static void add_term(const cv_shape *shape, cv_layer_block *block, cv_term term)
{
    term.width = term.layer < 0 ? cv_shape_width(shape, term.layer, term.type) : shape->hidden;
    term.weights.at = CV_NO_WEIGHTS;
    block->terms[block->term_count++] = term;
}

static covey_status list_terms(cv_shape *shape, int l, int type, cv_layer_block *block)
{
    const cv_layer_kind *kind = shape->kind;
    bool is_last = l + 1 == shape->depth;
    bool adds_loop = kind->attends && !cv_shape_is_typed(shape);
    cv_term own = {.edge_type = CV_OWN_TERM, .type = type, .layer = l - 1};
    CV_TRY(CV_ARENA_NEW(&shape->arena, block->terms, (size_t)shape->edge_types + 2));
    if (kind->matrices && !adds_loop)
        add_term(shape, block, own);
    for (int edges = 0, factors = 0; edges < shape->edge_types; edges++)
        if (shape->ends[edges][CV_TARGET] == type)
            add_term(shape, block,
                     (cv_term){.edge_type = edges,
                               .type = shape->ends[edges][CV_SOURCE],
                               .layer = l - 1,
                               .factors = (size_t)factors++,
                               .attends = kind->attends,
                               .adds_loop = adds_loop});
    own.layer = CV_EMBEDDINGS;
    if (!kind->matrices || (is_last && shape->adds_embedding))
        add_term(shape, block, own);
    block->out = is_last ? shape->outputs : shape->hidden;
    block->averages_heads = is_last && kind->attends;
    block->head_width = kind->attends && !is_last ? block->out / shape->heads : block->out;
    block->is_activated = !is_last && kind->matrices;
    return COVEY_OK;
}

static bool is_read(const cv_shape *shape, int l, int type)
{
    if (l + 1 == shape->depth)
        return type == shape->output_types[0] || type == shape->output_types[1];
    for (int reader = 0; reader < shape->node_types; reader++) {
        const cv_layer_block *above = cv_shape_block(shape, l + 1, reader);
        for (const cv_term *term = above->terms; term < above->terms + above->term_count; term++)
            if (term->type == type && term->layer == l)
                return true;
    }
    return false;
}

static void lay_out_fused(cv_shape *shape, int l, cv_layer_block *block)
{
    cv_layer *layer = &shape->layers[l];
    layer->in = block->terms[0].width;
    layer->out = block->out;
    layer->matrix_rows = shape->kind->matrices * layer->in;
    layer->weights = take(shape, layer->matrix_rows * layer->out);
    layer->bias = block->bias = take(shape, layer->out);
    block->terms[0].weights = (cv_weights){layer->weights, .out_step = 1, .in_step = layer->out};
    block->terms[1].weights = block->terms[0].weights;
    block->terms[1].weights.at = cv_mean_weights(layer);
}

static bool has_weights(const cv_shape *shape, const cv_term *term)
{
    return shape->kind->matrices && term->layer != CV_EMBEDDINGS;
}

/* The trained terms come first, so that one product gives the gradient of all of them. */
static void place_terms(const cv_shape *shape, cv_map *map)
{
    for (int trained = 1; trained >= 0; trained--) {
        for (cv_term *term = map->terms; term < map->terms + map->term_count; term++) {
            if ((cv_term_is_trained(shape, term) || term->attends) != trained)
                continue;
            term->column = map->width;
            map->width += term->width;
        }
        map->trained = trained ? map->width : map->trained;
    }
}

static void lay_out_map(cv_shape *shape, int type, const cv_layer_block *block, cv_map *map)
{
    cv_term *first = map->terms;
    map->heads = first->attends ? shape->heads : 1;
    if (!has_weights(shape, first)) {
        map->width = map->trained = block->out;
        map->weights.at = CV_NO_WEIGHTS;
        return;
    }
    size_t out = first->attends ? map->heads * block->head_width : block->out;
    place_terms(shape, map);
    map->weights = take_matrix(shape, out, map->width);
    for (cv_term *term = first; term < first + map->term_count; term++) {
        term->weights = map->weights;
        term->weights.at += term->column;
    }
    if (!first->attends)
        return;
    first->scoring[CV_SOURCE] = first->scoring[CV_TARGET] = first->weights;
    if (!first->adds_loop)
        first->scoring[CV_TARGET] = take_matrix(shape, out, block->terms[0].width);
    assert(first->adds_loop || block->terms[0].type == type);
    for (int end = CV_SOURCE; end <= CV_TARGET; end++)
        first->vectors[end] = take(shape, out);
}

static covey_status lay_out_block(cv_shape *shape, int type, cv_layer_block *block)
{
    CV_TRY(CV_ARENA_NEW(&shape->arena, block->maps, block->term_count));
    for (cv_term *term = block->terms; term < block->terms + block->term_count; term++) {
        if (term == block->terms || term->attends ||
            has_weights(shape, term) != has_weights(shape, term - 1))
            block->maps[block->map_count++].terms = term;
        block->maps[block->map_count - 1].term_count++;
    }
    for (size_t m = 0; m < block->map_count; m++)
        lay_out_map(shape, type, block, &block->maps[m]);
    block->bias = shape->kind->matrices ? take(shape, block->out) : CV_NO_WEIGHTS;
    return COVEY_OK;
}

covey_status cv_shape_lay_out(cv_shape *shape)
{
    const cv_layer_kind *kind = shape->kind;
    int types = shape->node_types;
    assert(shape->depth >= 1 && shape->depth <= COVEY_MAX_HOPS && kind->matrices <= 2);
    assert(!kind->attends ||
           (shape->heads && (shape->depth == 1 || shape->hidden % shape->heads == 0)));
    shape->is_fused =
        !cv_shape_is_typed(shape) && kind->matrices && !kind->attends && !shape->adds_embedding;
    shape->parameters = 0;
    shape->features = shape->inputs[0].features;
    for (int type = 0; type < types; type++)
        shape->embedding = CV_MAX(shape->embedding, shape->inputs[type].embedding);
    CV_TRY(CV_ARENA_NEW(&shape->arena, shape->blocks, (size_t)(shape->depth * types)));
    for (int l = shape->depth - 1; l >= 0; l--)
        for (int type = 0; type < types; type++)
            if (is_read(shape, l, type))
                CV_TRY(list_terms(shape, l, type, &shape->blocks[l * types + type]));
    for (int i = 0; i < shape->depth * types; i++) {
        if (shape->is_fused)
            lay_out_fused(shape, i, &shape->blocks[i]);
        else if (shape->blocks[i].term_count)
            CV_TRY(lay_out_block(shape, i % types, &shape->blocks[i]));
        if (shape->parameters > MOST_PARAMETERS)
            return cv_fail(COVEY_ERR_ARGUMENT,
                           "the model would pass 2^30 parameters; lower --hidden");
    }
    return COVEY_OK;
}

void cv_shape_free(cv_shape *shape)
{
    cv_arena_free(&shape->arena);
}
