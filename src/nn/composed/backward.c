#include "nn/composed/pass.h"

/* Whose gradient is being gathered: the rows that a layer gave a type, or its embeddings. */
typedef struct gathering {
    int layer;
    int type;
    cv_op_tile to;
} gathering;

static covey_status spread_scores(cv_composer *self, const cv_term_room *room, int end,
                                  size_t column, cv_op_tile to)
{
    size_t count = room->attention.counts[end];
    if (to.first >= count)
        return COVEY_OK;
    cv_op_triple spread = {.rows = {NULL, to.values, to.stride, to.width},
                           .count = CV_MIN(to.count, count - to.first),
                           .heads = room->edges.heads,
                           .vectors = floats_in(&room->vectors[end]) + column,
                           .vector_stride = column + to.width,
                           .numbers = room->attention.score_gradients[end] + to.first,
                           .number_stride = count};
    return CV_OP(self, spread_rows, spread.count * to.width, &spread);
}

static covey_status gather_from_map(cv_composer *self, const gathering *job, int l, int type,
                                    size_t m)
{
    const cv_layer_block *block = cv_shape_block(self->shape, l, type);
    const cv_block_room *rooms = room_of(self, l, type);
    const cv_map *map = &block->maps[m];
    for (const cv_term *term = map->terms; term < map->terms + map->term_count; term++) {
        const cv_term_room *room = &rooms->terms[term - block->terms];
        if (CV_MAX(term->layer, CV_INPUTS) != job->layer)
            continue;
        /* Features come before the embedding, and get no gradient. */
        size_t column = cv_shape_width(self->shape, term->layer, job->type) - job->to.width;
        if (term->attends && type == job->type)
            CV_TRY(spread_scores(self, room, CV_TARGET, column, job->to));
        if (term->type != job->type)
            continue;
        if (term->attends)
            CV_TRY(spread_scores(self, room, CV_SOURCE, column, job->to));
        cv_aggregate_back_args back = {.from =
                                           term_tile(&rooms->maps[m].gradients, map, term, 0, 0),
                                       .edges = room->edges,
                                       .scale = term_scale(block, map),
                                       .to = job->to};
        back.from.values += column;
        CV_TRY(CV_OP(self, aggregate_back, job->to.count * job->to.width, &back));
    }
    return COVEY_OK;
}

/* Only the next layer reads a layer's rows, but any layer may read the embeddings. */
static covey_status gather(cv_composer *self, const gathering *job, size_t cleared_rows)
{
    const cv_shape *shape = self->shape;
    self->ops->clear(self->space, job->to.values, cleared_rows * job->to.stride * sizeof(float));
    for (int l = job->layer + 1; l < (job->layer < 0 ? shape->depth : job->layer + 2); l++)
        for (int type = 0; type < shape->node_types; type++)
            for (size_t m = 0; m < cv_shape_block(shape, l, type)->map_count; m++)
                CV_TRY(gather_from_map(self, job, l, type, m));
    return COVEY_OK;
}

static covey_status multiply_back(cv_composer *self, const cv_layer_block *block, const cv_map *map,
                                  const cv_map_room *room, cv_op_tile above)
{
    size_t width = head_width(block, map);
    size_t stride = map->weights.out_step;
    for (size_t head = 0; head < map->heads; head++) {
        size_t inputs = above.first * map_stride(map) + head * stride;
        size_t weights = map->weights.at + head * width * stride;
        cv_matrix tile = {.values = above.values + head_column(block, head),
                          .stride = above.stride};
        cv_product to_inputs = {.rows = padded_count(self, above.count),
                                .inner = width,
                                .columns = map->trained,
                                .a = tile,
                                .b = {.values = self->network->parameters + weights,
                                      .stride = stride,
                                      .version = self->network->version},
                                .c_stride = map_stride(map)};
        tile.transposed = true;
        cv_product to_weights = {
            .rows = width,
            .inner = to_inputs.rows,
            .columns = map->width,
            .a = tile,
            .b = {.values = floats_in(&room->inputs) + inputs, .stride = map_stride(map)},
            .add = true,
            .c = self->pass->gradient + weights,
            .c_stride = stride};
        CV_TRY(self->ops->multiply(self->space, to_weights, true));
        if (!map->trained)
            continue;
        to_inputs.c = floats_in(&room->gradients) + inputs;
        CV_TRY(self->ops->multiply(self->space, to_inputs, true));
    }
    return COVEY_OK;
}

