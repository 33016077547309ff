#include "train/sage/trainer.h"

#include "base/control.h"
#include "base/file.h"
#include "base/random.h"
#include "group/group.h"
#include "train/sage/evaluate.h"
#include "train/sage/file.h"
#include "train/sage/gradient.h"

#include <inttypes.h>
#include <math.h>

#define ADAM_BLOCK 32768
#define EMBEDDING_DEVIATION 0.01

/* Part of the state, so its layout is part of the checkpoint format. */
typedef struct score {
    int64_t epoch;    /* 0 while no epoch has been validated */
    double values[2]; /* on the validation split, then the test split */
} score;

/* A batch's samples. There are two, so that one is drawn while the other is trained on. */
typedef struct loaded {
    covey_neighbor_sampler *sampler;
    int64_t step; /* -1 for none */
    CV_VECTOR(covey_seeds) seeds;
    CV_VECTOR(const covey_sample *) samples;
    cv_int64s targets; /* of the seed edges */
} loaded;

typedef struct sage {
    covey_group *group;
    covey_graph *graph;
    const cv_loop_options *loop;
    const cv_sage_options *options;
    const cv_sage_shape *shape;
    int64_t samples;
    const cv_kernels *kernels;
    bool has_sparse_features;
    cv_arena arena;

    float *parameters;
    uint64_t version; /* counts the steps begun, since a rollback repeats their numbers */
    float *moments[2];
    float *best_parameters;
    score best;

    loaded loads[2]; /* by the step's parity */
    const cv_batch *batch;
    cv_sage_space *spaces;       /* by thread */
    CV_VECTOR(void *) gradients; /* by slice of this worker, each followed by the slice's loss */
    float *gradient;
    cv_adam adam;

    cv_holdout holdout; /* for links */
    CV_VECTOR(cv_link) edges;

    /* With embeddings: the nodes of this worker's slices end to end, and a row for each. */
    covey_table *table;
    cv_int64s nodes;
    CV_VECTOR(size_t) node_starts;
    cv_floats embeddings;
    cv_floats embedding_gradients;
} sage;

static bool learns_links(const sage *self)
{
    return self->shape->task == CV_SAGE_LINK;
}

static covey_status add_state(void *context, covey_state *state)
{
    sage *self = context;
    size_t bytes = self->shape->parameters * sizeof(float);
    CV_TRY(covey_state_add_buffer(state, "parameters", self->parameters, bytes));
    CV_TRY(covey_state_add_buffer(state, "first moments", self->moments[0], bytes));
    CV_TRY(covey_state_add_buffer(state, "second moments", self->moments[1], bytes));
    CV_TRY(covey_state_add_buffer(state, "best parameters", self->best_parameters, bytes));
    if (self->table)
        CV_TRY(covey_state_add_table(state, "embeddings", self->table));
    return covey_state_add_buffer(state, "best score", &self->best, sizeof self->best);
}

static covey_status attach(void *context)
{
    sage *self = context;
    int first;
    int count;
    covey_group_slices(self->group, (int)self->loop->slices, &first, &count);
    while (self->gradients.count < (size_t)count) {
        float *gradient;
        CV_TRY(CV_ARENA_NEW(&self->arena, gradient, self->shape->parameters + 1));
        CV_TRY(CV_PUSH(self->gradients, gradient));
    }
    for (size_t i = 0; i < CV_COUNT(self->loads); i++) {
        self->loads[i].step = -1;
        CV_TRY(CV_RESERVE(self->loads[i].seeds, (size_t)count));
        CV_TRY(CV_RESERVE(self->loads[i].samples, (size_t)count));
    }
    CV_TRY(CV_RESERVE(self->node_starts, (size_t)count));
    CV_TRY(cv_sage_keep_sparse(self->graph, self->shape, &self->has_sparse_features));
    if (!learns_links(self))
        return COVEY_OK;
    CV_TRY(cv_holdout_attach(&self->holdout));
    if (cv_holdout_size(&self->holdout, COVEY_SPLIT_TRAIN) != self->samples)
        return cv_fail(COVEY_ERR_INPUT, "%s has changed since the command started",
                       self->graph->folder);
    return COVEY_OK;
}

