#include "train/sage/trainer.h"

#include "base/base.h"
#include "train/sage/backend.h"
#include "train/sage/evaluate.h"
#include "train/sage/file.h"

#include <math.h>

#define EMBEDDING_DEVIATION 0.01

/* Part of the state, so its layout is part of the checkpoint format. */
typedef struct score {
    int64_t epoch;    /* 0 while no epoch has been validated */
    double values[2]; /* on the validation split, then the test split */
} score;

typedef struct sage {
    cv_sage_run run;
    const cv_sage_backend *backend;
    void *context; /* the backend's */
    int64_t samples;
    cv_arena arena;
    float *best_parameters;
    score best;
} sage;

static bool learns_links(const sage *self)
{
    return self->run.shape->task == CV_SAGE_LINK;
}

static covey_status add_state(void *context, covey_state *state)
{
    sage *self = context;
    size_t bytes = self->run.shape->parameters * sizeof(float);
    CV_TRY(covey_state_add_buffer(state, "parameters", self->run.parameters, bytes));
    CV_TRY(covey_state_add_buffer(state, "first moments", self->run.moments[0], bytes));
    CV_TRY(covey_state_add_buffer(state, "second moments", self->run.moments[1], bytes));
    CV_TRY(covey_state_add_buffer(state, "best parameters", self->best_parameters, bytes));
    if (self->run.table)
        CV_TRY(covey_state_add_table(state, "embeddings", self->run.table));
    return covey_state_add_buffer(state, "best score", &self->best, sizeof self->best);
}

static covey_status attach(void *context)
{
    sage *self = context;
    if (learns_links(self)) {
        CV_TRY(cv_holdout_attach(&self->run.holdout));
        if (cv_holdout_size(&self->run.holdout, COVEY_SPLIT_TRAIN) != self->samples)
            return cv_fail(COVEY_ERR_INPUT, "%s has changed since the command started",
                           self->run.graph->folder);
    }
    return self->backend->attach(self->context);
}

static covey_status take_step(void *context, cv_batch *batch, cv_batch *next, double *loss)
{
    const sage *self = context;
    CV_TRY(self->backend->step(self->context, batch, next, loss));
    /* Between distant commits, the loop adds up the losses that the workers give. */
    if (self->backend->settle && covey_group_rank(self->run.group) != 0)
        *loss = 0;
    return COVEY_OK;
}

static covey_status settle(void *context, int64_t step)
{
    (void)step;
    const sage *self = context;
    return self->backend->settle ? self->backend->settle(self->context) : COVEY_OK;
}

static cv_sage_evaluation evaluation_of(const sage *self)
{
    return (cv_sage_evaluation){.graph = self->run.graph,
                                .holdout = &self->run.holdout,
                                .shape = self->run.shape,
                                .infer = self->backend->infer,
                                .context = self->context};
}

/* On the validation split, and on the test split. */
static const char *const *score_names(const sage *self)
{
    static const char *const names[2][2] = {{"val_accuracy", "test_accuracy"},
                                            {"val_auc", "test_auc"}};
    return names[self->run.shape->task];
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
        CV_TRY(settle(self, 0));
        memcpy(self->best_parameters, self->run.parameters,
               self->run.shape->parameters * sizeof(float));
        if (self->run.table)
            CV_TRY(covey_table_snapshot(self->run.table));
    }
    covey_state_log(state, "validation", score_names(self), now.values, 1);
    return COVEY_OK;
}

static covey_status pull_kept(void *context, covey_ids ids, float *rows)
{
    const sage *self = context;
    return (self->best.epoch ? covey_table_pull_snapshot : covey_table_pull)(self->run.table, ids,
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
    CV_TRY(cv_path(path, "%s/" CV_MODEL_FILE, self->run.loop->run_folder));
    cv_sage_weights weights = {self->run.shape,
                               kept.epoch ? self->best_parameters : self->run.parameters, pull_kept,
                               self};
    return cv_sage_save(path, self->run.graph, &weights);
}

static covey_status create_table(sage *self)
{
    const covey_node_type *nodes = covey_graph_node_type(self->run.graph, 0);
    covey_table_options options = COVEY_TABLE_OPTIONS_INIT;
    options.rows = nodes->count;
    options.width = (int)self->run.shape->embedding;
    options.optimizer = (covey_optimizer)self->run.options->embedding_optimizer;
    options.seed = self->run.loop->seed;
    options.deviation = EMBEDDING_DEVIATION;
    options.snapshots = learns_links(self) ? self->run.options->held_out.val > 0
                                           : nodes->split_counts[COVEY_SPLIT_VAL] > 0;
    return covey_table_create(self->run.group, &options, &self->run.table);
}

static covey_status set_up(sage *self)
{
    size_t count = self->run.shape->parameters;
    CV_TRY(CV_ARENA_NEW(&self->arena, self->run.parameters, count));
    CV_TRY(CV_ARENA_NEW(&self->arena, self->run.moments[0], count));
    CV_TRY(CV_ARENA_NEW(&self->arena, self->run.moments[1], count));
    CV_TRY(CV_ARENA_NEW(&self->arena, self->best_parameters, count));
    cv_sage_initialise(self->run.shape, self->run.loop->seed, self->run.parameters);
    if (self->run.shape->embedding)
        CV_TRY(create_table(self));
    return self->backend->create(&self->run, &self->context);
}

covey_status cv_sage_train(covey_group *group, covey_graph *graph, const cv_loop_options *loop,
                           const cv_sage_options *options, const cv_sage_plan *plan)
{
    sage self = {.run = {.group = group,
                         .graph = graph,
                         .loop = loop,
                         .options = options,
                         .shape = &plan->shape,
                         .holdout = {.graph = graph, .shares = options->held_out}},
                 .backend = options->gpu ? &cv_sage_on_gpu : &cv_sage_on_cpu,
                 .samples = plan->samples};
    cv_trainer trainer = {.self = &self,
                          .samples = plan->samples,
                          .settings = &plan->settings,
                          .add_state = add_state,
                          .attach = attach,
                          .step = take_step,
                          .end_epoch = end_epoch,
                          .finish = finish,
                          .settle = self.backend->settle ? settle : NULL,
                          .commit_every = self.backend->commit_every,
                          .loss_unit = 1};
    covey_status status = set_up(&self);
    CV_THEN(status, cv_train(group, loop, &trainer));
    covey_table_destroy(self.run.table);
    if (self.context)
        self.backend->destroy(self.context);
    cv_holdout_free(&self.run.holdout);
    cv_arena_free(&self.arena);
    return status;
}
