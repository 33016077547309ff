/* The order of inference's stages, and their memory. */
#include "nn/infer/infer.h"

#include "nn/infer/job.h"

/* The embeddings that are pulled at a time. */
#define ROUND_BYTES ((size_t)8 << 20)

covey_status cv_nn_keep_sparse(covey_graph *graph, const cv_shape *shape, bool *is_sparse)
{
    *is_sparse = false;
    return shape->embedding || !shape->is_fused ? COVEY_OK
                                                : cv_graph_keep_sparse(graph, 0, is_sparse);
}

static size_t heads_of(const cv_infer_job *job, const cv_term *term)
{
    return term->attends ? job->shape->heads : 1;
}

static size_t widest_row(const cv_infer_job *job, int type, int layers, bool ends_unfinished)
{
    size_t widest = 1;
    for (int l = 0; l < layers; l++) {
        const cv_layer_block *block = cv_shape_block(job->shape, l, type);
        size_t terms = 0;
        for (const cv_term *term = block->terms; term < block->terms + block->term_count; term++)
            terms += term->width * heads_of(job, term);
        widest = CV_MAX(widest, ends_unfinished && l + 1 == layers ? terms : block->out);
    }
    return widest;
}

static covey_status list_tiles(cv_infer_job *job, int type)
{
    const covey_group *group = job->graph->group;
    const cv_sparse_features *sparse = &job->graph->nodes[type].sparse;
    cv_infer_nodes *nodes = &job->nodes[type];
    size_t features = job->shape->inputs[type].features;
    const covey_part_nodes *parts;
    size_t part_count;
    CV_TRY(covey_graph_own_nodes(job->graph, type, &parts, &part_count));
    for (size_t own = 0; own < part_count; nodes->count += parts[own++].count) {
        size_t p = (size_t)covey_group_rank(group) + own * (size_t)covey_group_workers(group);
        for (size_t row = 0; row < parts[own].count; row += CV_INFER_ROWS) {
            cv_infer_tile next = {.ids = parts[own].ids + row,
                                  .features =
                                      features ? parts[own].features + row * features : NULL,
                                  .first = nodes->count + row,
                                  .count = CV_MIN(parts[own].count - row, CV_INFER_ROWS)};
            if (sparse->bases)
                next.nonzeros = (const cv_nonzero *)(sparse->bases[p] + sparse->starts[p][row]);
            CV_TRY(CV_PUSH(nodes->tiles, next));
        }
    }
    nodes->factor_count = cv_factor_count(job->shape, type);
    return cv_own_factors_find(job->graph, job->shape, type, &nodes->factors);
}

static covey_status pull_embeddings(cv_infer_job *job, int type, const cv_inference *given)
{
    cv_infer_nodes *nodes = &job->nodes[type];
    cv_node_inputs inputs = job->shape->inputs[type];
    size_t round_tiles =
        ROUND_BYTES / (CV_INFER_ROWS * (inputs.embedding * sizeof(float) + 64)) + 1;
    int64_t most = (int64_t)nodes->tiles.count;
    int64_t *ids = NULL;
    CV_TRY(covey_group_allreduce(job->graph->group, COVEY_MAX, COVEY_INT64, 1, &most));
    covey_status status = CV_NEW(nodes->embeddings, nodes->count * inputs.embedding);
    CV_THEN(status, CV_NEW(ids, round_tiles * CV_INFER_ROWS));
    for (size_t first = 0, done = 0; status == COVEY_OK && first < (size_t)most;
         first += round_tiles) {
        size_t count = 0;
        for (size_t t = first; t < CV_MIN(first + round_tiles, nodes->tiles.count); t++)
            for (size_t i = 0; i < nodes->tiles.data[t].count; i++)
                ids[count++] = inputs.first_row + nodes->tiles.data[t].ids[i];
        status = given->pull(given->context, cv_ids_of(ids, count),
                             nodes->embeddings + done * inputs.embedding);
        done += count;
    }
    free(ids);
    return status;
}

