#include "train/sage/trainer.h"

#include "base/control.h"
#include "base/file.h"
#include "base/random.h"
#include "group/group.h"
#include "train/sage/gradient.h"
#include "train/sage/infer.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#define ADAM_BLOCK 32768

covey_status cv_sage_check_graph(const covey_graph *graph, const char *name)
{
    const covey_graph_info *info = covey_graph_describe(graph);
    if (info->node_type_count > 1 || info->edge_type_count > 1)
        return cv_fail(COVEY_ERR_INPUT,
                       "%s: GraphSAGE takes one type of node and of edge, and this "
                       "graph has %d and %d",
                       name, info->node_type_count, info->edge_type_count);
    if (covey_graph_node_type(graph, 0)->features == 0)
        return cv_fail(COVEY_ERR_INPUT,
                       "%s: the nodes have no features; import the graph with --features", name);
    return COVEY_OK;
}

covey_status cv_sage_plan_make(const covey_graph *graph, const char *name,
                               const cv_loop_options *loop, const cv_sage_options *options,
                               cv_sage_plan *plan)
{
    const covey_node_type *nodes = covey_graph_node_type(graph, 0);
    CV_TRY(cv_sage_check_graph(graph, name));
    if (nodes->classes < 2)
        return cv_fail(COVEY_ERR_INPUT,
                       "%s: the nodes have %s; import the graph with --nodes and "
                       "--label-column",
                       name, nodes->classes ? "only one class" : "no labels");
    plan->samples = nodes->split_counts[COVEY_SPLIT_TRAIN];
    if (plan->samples == 0)
        return cv_fail(COVEY_ERR_INPUT, "%s: no labelled node has the split \"train\"", name);
    CV_TRY(cv_sage_shape_make(options->depth, (size_t)nodes->features, (size_t)options->hidden,
                              (size_t)nodes->classes, &plan->shape));
    char fanouts[COVEY_MAX_HOPS * 12];
    size_t used = 0;
    for (int hop = 0; hop < options->depth; hop++)
        used += (size_t)snprintf(fanouts + used, sizeof fanouts - used, "%s%d", hop ? "," : "",
                                 options->fanouts[hop]);
    cv_settings *settings = &plan->settings;
    cv_settings_add(settings, "the trainer", "sage");
    cv_settings_add(settings, "the graph's fingerprint", "%s",
                    covey_graph_describe(graph)->fingerprint);
    cv_settings_add(settings, "--fanout", "%s", fanouts);
    cv_settings_add(settings, "--hidden", "%" PRId64, options->hidden);
    cv_settings_add_number(settings, "--dropout", options->dropout);
    cv_settings_add_number(settings, "--lr", options->learning_rate);
    cv_settings_add_number(settings, "--weight-decay", options->weight_decay);
    cv_settings_add_loop(settings, loop);
    return COVEY_OK;
}

/* Part of the state, so its layout is part of the checkpoint format. */
typedef struct score {
    int64_t epoch;    /* 0 while no epoch has been validated */
    int64_t right[2]; /* validation nodes, then test nodes */
} score;

/* A batch's samples. There are two, so that one is drawn while the other is trained on. */
typedef struct loaded {
    covey_neighbor_sampler *sampler;
    int64_t step; /* -1 for none */
    CV_VECTOR(covey_seeds) seeds;
    CV_VECTOR(const covey_sample *) samples;
} loaded;

typedef struct sage {
    covey_group *group;
    covey_graph *graph;
    const cv_loop_options *loop;
    const cv_sage_options *options;
    const cv_sage_shape *shape;
    const cv_kernels *kernels;
    cv_arena arena;

    float *parameters;
    float *moments[2];
    float *best_parameters;
    score best;

    loaded loads[2]; /* by the step's parity */
    const cv_batch *batch;
    cv_sage_space *spaces;       /* by thread */
    CV_VECTOR(void *) gradients; /* by slice of this worker, each followed by the slice's loss */
    float *gradient;
    cv_adam adam;
} sage;

static covey_status add_state(void *context, covey_state *state)
{
    sage *self = context;
    size_t bytes = self->shape->parameters * sizeof(float);
    CV_TRY(covey_state_add_buffer(state, "parameters", self->parameters, bytes));
    CV_TRY(covey_state_add_buffer(state, "first moments", self->moments[0], bytes));
    CV_TRY(covey_state_add_buffer(state, "second moments", self->moments[1], bytes));
    CV_TRY(covey_state_add_buffer(state, "best parameters", self->best_parameters, bytes));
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
    return COVEY_OK;
}

static covey_status load(sage *self, cv_batch *batch)
{
    loaded *into = &self->loads[batch->step % 2];
    size_t count = (size_t)batch->slice_count;
    CV_TRY(covey_graph_split_nodes(self->graph, 0, COVEY_SPLIT_TRAIN, batch->starts[count],
                                   batch->samples));
    for (size_t i = 0; i < count; i++)
        into->seeds.data[i] = (covey_seeds){.step = (uint64_t)batch->step,
                                            .slice = (uint64_t)batch->first_slice + i,
                                            .count = batch->starts[i + 1] - batch->starts[i],
                                            .ids = batch->samples + batch->starts[i]};
    CV_TRY(covey_neighbor_sample(into->sampler, into->seeds.data, count, into->samples.data));
    into->step = batch->step;
    return COVEY_OK;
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
                         .nodes = covey_sample_nodes(sample, 0),
                         .edges = covey_sample_edges(sample, 0),
                         .dropout = self->options->dropout,
                         .dropout_key = cv_draw(step_key, (uint64_t)batch->first_slice + slice),
                         .loss_scale = 1 / (double)batch->size};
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
    self->batch = batch;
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

    double steps = (double)batch->step + 1;
    self->adam = (cv_adam){(float)(self->options->learning_rate / (1 - pow(CV_ADAM_BETA1, steps))),
                           (float)(1 / sqrt(1 - pow(CV_ADAM_BETA2, steps))),
                           (float)self->options->weight_decay};
    return cv_pool_run(pool, (count + ADAM_BLOCK - 1) / ADAM_BLOCK, update_block, self);
}