/* Turns the numbers of training edges into their sources, and lists their targets. */
static covey_status load_edges(sage *self, int64_t *samples, size_t count, cv_int64s *targets)
{
    CV_TRY(CV_RESERVE(self->edges, count));
    CV_TRY(CV_RESERVE(*targets, count));
    CV_TRY(cv_holdout_pull(&self->holdout, samples, count, self->edges.data));
    for (size_t i = 0; i < count; i++) {
        samples[i] = self->edges.data[i].source;
        targets->data[i] = self->edges.data[i].target;
    }
    return COVEY_OK;
}

static covey_status load(sage *self, cv_batch *batch)
{
    loaded *into = &self->loads[batch->step % 2];
    size_t count = (size_t)batch->slice_count;
    size_t seeds = batch->starts[count];
    CV_TRY(learns_links(self)
               ? load_edges(self, batch->samples, seeds, &into->targets)
               : covey_graph_split_nodes(self->graph, 0, COVEY_SPLIT_TRAIN, seeds, batch->samples));
    for (size_t i = 0; i < count; i++)
        into->seeds.data[i] = (covey_seeds){
            .step = (uint64_t)batch->step,
            .slice = (uint64_t)batch->first_slice + i,
            .count = batch->starts[i + 1] - batch->starts[i],
            .ids = batch->samples + batch->starts[i],
            .targets = learns_links(self) ? into->targets.data + batch->starts[i] : NULL};
    CV_TRY(covey_neighbor_sample(into->sampler, into->seeds.data, count, into->samples.data));
    into->step = batch->step;
    return COVEY_OK;
}

static covey_status pull_embeddings(sage *self, const cv_batch *batch)
{
    self->nodes.count = 0;
    for (int slice = 0; slice < batch->slice_count; slice++) {
        const covey_sampled_nodes *nodes =
            covey_sample_nodes(self->loads[batch->step % 2].samples.data[slice], 0);
        size_t start = self->nodes.count;
        self->node_starts.data[slice] = start;
        CV_TRY(CV_RESIZE(self->nodes, start + nodes->count));
        memcpy(self->nodes.data + start, nodes->ids, nodes->count * sizeof *nodes->ids);
    }
    CV_TRY(CV_RESERVE(self->embeddings, self->nodes.count * self->shape->embedding));
    CV_TRY(CV_RESERVE(self->embedding_gradients, self->nodes.count * self->shape->embedding));
    return covey_table_pull(self->table, cv_ids_of(self->nodes.data, self->nodes.count),
                            self->embeddings.data);
}

static covey_status compute_slice(void *context, size_t slice, int thread)
{
    const sage *self = context;
    const cv_batch *batch = self->batch;
    const covey_sample *sample = self->loads[batch->step % 2].samples.data[slice];
    uint64_t step_key = cv_draw(cv_key(self->loop->seed, CV_STREAM_DROPOUT), (uint64_t)batch->step);
    cv_sage_pass pass = {.kernels = self->kernels,
                         .shape = self->shape,
                         .parameters = self->parameters,
                         .version = self->version,
                         .is_bf16 = self->options->precision == CV_BF16,
                         .has_sparse_features = self->has_sparse_features,
                         .nodes = covey_sample_nodes(sample, 0),
                         .edges = covey_sample_edges(sample, 0),
                         .dropout = self->options->dropout,
                         .dropout_key = cv_draw(step_key, (uint64_t)batch->first_slice + slice),
                         .loss_scale = 1 / (double)batch->size,
                         .pairs = covey_sample_pairs(sample),
                         .edge_count = batch->starts[slice + 1] - batch->starts[slice]};
    if (self->table) {
        size_t start = self->node_starts.data[slice] * self->shape->embedding;
        pass.embeddings = self->embeddings.data + start;
        pass.embedding_gradients = self->embedding_gradients.data + start;
    }
    float *gradient = self->gradients.data[slice];
    double loss;
    CV_TRY(cv_sage_gradient(&pass, &self->spaces[thread], gradient, &loss));
    gradient[self->shape->parameters] = (float)loss;
    cv_control_report_progress();
    return COVEY_OK;
}