static covey_status fold_vectors(const cv_infer_job *job, cv_infer_edges *edges, int end, size_t in)
{
    cv_weights weights = edges->term->scoring[end];
    size_t width = edges->block->head_width;
    CV_TRY(CV_RESERVE(edges->vectors[end], job->shape->heads * in));
    memset(edges->vectors[end].data, 0, job->shape->heads * in * sizeof(float));
    for (size_t c = 0; c < job->shape->heads * width; c++) {
        const float *row = job->parameters + weights.at + c * weights.out_step;
        float *sum = edges->vectors[end].data + c / width * in;
        job->kernels->sum_rows(&row, 1, in, job->parameters[edges->term->vectors[end] + c], sum,
                               sum);
    }
    return COVEY_OK;
}

static covey_status plan_edges(cv_infer_job *job, int type)
{
    const cv_layer_block *block = cv_shape_block(job->shape, job->layer, type);
    size_t column = 0;
    for (const cv_term *term = block->terms; term < block->terms + block->term_count; term++) {
        size_t heads = heads_of(job, term);
        column += term->width * heads;
        if (term->edge_type == CV_OWN_TERM)
            continue;
        cv_infer_edges *edges = &job->edges[term->edge_type];
        edges->term = term;
        edges->block = block;
        edges->column = job->is_unfinished ? column - term->width * heads : 0;
        edges->head_width = job->is_unfinished ? term->width : block->head_width;
        edges->width = edges->head_width * (job->is_unfinished ? 1 : heads);
        edges->stride = edges->width + (term->attends ? heads : 0);
        CV_TRY(CV_RESERVE(edges->messages, job->nodes[term->type].count * edges->stride));
        if (!term->attends)
            continue;
        CV_TRY(CV_RESERVE(edges->target_scores, job->nodes[type].count * heads));
        CV_TRY(fold_vectors(job, edges, CV_SOURCE, term->width));
        CV_TRY(
            fold_vectors(job, edges, CV_TARGET, cv_shape_width(job->shape, job->layer - 1, type)));
    }
    return COVEY_OK;
}

static covey_status add_bias(void *context, size_t task, int thread)
{
    (void)thread;
    const cv_infer_job *job = context;
    const cv_layer_block *block = cv_shape_block(job->shape, job->layer, job->type);
    const cv_infer_nodes *nodes = &job->nodes[job->type];
    const cv_infer_tile *tile = &nodes->tiles.data[task];
    const float *bias = job->parameters + block->bias;
    for (size_t node = tile->first; node < tile->first + tile->count; node++) {
        float *row = nodes->values + node * nodes->stride;
        if (block->is_activated)
            job->kernels->activate(bias, block->out, cv_dropout_of(0), 0, row);
        else
            job->kernels->sum_rows(&bias, 1, block->out, 1, row, row);
    }
    return COVEY_OK;
}

static covey_status run_layer(cv_infer_job *job, const bool *wanted)
{
    const cv_shape *shape = job->shape;
    cv_pool *pool = cv_group_pool(job->graph->group);
    for (int type = 0; type < shape->edge_types; type++)
        job->edges[type].term = NULL;
    for (int type = 0; type < shape->node_types; type++)
        CV_TRY(plan_edges(job, type));
    for (job->type = 0; job->type < shape->node_types; job->type++)
        CV_TRY(cv_pool_run(pool, job->nodes[job->type].tiles.count, cv_infer_send, job));
    for (job->type = 0; job->type < shape->edge_types; job->type++)
        if (job->edges[job->type].term)
            CV_TRY(cv_infer_receive(job, wanted));
    for (job->type = 0; !job->is_unfinished && job->type < shape->node_types; job->type++) {
        const cv_layer_block *block = cv_shape_block(shape, job->layer, job->type);
        if (block->term_count && block->bias != CV_NO_WEIGHTS)
            CV_TRY(cv_pool_run(pool, job->nodes[job->type].tiles.count, add_bias, job));
    }
    return COVEY_OK;
}

