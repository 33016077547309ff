#include "nn/composed/pass.h"

static covey_status make_rooms(cv_composer *self)
{
    const cv_shape *shape = self->shape;
    cv_arena *arena = &self->space->arena;
    CV_TRY(CV_ARENA_NEW(arena, self->joined, (size_t)shape->node_types));
    CV_TRY(CV_ARENA_NEW(arena, self->blocks, (size_t)(shape->depth * shape->node_types)));
    for (int i = 0; i < shape->depth * shape->node_types; i++) {
        CV_TRY(CV_ARENA_NEW(arena, self->blocks[i].terms, shape->blocks[i].term_count));
        CV_TRY(CV_ARENA_NEW(arena, self->blocks[i].maps, shape->blocks[i].map_count));
    }
    return COVEY_OK;
}

static covey_status join_inputs(cv_composer *self, int type)
{
    const cv_pass_nodes *nodes = &self->pass->nodes[type];
    size_t features = self->shape->inputs[type].features;
    size_t width = cv_shape_width(self->shape, CV_INPUTS, type);
    size_t count = count_of(self, CV_INPUTS, type);
    cv_op_rows halves[] = {{nodes->feature_rows, nodes->features, features, features},
                           rows_from(self, CV_EMBEDDINGS, type)};
    CV_TRY(reserve_words(self, &self->joined[type], count * width));
    for (size_t i = 0; i < CV_COUNT(halves); i++) {
        cv_aggregate_args copy = {.from = halves[i],
                                  .edges = {.count = count, .heads = 1},
                                  .scale = 1,
                                  .to = {.values = floats_in(&self->joined[type]) + i * features,
                                         .stride = width,
                                         .width = halves[i].width,
                                         .count = count}};
        CV_TRY(CV_OP(self, aggregate, count * halves[i].width, &copy));
    }
    return COVEY_OK;
}

static covey_status begin(cv_composer *self, cv_nn_space *space)
{
    self->space = space;
    self->ops = space->backend->ops;
    self->network = space->network;
    self->shape = space->network->shape;
    self->pass = space->passes;
    if (!self->blocks)
        CV_TRY(make_rooms(self));
    for (int type = 0; type < self->shape->node_types; type++)
        if (self->shape->inputs[type].features && self->shape->inputs[type].embedding)
            CV_TRY(join_inputs(self, type));
    return COVEY_OK;
}

static covey_status list_edges(cv_composer *self, int l, size_t nodes, const cv_term *term,
                               cv_term_room *room)
{
    const cv_pass_edges *sampled = &self->pass->edges[term->edge_type];
    size_t count = term->adds_loop ? nodes : 0;
    for (int hop = 0; hop < self->shape->depth - l; hop++)
        count += (size_t)sampled->counts[hop];
    CV_TRY(reserve_words(self, &room->offsets, 2 * (nodes + 1)));
    CV_TRY(reserve_words(self, &room->neighbors, count));
    CV_TRY(reserve_words(self, &room->centers, count));
    room->edges = (cv_op_edges){.offsets = (int64_t *)room->offsets.data,
                                .neighbors = (int32_t *)room->neighbors.data,
                                .centers = (int32_t *)room->centers.data,
                                .count = count,
                                .heads = term->attends ? self->shape->heads : 1};
    cv_list_edges_args list = {sampled->offsets, sampled->neighbors, term->adds_loop, room->edges};
    return CV_OP(self, list_edges, nodes, &list);
}