static covey_status update_block(void *context, size_t block, int thread)
{
    (void)thread;
    const sage *self = context;
    size_t at = block * ADAM_BLOCK;
    self->kernels->adam(self->adam, self->gradient + at,
                        CV_MIN(self->shape->parameters - at, ADAM_BLOCK), self->moments[0] + at,
                        self->moments[1] + at, self->parameters + at);
    return COVEY_OK;
}

static covey_status take_step(void *context, cv_batch *batch, cv_batch *next, double *loss)
{
    sage *self = context;
    cv_pool *pool = self->group->pool;
    size_t count = self->shape->parameters;
    if (self->loads[batch->step % 2].step != batch->step)
        CV_TRY(load(self, batch));
    if (self->table)
        CV_TRY(pull_embeddings(self, batch));
    self->batch = batch;
    self->version++;
    cv_job computing;
    cv_failure loading = {0};
    cv_pool_start(pool, &computing, (size_t)batch->slice_count, compute_slice, self);
    if (next)
        cv_failure_keep(&loading, load(self, next));
    CV_TRY(cv_pool_finish(pool, &computing));
    CV_TRY(cv_failure_raise(&loading));
    CV_TRY(covey_group_sum_slices(self->group, (int)self->loop->slices, COVEY_FLOAT32, count + 1,
                                  self->gradients.data, self->gradient));
    *loss = self->gradient[count];
    if (self->table)
        CV_TRY(covey_table_update(self->table, cv_ids_of(self->nodes.data, self->nodes.count),
                                  self->embedding_gradients.data,
                                  self->options->embedding_learning_rate));

    double steps = (double)batch->step + 1;
    self->adam = (cv_adam){(float)(self->options->learning_rate / (1 - pow(CV_ADAM_BETA1, steps))),
                           (float)(1 / sqrt(1 - pow(CV_ADAM_BETA2, steps))),
                           (float)self->options->weight_decay};
    return cv_pool_run(pool, (count + ADAM_BLOCK - 1) / ADAM_BLOCK, update_block, self);
}

static cv_sage_evaluation evaluation_of(const sage *self)
{
    return (cv_sage_evaluation){self->graph, &self->holdout, self->shape, self->parameters,
                                self->table};
}

/* On the validation split, and on the test split. */
static const char *const *score_names(const sage *self)
{
    static const char *const names[2][2] = {{"val_accuracy", "test_accuracy"},
                                            {"val_auc", "test_auc"}};
    return names[self->shape->task];
}

static covey_status end_epoch(void *context, covey_state *state, int64_t epochs)
{
    sage *self = context;
    cv_sage_evaluation evaluation = evaluation_of(self);
    score now = {.epoch = epochs};
    if (cv_sage_held_out(&evaluation, COVEY_SPLIT_VAL) == 0)
        return COVEY_OK;
    CV_TRY(cv_sage_evaluate(&evaluation, now.values));
    if (self->best.epoch == 0 || now.values[0] > self->best.values[0]) {
        self->best = now;
        memcpy(self->best_parameters, self->parameters, self->shape->parameters * sizeof(float));
        if (self->table)
            CV_TRY(covey_table_snapshot(self->table));
    }
    covey_state_log(state, "validation", score_names(self), now.values, 1);
    return COVEY_OK;
}

static covey_status pull_kept(void *context, covey_ids ids, float *rows)
{
    const sage *self = context;
    return (self->best.epoch ? covey_table_pull_snapshot : covey_table_pull)(self->table, ids,
                                                                             rows);
}

static covey_status finish(void *context, json_t *metrics)
{
    sage *self = context;
    cv_sage_evaluation evaluation = evaluation_of(self);
    score kept = self->best.epoch ? self->best : (score){0, {NAN, NAN}};
    if (kept.epoch)
        json_object_set_new(metrics, "best_epoch", json_integer(kept.epoch - 1));
    else if (cv_sage_held_out(&evaluation, COVEY_SPLIT_VAL) ||
             cv_sage_held_out(&evaluation, COVEY_SPLIT_TEST))
        CV_TRY(cv_sage_evaluate(&evaluation, kept.values));
    for (int which = 0; which < 2; which++)
        if (!isnan(kept.values[which]))
            json_object_set_new(metrics, score_names(self)[which], json_real(kept.values[which]));
    char path[CV_PATH_MAX];
    CV_TRY(cv_path(path, "%s/" CV_MODEL_FILE, self->loop->run_folder));
    cv_sage_weights weights = {self->shape, kept.epoch ? self->best_parameters : self->parameters,
                               pull_kept, self};
    return cv_sage_save(path, self->graph, &weights);
}

