#include "nn/pieces.h"

#include <stdio.h>

#define SMOOTHING_NOISE 0.1f

typedef struct lister {
    const cv_shape *shape;
    cv_pieces *pieces;
    int layer;
    int type;
    const cv_layer_block *block;
} lister;

/* In a typed graph, a piece belongs to a term's edge type or else to the node type. */
static covey_status add(const lister *self, int edge_type, const char *name, cv_piece piece)
{
    char owner[24] = "";
    bool is_own = edge_type == CV_OWN_TERM;
    if (cv_shape_is_typed(self->shape))
        snprintf(owner, sizeof owner, "%s.%d.", is_own ? "nodes" : "edges",
                 is_own ? self->type : edge_type);
    snprintf(piece.name, sizeof piece.name, "convs.%d.%s%s", self->layer, owner, name);
    piece.layer = self->layer;
    return CV_PUSH(*self->pieces, piece);
}

static cv_piece matrix(const lister *self, cv_weights weights, size_t rows, int type)
{
    size_t columns = cv_shape_width(self->shape, self->layer - 1, type);
    return (cv_piece){.rows = rows,
                      .columns = columns,
                      .weights = weights,
                      .input_type = self->layer == 0 ? type : CV_NO_TYPE,
                      .bound = self->shape->kind->initial_bound(columns, rows, false)};
}

static covey_status add_attention(const lister *self, const cv_term *term)
{
    static const char *const names[] = {"att_src", "att_dst"};
    size_t heads = self->shape->heads;
    size_t width = self->block->head_width;
    if (!term->adds_loop)
        CV_TRY(add(self, term->edge_type, "lin_dst.weight",
                   matrix(self, term->scoring[CV_TARGET], heads * width, self->type)));
    for (int end = CV_SOURCE; end <= CV_TARGET; end++)
        CV_TRY(add(self, term->edge_type, names[end],
                   (cv_piece){.rows = heads,
                              .columns = width,
                              .weights = {term->vectors[end], .out_step = width, .in_step = 1},
                              .is_stacked = true,
                              .input_type = CV_NO_TYPE,
                              .bound = cv_glorot_bound(heads, width, false)}));
    return COVEY_OK;
}

static covey_status add_block(const lister *self)
{
    const cv_layer_kind *kind = self->shape->kind;
    const cv_layer_block *block = self->block;
    for (const cv_term *term = block->terms; term < block->terms + block->term_count; term++) {
        bool is_own = term->edge_type == CV_OWN_TERM;
        bool is_shared = is_own && self->shape->is_fused && kind->matrices == 1;
        size_t rows = term->attends ? self->shape->heads * block->head_width : block->out;
        const char *name = kind->tensors[!is_own];
        if (is_own && kind->matrices == 1 && !cv_shape_is_typed(self->shape))
            name = "lin_r.weight";
        if (term->weights.at != CV_NO_WEIGHTS && !is_shared)
            CV_TRY(add(self, term->edge_type, name, matrix(self, term->weights, rows, term->type)));
        if (term->attends)
            CV_TRY(add_attention(self, term));
    }
    if (!block->term_count || block->bias == CV_NO_WEIGHTS)
        return COVEY_OK;
    return add(self, CV_OWN_TERM, kind->tensors[2],
               (cv_piece){.rows = block->out,
                          .weights = {block->bias, .out_step = 1},
                          .input_type = CV_NO_TYPE,
                          .bound = kind->initial_bound(block->terms[0].width, block->out, true)});
}

covey_status cv_pieces_list(const cv_shape *shape, cv_pieces *pieces)
{
    for (int l = 0; l < shape->depth; l++)
        for (int type = 0; type < shape->node_types; type++)
            CV_TRY(add_block(&(lister){shape, pieces, l, type, cv_shape_block(shape, l, type)}));
    return COVEY_OK;
}

/* One layer on top of embeddings starts near LightGCN's: it passes on the neighbours' embeddings,
 * and has yet to learn anything else. */
static void start_as_smoothing(const cv_shape *shape, float *parameters)
{
    size_t width = shape->outputs;
    for (size_t i = 0; i < shape->parameters; i++)
        parameters[i] *= SMOOTHING_NOISE;
    for (int type = 0; type < shape->node_types; type++) {
        const cv_layer_block *block = cv_shape_block(shape, 0, type);
        for (const cv_term *term = block->terms; term < block->terms + block->term_count; term++) {
            size_t rows = term->edge_type == CV_OWN_TERM ? 0
                          : term->attends                ? shape->heads * width
                                                         : width;
            for (size_t row = 0; row < rows; row++)
                parameters[term->weights.at + row * term->weights.out_step + term->width - width +
                           row % width] += 1;
        }
    }
}

/* A layer's values are drawn in turn: piece after piece, and in each column after column. */
covey_status cv_shape_initialise(const cv_shape *shape, uint64_t seed, float *parameters)
{
    cv_pieces pieces = {0};
    covey_status status = cv_pieces_list(shape, &pieces);
    uint64_t drawn = 0;
    for (size_t i = 0; i < pieces.count; i++) {
        const cv_piece *piece = &pieces.data[i];
        uint64_t key = cv_draw(cv_key(seed, CV_STREAM_WEIGHTS), (uint64_t)piece->layer);
        drawn = i && piece->layer == piece[-1].layer ? drawn : 0;
        for (size_t column = 0; column < CV_MAX(piece->columns, 1); column++)
            for (size_t row = 0; row < piece->rows; row++)
                parameters[cv_piece_place(piece, row, column)] =
                    (float)(piece->bound * (2 * cv_unit(cv_draw(key, drawn++)) - 1));
    }
    if (shape->adds_embedding && shape->depth == 1 && shape->kind->matrices)
        start_as_smoothing(shape, parameters);
    free(pieces.data);
    return status;
}