static covey_status score_end(cv_composer *self, int l, int type, const cv_term *term, int end,
                              cv_term_room *room)
{
    const cv_layer_block *block = cv_shape_block(self->shape, l, type);
    size_t heads = self->shape->heads;
    size_t count = end == CV_SOURCE ? count_of(self, l - 1, term->type) : count_of(self, l, type);
    cv_op_rows rows = rows_from(self, l - 1, end == CV_SOURCE ? term->type : type);
    CV_TRY(reserve_words(self, &room->vectors[end], heads * rows.width));
    CV_TRY(reserve_words(self, &room->scores[end], heads * count));
    self->ops->clear(self->space, room->vectors[end].data, heads * rows.width * sizeof(float));
    for (size_t head = 0; head < heads; head++) {
        cv_op_triple fold =
            scoring_of(block, term, end, head, rows.width, self->network->parameters);
        fold.vectors = floats_in(&room->vectors[end]) + head * rows.width;
        CV_TRY(CV_OP(self, weigh_rows, rows.width, &fold));
    }
    cv_op_triple score = {.rows = rows,
                          .count = count,
                          .heads = heads,
                          .vectors = floats_in(&room->vectors[end]),
                          .vector_stride = rows.width,
                          .numbers = floats_in(&room->scores[end]),
                          .number_stride = count};
    room->attention.counts[end] = count;
    room->attention.scores[end] = score.numbers;
    return CV_OP(self, dot_rows, count * heads, &score);
}

/* `what` is a node type, or an edge type after all possible node types. */
static uint64_t dropout_key(const cv_composer *self, int l, int what)
{
    return cv_draw(self->pass->dropout_key, (uint64_t)what * COVEY_MAX_HOPS + (uint64_t)l);
}

/* Lists a term's edges, and gives each its share. */
static covey_status weigh_edges(cv_composer *self, int l, int type, const cv_term *term,
                                cv_term_room *room)
{
    const cv_factors *factors = self->pass->nodes[type].factors;
    size_t nodes = count_of(self, l, type);
    room->edges = (cv_op_edges){.count = nodes, .heads = 1};
    if (term->edge_type != CV_OWN_TERM)
        CV_TRY(list_edges(self, l, nodes, term, room));
    else if (!factors || term->layer == CV_EMBEDDINGS)
        return COVEY_OK;
    CV_TRY(reserve_words(self, &room->shares, room->edges.heads * room->edges.count));
    room->edges.shares = floats_in(&room->shares);
    if (!term->attends) {
        cv_share_edges_args share = {.edges = room->edges,
                                     .factors = {self->pass->nodes[term->type].factors,
                                                 factors ? factors + term->factors : NULL},
                                     .steps = {cv_factor_count(self->shape, term->type),
                                               cv_factor_count(self->shape, type)}};
        return CV_OP(self, share_edges, nodes, &share);
    }
    cv_dropout dropout = cv_dropout_of(self->network->dropout);
    CV_TRY(reserve_words(self, &room->softmax,
                         dropout.threshold ? room->edges.heads * room->edges.count : 0));
    room->attention =
        (cv_op_attention){.edges = room->edges,
                          .has_loop = term->adds_loop,
                          .dropout = dropout,
                          .key = dropout_key(self, l, COVEY_MAX_TYPES + term->edge_type),
                          .softmax = floats_in(dropout.threshold ? &room->softmax : &room->shares)};
    CV_TRY(score_end(self, l, type, term, CV_SOURCE, room));
    CV_TRY(score_end(self, l, type, term, CV_TARGET, room));
    return CV_OP(self, attend, nodes * room->edges.heads, &room->attention);
}

/* The first map has all outputs to write, and the others add to them. */
static covey_status apply_map(cv_composer *self, const cv_layer_block *block,
                              const cv_block_room *room, size_t m, cv_op_tile outputs)
{
    const cv_map *map = &block->maps[m];
    const cv_bytes *inputs = &room->maps[m].inputs;
    bool is_plain = map->weights.at == CV_NO_WEIGHTS;
    for (const cv_term *term = map->terms; term < map->terms + map->term_count; term++) {
        cv_aggregate_args mean = {
            .from = rows_from(self, term->layer, term->type),
            .edges = room->terms[term - block->terms].edges,
            .scale = term_scale(block, map),
            .adds = is_plain && term > block->terms,
            .to = is_plain ? outputs : term_tile(inputs, map, term, outputs.first, outputs.count)};
        CV_TRY(CV_OP(self, aggregate, outputs.count * map->heads * term->width, &mean));
    }
    size_t width = head_width(block, map);
    for (size_t head = 0; !is_plain && head < map->heads; head++) {
        size_t stride = map->weights.out_step;
        cv_product product = {
            .rows = padded_count(self, outputs.count),
            .inner = map->width,
            .columns = width,
            .a = {.values = floats_in(inputs) + outputs.first * map_stride(map) + head * stride,
                  .stride = map_stride(map)},
            .b = {.values = self->network->parameters + map->weights.at + head * width * stride,
                  .stride = stride,
                  .transposed = true,
                  .version = self->network->version},
            .add = m > 0 || (head > 0 && block->averages_heads),
            .c = outputs.values + head_column(block, head),
            .c_stride = outputs.stride};
        CV_TRY(self->ops->multiply(self->space, product, false));
    }
    return COVEY_OK;
}