static covey_status map_back(cv_composer *self, const cv_layer_block *block, cv_block_room *rooms,
                             size_t m, cv_op_tile above)
{
    const cv_map *map = &block->maps[m];
    const cv_term *term = map->terms;
    if (map->weights.at == CV_NO_WEIGHTS) {
        cv_aggregate_args copy = {
            .from = {NULL, above.values, above.stride, above.width},
            .edges = {.count = above.count, .heads = 1},
            .scale = 1,
            .to = term_tile(&rooms->maps[m].gradients, map, term, above.first, above.count)};
        copy.to.first = 0;
        return CV_OP(self, aggregate, above.count * above.width, &copy);
    }
    CV_TRY(multiply_back(self, block, map, &rooms->maps[m], above));
    if (!term->attends)
        return COVEY_OK;
    const cv_term_room *room = &rooms->terms[term - block->terms];
    cv_dot_edges_args dots = {
        .rows = rows_from(self, term->layer, term->type),
        .edges = room->edges,
        .gradients = term_tile(&rooms->maps[m].gradients, map, term, above.first, above.count),
        .scale = term_scale(block, map),
        .slopes = room->attention.slopes};
    return CV_OP(self, dot_edges, above.count * map->heads, &dots);
}

/* From an end's scores to its folded vectors, and from those to its matrix and its own vector. */
static covey_status unfold(cv_composer *self, const cv_layer_block *block, const cv_term *term,
                           const cv_term_room *room, int end, cv_op_rows rows)
{
    size_t heads = room->edges.heads;
    CV_TRY(reserve_words(self, &self->vector_gradients, heads * rows.width));
    cv_op_triple sum = {.rows = rows,
                        .count = room->attention.counts[end],
                        .heads = heads,
                        .vectors = floats_in(&self->vector_gradients),
                        .vector_stride = rows.width,
                        .numbers = room->attention.score_gradients[end],
                        .number_stride = room->attention.counts[end]};
    self->ops->clear(self->space, sum.vectors, heads * rows.width * sizeof(float));
    CV_TRY(CV_OP(self, weigh_rows, heads * rows.width, &sum));
    for (size_t head = 0; head < heads; head++) {
        cv_op_triple given =
            scoring_of(block, term, end, head, rows.width, self->network->parameters);
        cv_op_triple slopes = scoring_of(block, term, end, head, rows.width, self->pass->gradient);
        given.vectors = sum.vectors + head * rows.width;
        cv_op_triple to_vector = given;
        cv_op_triple to_matrix = given;
        to_vector.numbers = slopes.numbers;
        to_matrix.rows = slopes.rows;
        CV_TRY(CV_OP(self, dot_rows, given.count, &to_vector));
        CV_TRY(CV_OP(self, spread_rows, given.count * rows.width, &to_matrix));
    }
    return COVEY_OK;
}

static covey_status attention_back(cv_composer *self, int l, int type, const cv_term *term,
                                   const cv_term_room *room)
{
    const cv_layer_block *block = cv_shape_block(self->shape, l, type);
    const cv_op_attention *attention = &room->attention;
    size_t heads = room->edges.heads;
    CV_TRY(CV_OP(self, attend_back, heads * attention->counts[CV_TARGET], attention));
    CV_TRY(CV_OP(self, sum_slopes, heads * attention->counts[CV_SOURCE], attention));
    CV_TRY(unfold(self, block, term, room, CV_SOURCE, rows_from(self, l - 1, term->type)));
    return unfold(self, block, term, room, CV_TARGET, rows_from(self, l - 1, type));
}

static covey_status prepare_term(cv_composer *self, const cv_term *term, cv_term_room *room)
{
    cv_op_edges *edges = &room->edges;
    size_t rows = count_of(self, term->layer, term->type);
    if (!edges->offsets || !(term->attends || cv_term_is_trained(self->shape, term)))
        return COVEY_OK;
    CV_TRY(reserve_words(self, &room->starts, rows + 2));
    CV_TRY(reserve_words(self, &room->readers, edges->count));
    CV_TRY(self->ops->list_readers(self->space, edges, rows, (uint32_t *)room->starts.data,
                                   (uint32_t *)room->readers.data));
    edges->starts = (const uint32_t *)room->starts.data;
    edges->readers = (const uint32_t *)room->readers.data;
    if (!term->attends)
        return COVEY_OK;
    CV_TRY(reserve_words(self, &room->slopes, edges->heads * edges->count));
    room->attention.edges = *edges;
    room->attention.slopes = floats_in(&room->slopes);
    for (int end = CV_SOURCE; end <= CV_TARGET; end++) {
        CV_TRY(reserve_words(self, &room->score_gradients[end],
                             edges->heads * room->attention.counts[end]));
        room->attention.score_gradients[end] = floats_in(&room->score_gradients[end]);
    }
    return COVEY_OK;
}