static covey_status mark_held_out(const cv_infer_job *job, cv_arena *arena, bool **wanted)
{
    int type = job->shape->output_types[0];
    const cv_array *splits = &job->graph->nodes[type].arrays[CV_NODE_SPLITS];
    CV_TRY(CV_ARENA_NEW(arena, *wanted, job->nodes[type].count));
    bool *next = *wanted;
    for (int part = 0; part < splits->pieces; part++)
        for (size_t row = 0; splits->bases[part] && row < splits->sizes[part]; row++)
            *next++ = splits->bases[part][row] >= COVEY_SPLIT_VAL;
    return COVEY_OK;
}

static covey_status run(cv_infer_job *job, const cv_inference *given, cv_arena *arena,
                        cv_outputs *outputs)
{
    const cv_shape *shape = job->shape;
    int layers = shape->depth - given->skips_last_layer;
    bool is_wide =
        given->may_leave_unfinished && !given->skips_last_layer && cv_outputs_are_wide(shape);
    bool *wanted = NULL;
    CV_TRY(cv_nn_keep_sparse(job->graph, shape, &(bool){false}));
    for (int type = 0; type < shape->node_types; type++) {
        cv_infer_nodes *nodes = &job->nodes[type];
        CV_TRY(list_tiles(job, type));
        nodes->stride = widest_row(job, type, layers, is_wide);
        if (!(nodes->values = cv_allocate(nodes->count, nodes->stride * sizeof(float))))
            return COVEY_ERR_MEMORY;
        if (shape->inputs[type].embedding)
            CV_TRY(pull_embeddings(job, type, given));
    }
    if (given->held_out_only)
        CV_TRY(mark_held_out(job, arena, &wanted));
    for (job->layer = 0; job->layer < layers; job->layer++) {
        job->is_unfinished = is_wide && job->layer + 1 == layers;
        CV_TRY(run_layer(job, job->layer + 1 == shape->depth ? wanted : NULL));
    }
    const cv_layer_block *last = cv_shape_block(shape, layers - 1, shape->output_types[0]);
    *outputs = (cv_outputs){.width = last->out,
                            .unfinished = is_wide ? last : NULL,
                            .heads = shape->heads,
                            .parameters = job->parameters};
    for (int end = CV_SOURCE; end <= CV_TARGET; end++) {
        outputs->values[end] = job->nodes[shape->output_types[end]].values;
        outputs->strides[end] = job->nodes[shape->output_types[end]].stride;
    }
    for (int end = CV_SOURCE; end <= CV_TARGET; end++)
        job->nodes[shape->output_types[end]].values = NULL;
    return COVEY_OK;
}

static void free_job(cv_infer_job *job)
{
    for (cv_infer_nodes *nodes = job->nodes; nodes < job->nodes + job->shape->node_types; nodes++) {
        free(nodes->tiles.data);
        free(nodes->values);
        free(nodes->embeddings);
        cv_arena_free(&nodes->factors.arena);
    }
    for (cv_infer_edges *edges = job->edges; edges < job->edges + job->shape->edge_types; edges++) {
        free(edges->messages.data);
        free(edges->target_scores.data);
        free(edges->vectors[CV_SOURCE].data);
        free(edges->vectors[CV_TARGET].data);
    }
    for (int slot = 0; slot <= job->threads; slot++)
        free(job->scratch[slot].data);
}

covey_status cv_infer(const cv_shape *shape, const float *parameters, const cv_inference *given,
                      cv_outputs *outputs)
{
    cv_arena arena = {0};
    cv_infer_job job = {.kernels = cv_kernels_for(cv_cpu_detect()),
                        .shape = shape,
                        .parameters = parameters,
                        .graph = given->graph,
                        .threads = cv_group_threads(given->graph->group)};
    covey_status status = CV_ARENA_NEW(&arena, job.nodes, (size_t)shape->node_types);
    CV_THEN(status, CV_ARENA_NEW(&arena, job.edges, (size_t)shape->edge_types));
    CV_THEN(status, CV_ARENA_NEW(&arena, job.scratch, (size_t)job.threads + 1));
    if (status == COVEY_OK) {
        status = run(&job, given, &arena, outputs);
        free_job(&job);
    }
    cv_arena_free(&arena);
    return status;
}
