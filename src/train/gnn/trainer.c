#include "train/gnn/trainer.h"

#include "train/gnn/file.h"
#include "train/gnn/stepper.h"

#include <math.h>

#define EMBEDDING_DEVIATION 0.01

/* Part of the state, so its layout is part of the checkpoint format. */
typedef struct score {
    int64_t epoch;    /* 0 while no epoch has been validated */
    double values[2]; /* on the validation split, then the test split */
} score;

typedef struct gnn {
    cv_gnn_run run;
    const cv_stepper *stepper;
    void *context; /* the stepper's */
    cv_arena arena;
    float *best_parameters;
    score best;
} gnn;

static covey_status add_state(void *context, covey_state *state)
{
    gnn *self = context;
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
    gnn *self = context;
    if (self->run.task->learns_edges) {
        CV_TRY(cv_holdout_attach(&self->run.holdout));
        if (cv_holdout_size(&self->run.holdout, COVEY_SPLIT_TRAIN) != self->run.samples)
            return cv_fail(COVEY_ERR_INPUT, "%s has changed since the command started",
                           self->run.graph->folder);
    }
    return self->stepper->attach(self->context);
}

static covey_status take_step(void *context, cv_batch *batch, cv_batch *next, double *loss)
{
    const gnn *self = context;
    CV_TRY(self->stepper->step(self->context, batch, next, loss));
    /* Between distant commits, the loop adds up the losses that the workers give. */
    if (self->stepper->download && covey_group_rank(self->run.group) != 0)
        *loss = 0;
    return COVEY_OK;
}

static covey_status settle(void *context, int64_t step)
{
    (void)step;
    const gnn *self = context;
    return self->stepper->download ? self->stepper->download(self->context) : COVEY_OK;
}

static covey_status evaluate(const gnn *self, double scores[2])
{
    cv_outputs outputs;
    CV_TRY(self->stepper->infer(self->context, &outputs));
    covey_status status = self->run.task->score(&self->run, &outputs, scores);
    free(outputs.values);
    return status;
}

static covey_status end_epoch(void *context, covey_state *state, int64_t epochs)
{
    gnn *self = context;
    const cv_task *task = self->run.task;
    score now = {.epoch = epochs};
    if (task->held_out(&self->run, COVEY_SPLIT_VAL) == 0)
        return COVEY_OK;
    CV_TRY(evaluate(self, now.values));
    if (self->best.epoch == 0 || now.values[0] > self->best.values[0]) {
        self->best = now;
        CV_TRY(settle(self, 0));
        memcpy(self->best_parameters, self->run.parameters,
               self->run.shape->parameters * sizeof(float));
        if (self->run.table)
            CV_TRY(covey_table_snapshot(self->run.table));
    }
    covey_state_log(state, "validation", task->metrics, now.values, 1);
    return COVEY_OK;
}

static covey_status pull_kept(void *context, covey_ids ids, float *rows)
{
    const gnn *self = context;
    return (self->best.epoch ? covey_table_pull_snapshot : covey_table_pull)(self->run.table, ids,
                                                                             rows);
}

static covey_status finish(void *context, json_t *metrics)
{
    gnn *self = context;
    const cv_task *task = self->run.task;
    score kept = self->best.epoch ? self->best : (score){.values = {NAN, NAN}};
    if (kept.epoch)
        json_object_set_new(metrics, "best_epoch", json_integer(kept.epoch - 1));
    else if (task->held_out(&self->run, COVEY_SPLIT_VAL) ||
             task->held_out(&self->run, COVEY_SPLIT_TEST))
        CV_TRY(evaluate(self, kept.values));
    for (int which = 0; which < 2; which++)
        if (!isnan(kept.values[which]))
            json_object_set_new(metrics, task->metrics[which], json_real(kept.values[which]));
    char path[CV_PATH_MAX];
    CV_TRY(cv_path(path, "%s/" CV_MODEL_FILE, self->run.loop->run_folder));
    cv_gnn_weights weights = {.task = task,
                              .shape = self->run.shape,
                              .parameters =
                                  kept.epoch ? self->best_parameters : self->run.parameters,
                              .pull = pull_kept,
                              .context = self};
    return cv_gnn_save(path, self->run.graph, &weights);
}

static covey_status create_table(gnn *self)
{
    const covey_node_type *nodes = covey_graph_node_type(self->run.graph, 0);
    covey_table_options options = COVEY_TABLE_OPTIONS_INIT;
    options.rows = nodes->count;
    options.width = (int)self->run.shape->embedding;
    options.optimizer = (covey_optimizer)self->run.options->embedding_optimizer;
    options.seed = self->run.loop->seed;
    options.deviation = EMBEDDING_DEVIATION;
    options.snapshots = self->run.task->learns_edges ? self->run.options->held_out.val > 0
                                                     : nodes->split_counts[COVEY_SPLIT_VAL] > 0;
    return covey_table_create(self->run.group, &options, &self->run.table);
}

static covey_status set_up(gnn *self)
{
    size_t count = self->run.shape->parameters;
    CV_TRY(CV_ARENA_NEW(&self->arena, self->run.parameters, count));
    CV_TRY(CV_ARENA_NEW(&self->arena, self->run.moments[0], count));
    CV_TRY(CV_ARENA_NEW(&self->arena, self->run.moments[1], count));
    CV_TRY(CV_ARENA_NEW(&self->arena, self->best_parameters, count));
    cv_shape_initialise(self->run.shape, self->run.loop->seed, self->run.parameters);
    if (self->run.shape->embedding)
        CV_TRY(create_table(self));
    return self->stepper->create(&self->run, &self->context);
}

covey_status cv_gnn_train(covey_group *group, covey_graph *graph, const cv_loop_options *loop,
                          const cv_gnn_options *options, const cv_gnn_plan *plan)
{
    gnn self = {.run = {.group = group,
                        .graph = graph,
                        .loop = loop,
                        .options = options,
                        .task = cv_tasks[options->task],
                        .shape = &plan->shape,
                        .samples = plan->samples,
                        .holdout = {.graph = graph, .splitting = options->held_out}},
                .stepper = options->gpu ? &cv_gpu_stepper : &cv_cpu_stepper};
    cv_trainer trainer = {.self = &self,
                          .samples = plan->samples,
                          .settings = &plan->settings,
                          .add_state = add_state,
                          .attach = attach,
                          .step = take_step,
                          .end_epoch = end_epoch,
                          .finish = finish,
                          .settle = self.stepper->download ? settle : NULL,
                          .commit_every = self.stepper->commit_every,
                          .loss_unit = 1};
    covey_status status = set_up(&self);
    CV_THEN(status, cv_train(group, loop, &trainer));
    covey_table_destroy(self.run.table);
    if (self.context)
        self.stepper->destroy(self.context);
    cv_holdout_free(&self.run.holdout);
    cv_arena_free(&self.arena);
    return status;
}