/* The gradient of a tile's outputs, from before their activation. */
static covey_status gradient_of(cv_composer *self, int l, int type, cv_op_tile outputs,
                                cv_op_tile *tile)
{
    cv_bytes *gradients = &room_of(self, l, type)->gradients;
    size_t rows = padded_count(self, outputs.count);
    *tile = outputs;
    if (l + 1 == self->shape->depth) {
        tile->values = floats_in(gradients) + tile->first * tile->stride;
        return COVEY_OK;
    }
    CV_TRY(reserve_words(self, gradients, rows * tile->stride));
    tile->values = floats_in(gradients);
    CV_TRY(gather(self, &(gathering){l, type, *tile}, rows));
    cv_activate_back_args back = {outputs.values, marks_of(room_of(self, l, type), outputs),
                                  cv_dropout_of(self->network->dropout).scale, *tile};
    bool is_activated = cv_shape_block(self->shape, l, type)->is_activated;
    return CV_OP(self, activate_back, is_activated ? tile->count * tile->width : 0, &back);
}

static covey_status block_back(cv_composer *self, int l, int type)
{
    const cv_layer_block *block = cv_shape_block(self->shape, l, type);
    cv_block_room *room = room_of(self, l, type);
    size_t nodes = count_of(self, l, type);
    for (size_t t = 0; t < block->term_count; t++)
        CV_TRY(prepare_term(self, &block->terms[t], &room->terms[t]));
    for (size_t m = 0; m < block->map_count; m++)
        if (block->maps[m].trained)
            CV_TRY(reserve_words(self, &room->maps[m].gradients,
                                 padded_count(self, nodes) * map_stride(&block->maps[m])));
    for (size_t first = 0; first < nodes; first += self->ops->tile_rows) {
        size_t count = CV_MIN(nodes - first, self->ops->tile_rows);
        cv_op_tile above;
        CV_TRY(
            gradient_of(self, l, type, tile_of(&room->outputs, block->out, first, count), &above));
        for (size_t m = 0; m < block->map_count; m++)
            CV_TRY(map_back(self, block, room, m, above));
        if (block->bias == CV_NO_WEIGHTS)
            continue;
        cv_op_triple sum = {.rows = {NULL, above.values, above.stride, above.width},
                            .count = count,
                            .heads = 1,
                            .vectors = self->pass->gradient + block->bias};
        CV_TRY(CV_OP(self, weigh_rows, above.width, &sum));
    }
    for (size_t t = 0; t < block->term_count; t++)
        if (block->terms[t].attends)
            CV_TRY(attention_back(self, l, type, &block->terms[t], &room->terms[t]));
    return COVEY_OK;
}

static covey_status embeddings_back(cv_composer *self, int type)
{
    size_t width = self->shape->inputs[type].embedding;
    size_t nodes = width ? count_of(self, CV_INPUTS, type) : 0;
    for (size_t first = 0; first < nodes; first += self->ops->tile_rows) {
        cv_op_tile tile = {.values = self->pass->nodes[type].embedding_gradients + first * width,
                           .stride = width,
                           .width = width,
                           .first = first,
                           .count = CV_MIN(nodes - first, self->ops->tile_rows)};
        CV_TRY(gather(self, &(gathering){CV_INPUTS, type, tile}, tile.count));
    }
    return COVEY_OK;
}

covey_status cv_composed_backward(cv_nn_space *space, int l)
{
    cv_composer *self = space->state;
    for (int type = 0; type < self->shape->node_types; type++)
        CV_TRY(block_back(self, l, type));
    for (int type = 0; l == 0 && type < self->shape->node_types; type++)
        CV_TRY(embeddings_back(self, type));
    return COVEY_OK;
}