static covey_status run_block(cv_composer *self, int l, int type)
{
    const cv_layer_block *block = cv_shape_block(self->shape, l, type);
    cv_block_room *room = room_of(self, l, type);
    size_t nodes = count_of(self, l, type);
    size_t rows = padded_count(self, nodes);
    CV_TRY(reserve_words(self, &room->outputs, rows * cv_float_stride(block->out)));
    CV_TRY(reserve_words(self, &room->marks, nodes * cv_mask_count(block->out)));
    for (size_t t = 0; t < block->term_count; t++)
        CV_TRY(weigh_edges(self, l, type, &block->terms[t], &room->terms[t]));
    for (size_t m = 0; m < block->map_count; m++)
        if (block->maps[m].weights.at != CV_NO_WEIGHTS)
            CV_TRY(reserve_words(self, &room->maps[m].inputs, rows * map_stride(&block->maps[m])));
    for (size_t first = 0; first < nodes; first += self->ops->tile_rows) {
        cv_op_tile outputs =
            tile_of(&room->outputs, block->out, first, CV_MIN(nodes - first, self->ops->tile_rows));
        for (size_t m = 0; m < block->map_count; m++)
            CV_TRY(apply_map(self, block, room, m, outputs));
        if (block->bias == CV_NO_WEIGHTS)
            continue;
        cv_activate_args activate = {.bias = self->network->parameters + block->bias,
                                     .is_activated = block->is_activated,
                                     .dropout = cv_dropout_of(self->network->dropout),
                                     .key = dropout_key(self, l, type),
                                     .rows = outputs,
                                     .marks = marks_of(room, outputs)};
        CV_TRY(CV_OP(self, activate, outputs.count * outputs.width, &activate));
    }
    return COVEY_OK;
}

covey_status cv_composed_forward(cv_nn_space *space, int l)
{
    cv_composer *self = space->state;
    if (l == 0)
        CV_TRY(begin(self, space));
    for (int type = 0; type < self->shape->node_types; type++)
        if (cv_shape_block(self->shape, l, type)->term_count)
            CV_TRY(run_block(self, l, type));
    return COVEY_OK;
}

covey_status cv_composed_loss(cv_nn_space *space, const cv_nn_loss *loss)
{
    cv_composer *self = space->state;
    const cv_shape *shape = self->shape;
    float *gradient = self->pass->gradient;
    cv_loss_rows rows = {.width = shape->outputs,
                         .stride = cv_float_stride(shape->outputs),
                         .scratch = &space->scratch};
    for (int end = CV_SOURCE; end <= CV_TARGET; end++) {
        cv_block_room *room = room_of(self, shape->depth - 1, shape->output_types[end]);
        rows.counts[end] = count_of(self, shape->depth - 1, shape->output_types[end]);
        size_t values = padded_count(self, rows.counts[end]) * rows.stride;
        CV_TRY(reserve_words(self, &room->gradients, values));
        self->ops->clear(space, room->gradients.data, values * sizeof(float));
        rows.outputs[end] = floats_in(&room->outputs);
        rows.gradients[end] = floats_in(&room->gradients);
    }
    self->ops->clear(space, gradient, shape->parameters * sizeof *gradient);
    return cv_nn_loss_by_copy(space, loss, self->pass, &rows, gradient + shape->parameters);
}
