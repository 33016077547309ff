#include "train/gnn/trainer.h"

#include "train/gnn/file.h"
#include "train/gnn/stepper.h"
#include "train/gnn/tasks/labels.h"

#include <math.h>

#define EMBEDDING_DEVIATION 0.01
/* Ranking looks at directions alone, which short vectors would change too fast. */
#define RANKING_DEVIATION 0.1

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
    cv_metric metrics[2]; /* the chosen one, and the task's usual one if that is another */
    size_t metric_count;
    score best[2]; /* by metric, of the one epoch that is kept */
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
    return covey_state_add_buffer(state, "best score", self->best,
                                  self->metric_count * sizeof *self->best);
}

static covey_status attach(void *context)
{
    gnn *self = context;
    cv_gnn_run *run = &self->run;
    if (run->task->learns_edges) {
        CV_TRY(cv_holdout_attach(&run->holdout));
        if (cv_holdout_size(&run->holdout, COVEY_SPLIT_TRAIN) != run->samples)
            return cv_fail(COVEY_ERR_INPUT, "%s has changed since the command started",
                           run->graph->folder);
    }
    if (run->loss_context.class_weights)
        CV_TRY(cv_balance_labels(run->graph, run->type, run->loss_context.class_weights));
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

static covey_status evaluate(const gnn *self, score *scores)
{
    cv_outputs outputs = {0};
    covey_status status = self->stepper->infer(self->context, &outputs);
    for (size_t m = 0; m < self->metric_count; m++)
        CV_THEN(status,
                self->run.task->score(&self->run, &outputs, self->metrics[m], scores[m].values));
    cv_outputs_free(&outputs);
    return status;
}

static covey_status end_epoch(void *context, covey_state *state, int64_t epochs)
{
    gnn *self = context;
    score now[2] = {{.epoch = epochs}, {.epoch = epochs}};
    if (cv_held_out(&self->run, COVEY_SPLIT_VAL) == 0)
        return COVEY_OK;
    CV_TRY(evaluate(self, now));
    if (self->best->epoch == 0 ||
        cv_metric_improves(self->metrics[0], now->values[0], self->best->values[0])) {
        memcpy(self->best, now, sizeof now);
        CV_TRY(settle(self, 0));
        memcpy(self->best_parameters, self->run.parameters,
               self->run.shape->parameters * sizeof(float));
        if (self->run.table)
            CV_TRY(covey_table_snapshot(self->run.table));
    }
    cv_metric_name names[] = {cv_metric_title("val_", self->metrics[0]),
                              cv_metric_title("val_", self->metrics[self->metric_count - 1])};
    covey_state_log(state, "validation", (const char *[]){names[0].text, names[1].text},
                    (double[]){now[0].values[0], now[1].values[0]}, self->metric_count);
    return COVEY_OK;
}

static bool has_stopped(void *context, int64_t epochs)
{
    const gnn *self = context;
    int64_t patience = self->run.options->patience;
    return patience && self->best->epoch && epochs - self->best->epoch >= patience;
}

static covey_status pull_kept(void *context, covey_ids ids, float *rows)
{
    const gnn *self = context;
    return (self->best->epoch ? covey_table_pull_snapshot : covey_table_pull)(self->run.table, ids,
                                                                              rows);
}

static covey_status report_scores(gnn *self, json_t *metrics)
{
    static const char *const splits[] = {"val_", "test_"};
    score kept[2] = {self->best[0], self->best[1]};
    if (kept->epoch)
        json_object_set_new(metrics, "best_epoch", json_integer(kept->epoch - 1));
    else if (cv_held_out(&self->run, COVEY_SPLIT_VAL) || cv_held_out(&self->run, COVEY_SPLIT_TEST))
        CV_TRY(evaluate(self, kept));
    else
        return COVEY_OK;
    for (size_t m = 0; m < self->metric_count; m++)
        for (size_t which = 0; which < CV_COUNT(splits); which++)
            if (!isnan(kept[m].values[which]))
                json_object_set_new(metrics, cv_metric_title(splits[which], self->metrics[m]).text,
                                    json_real(kept[m].values[which]));
    return COVEY_OK;
}

static covey_status finish(void *context, json_t *metrics)
{
    gnn *self = context;
    char path[CV_PATH_MAX];
    CV_TRY(report_scores(self, metrics));
    CV_TRY(cv_path(path, "%s/" CV_MODEL_FILE, self->run.loop->run_folder));
    cv_gnn_weights weights = {.task = self->run.task,
                              .type = self->run.type,
                              .shape = self->run.shape,
                              .parameters =
                                  self->best->epoch ? self->best_parameters : self->run.parameters,
                              .pull = pull_kept,
                              .context = self};
    return cv_gnn_save(path, self->run.graph, &weights);
}

static covey_status create_table(cv_gnn_run *run)
{
    covey_table_options options = COVEY_TABLE_OPTIONS_INIT;
    options.rows = cv_embedding_rows(run->graph, run->shape);
    options.width = (int)run->shape->embedding;
    options.optimizer = (covey_optimizer)run->options->embedding_optimizer;
    options.seed = run->loop->seed;
    options.deviation = run->task->ranks ? RANKING_DEVIATION : EMBEDDING_DEVIATION;
    options.snapshots = run->task->learns_edges ? run->options->held_out.val > 0
                                                : cv_held_out(run, COVEY_SPLIT_VAL) > 0;
    return covey_table_create(run->group, &options, &run->table);
}

static covey_status choose_loss(gnn *self)
{
    cv_gnn_run *run = &self->run;
    run->loss = run->task->loss;
    run->loss.context = &run->loss_context;
    if (run->task->labels == CV_NO_LABELS)
        return COVEY_OK;
    const cv_nodes *nodes = &run->graph->nodes[run->type];
    run->loss.label_bytes = cv_row_bytes(&nodes->arrays[run->task->labels].kind);
    run->loss_context.scaling = nodes->labels.scaling;
    if (!run->options->balances_classes)
        return COVEY_OK;
    run->loss.on_gpu = NULL;
    return CV_ARENA_NEW(&self->arena, run->loss_context.class_weights, nodes->labels.count);
}

static covey_status set_up(gnn *self)
{
    size_t count = self->run.shape->parameters;
    cv_metric_kind usual = self->run.task->usual_metric;
    self->metrics[self->metric_count++] = self->run.options->metric;
    if (usual && usual != self->metrics->kind)
        self->metrics[self->metric_count++].kind = usual;
    CV_TRY(choose_loss(self));
    CV_TRY(CV_ARENA_NEW(&self->arena, self->run.parameters, count));
    CV_TRY(CV_ARENA_NEW(&self->arena, self->run.moments[0], count));
    CV_TRY(CV_ARENA_NEW(&self->arena, self->run.moments[1], count));
    CV_TRY(CV_ARENA_NEW(&self->arena, self->best_parameters, count));
    CV_TRY(cv_shape_initialise(self->run.shape, self->run.loop->seed, self->run.parameters));
    if (self->run.shape->embedding)
        CV_TRY(create_table(&self->run));
    return self->stepper->create(&self->run, &self->context);
}

covey_status cv_gnn_train(covey_group *group, covey_graph *graph, const cv_loop_options *loop,
                          const cv_gnn_plan *plan)
{
    const cv_gnn_options *options = &plan->options;
    gnn self = {.run = {.group = group,
                        .graph = graph,
                        .loop = loop,
                        .options = options,
                        .task = plan->task,
                        .shape = &plan->shape,
                        .type = plan->type,
                        .samples = plan->samples,
                        .holdout = {.graph = graph,
                                    .splitting = options->held_out,
                                    .keeps_links = plan->task->ranks}},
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
                          .loss_unit = 1,
                          .has_stopped = has_stopped};
    covey_status status = set_up(&self);
    CV_THEN(status, cv_train(group, loop, &trainer));
    covey_table_destroy(self.run.table);
    if (self.context)
        self.stepper->destroy(self.context);
    cv_holdout_free(&self.run.holdout);
    cv_arena_free(&self.arena);
    return status;
}