static int64_t held_out_nodes(const sage *self, int which)
{
    return covey_graph_node_type(self->graph, 0)->split_counts[COVEY_SPLIT_VAL + which];
}

/* Counts the right answers of the present parameters. */
static covey_status evaluate(sage *self, score *result)
{
    size_t classes = self->shape->layers[self->shape->depth - 1].out;
    cv_sage_logits logits;
    CV_TRY(cv_sage_infer(self->group, self->graph, self->shape, self->parameters, true, &logits));
    int64_t counts[3] = {0}; /* those of a score, then the nodes with a logit that is not finite */
    const float *row = logits.values;
    for (const covey_part_nodes *part = logits.parts; part < logits.parts + logits.part_count;
         part++) {
        for (size_t i = 0; i < part->count; i++, row += logits.stride) {
            if (part->splits[i] < COVEY_SPLIT_VAL)
                continue;
            size_t best = cv_best_class(row, classes);
            counts[part->splits[i] - COVEY_SPLIT_VAL] += (int32_t)best == part->labels[i];
            counts[2] += !isfinite(row[best]);
        }
    }
    free(logits.values);
    CV_TRY(covey_group_allreduce(self->group, COVEY_SUM, COVEY_INT64, CV_COUNT(counts), counts));
    if (counts[2])
        return cv_fail(COVEY_ERR_NUMERIC,
                       "the model's output is not finite for %" PRId64 " held-out "
                       "nodes; lower --lr, or scale the features down",
                       counts[2]);
    memcpy(result->right, counts, sizeof result->right);
    return COVEY_OK;
}

static covey_status end_epoch(void *context, covey_state *state, int64_t epochs)
{
    sage *self = context;
    score now = {.epoch = epochs};
    if (held_out_nodes(self, 0) == 0)
        return COVEY_OK;
    CV_TRY(evaluate(self, &now));
    if (self->best.epoch == 0 || now.right[0] > self->best.right[0]) {
        self->best = now;
        memcpy(self->best_parameters, self->parameters, self->shape->parameters * sizeof(float));
    }
    double accuracy = (double)now.right[0] / (double)held_out_nodes(self, 0);
    covey_state_log(state, "validation", (const char *[]){"val_accuracy"}, &accuracy, 1);
    return COVEY_OK;
}

static covey_status finish(void *context, json_t *metrics)
{
    sage *self = context;
    const char *names[] = {"val_accuracy", "test_accuracy"};
    score kept = self->best;
    if (kept.epoch)
        json_object_set_new(metrics, "best_epoch", json_integer(kept.epoch - 1));
    else if (held_out_nodes(self, 0) + held_out_nodes(self, 1) > 0)
        CV_TRY(evaluate(self, &kept));
    for (int which = 0; which < 2; which++)
        if (held_out_nodes(self, which))
            json_object_set_new(
                metrics, names[which],
                json_real((double)kept.right[which] / (double)held_out_nodes(self, which)));
    const float *parameters = kept.epoch ? self->best_parameters : self->parameters;
    for (size_t i = 0; i < self->shape->parameters; i++)
        if (!isfinite(parameters[i]))
            return cv_fail(COVEY_ERR_NUMERIC, "a weight of the model is not finite; lower --lr");
    if (covey_group_rank(self->group) != 0)
        return COVEY_OK;
    char path[CV_PATH_MAX];
    CV_TRY(cv_path(path, "%s/" CV_SAGE_MODEL_FILE, self->loop->run_folder));
    return cv_sage_save(path, self->shape, parameters,
                        covey_graph_node_type(self->graph, 0)->class_names);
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
    sampling.labels = true;
    for (size_t i = 0; i < CV_COUNT(self->loads); i++)
        CV_TRY(covey_neighbor_sampler_create(self->graph, &sampling, &self->loads[i].sampler));
    return COVEY_OK;
}

covey_status cv_sage_train(covey_group *group, covey_graph *graph, const cv_loop_options *loop,
                           const cv_sage_options *options, const cv_sage_plan *plan)
{
    sage self = {.group = group,
                 .graph = graph,
                 .loop = loop,
                 .options = options,
                 .shape = &plan->shape,
                 .kernels = cv_kernels_for(cv_cpu_detect())};
    cv_trainer trainer = {&self,  plan->samples, &plan->settings, add_state,
                          attach, take_step,     end_epoch,       finish};
    covey_status status = set_up(&self);
    CV_THEN(status, cv_train(group, loop, &trainer));
    for (int thread = 0; self.spaces && thread < group->threads; thread++)
        cv_sage_space_free(&self.spaces[thread]);
    for (size_t i = 0; i < CV_COUNT(self.loads); i++) {
        covey_neighbor_sampler_destroy(self.loads[i].sampler);
        free(self.loads[i].seeds.data);
        free(self.loads[i].samples.data);
    }
    free(self.gradients.data);
    cv_arena_free(&self.arena);
    return status;
}