static covey_status create_table(sage *self)
{
    const covey_node_type *nodes = covey_graph_node_type(self->graph, 0);
    covey_table_options options = COVEY_TABLE_OPTIONS_INIT;
    options.rows = nodes->count;
    options.width = (int)self->shape->embedding;
    options.optimizer = (covey_optimizer)self->options->embedding_optimizer;
    options.seed = self->loop->seed;
    options.deviation = EMBEDDING_DEVIATION;
    options.snapshots = learns_links(self) ? self->options->held_out.val > 0
                                           : nodes->split_counts[COVEY_SPLIT_VAL] > 0;
    return covey_table_create(self->group, &options, &self->table);
}

static covey_status set_up(sage *self)
{
    size_t count = self->shape->parameters;
    CV_TRY(CV_ARENA_NEW(&self->arena, self->parameters, count));
    CV_TRY(CV_ARENA_NEW(&self->arena, self->moments[0], count));
    CV_TRY(CV_ARENA_NEW(&self->arena, self->moments[1], count));
    CV_TRY(CV_ARENA_NEW(&self->arena, self->best_parameters, count));
    CV_TRY(CV_ARENA_NEW(&self->arena, self->gradient, count + 1));
    CV_TRY(CV_ARENA_NEW(&self->arena, self->spaces, (size_t)self->group->threads));
    cv_sage_initialise(self->shape, self->loop->seed, self->parameters);
    covey_sampling_options sampling = COVEY_SAMPLING_OPTIONS_INIT;
    sampling.hops = self->options->depth;
    sampling.fanouts = self->options->fanouts;
    sampling.seed = self->loop->seed;
    sampling.node_features = true;
    self->graph->sends_bf16 = self->options->precision == CV_BF16;
    sampling.labels = !learns_links(self);
    if (learns_links(self)) {
        sampling.negatives = (int)self->options->negatives;
        sampling.hide_seed_edges = true;
    }
    for (size_t i = 0; i < CV_COUNT(self->loads); i++)
        CV_TRY(covey_neighbor_sampler_create(self->graph, &sampling, &self->loads[i].sampler));
    return self->shape->embedding ? create_table(self) : COVEY_OK;
}

covey_status cv_sage_train(covey_group *group, covey_graph *graph, const cv_loop_options *loop,
                           const cv_sage_options *options, const cv_sage_plan *plan)
{
    sage self = {.group = group,
                 .graph = graph,
                 .loop = loop,
                 .options = options,
                 .shape = &plan->shape,
                 .samples = plan->samples,
                 .holdout = {graph, options->held_out},
                 .kernels = cv_kernels_for(cv_cpu_detect())};
    cv_trainer trainer = {&self,     plan->samples, &plan->settings, add_state,     attach,
                          take_step, end_epoch,     finish,          .loss_unit = 1};
    covey_status status = set_up(&self);
    CV_THEN(status, cv_train(group, loop, &trainer));
    for (int thread = 0; self.spaces && thread < group->threads; thread++)
        cv_sage_space_free(&self.spaces[thread]);
    for (size_t i = 0; i < CV_COUNT(self.loads); i++) {
        covey_neighbor_sampler_destroy(self.loads[i].sampler);
        free(self.loads[i].seeds.data);
        free(self.loads[i].samples.data);
        free(self.loads[i].targets.data);
    }
    cv_holdout_free(&self.holdout);
    covey_table_destroy(self.table);
    free(self.edges.data);
    free(self.nodes.data);
    free(self.node_starts.data);
    free(self.embeddings.data);
    free(self.embedding_gradients.data);
    free(self.gradients.data);
    cv_arena_free(&self.arena);
    return status;
}
