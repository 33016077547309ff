#include "train/boost/trainer.h"

#include "boost/boost.h"
#include "elastic/elastic.h"
#include "train/boost/importances.h"
#include "train/boost/model.h"
#include "train/scores.h"

#include <math.h>

#define MOST_WARNINGS 16

typedef struct boost {
    covey_group *group;
    int rank; /* these two stay, since a loss restarts all workers */
    int workers;
    cv_boost_problem *problem;
    const cv_loop_options *loop;
    covey_state *state;
    covey_booster *booster;
    covey_matrix *matrices[CV_BOOST_TEST];
    covey_evaluation evaluations[CV_BOOST_TEST];
    size_t evaluation_count;
    uint64_t warnings[MOST_WARNINGS]; /* the checksums of those given */
    size_t warning_count;
} boost;

/* XGBoost repeats its warnings in every round and on every worker, and also warns of a worker
 * without rows, which is normal here. */
static void warn(void *context, const char *message)
{
    boost *self = context;
    uint64_t checksum = cv_hash(message, strlen(message));
    bool is_xgboosts = strncmp(message, "XGBoost", strlen("XGBoost")) == 0;
    bool is_new = self->warning_count < MOST_WARNINGS;
    for (size_t i = 0; i < self->warning_count; i++)
        is_new &= self->warnings[i] != checksum;
    if (!is_new || (is_xgboosts && (self->rank != 0 || strstr(message, "Empty dataset"))))
        return;
    self->warnings[self->warning_count++] = checksum;
    cv_state_warn(self->state, message);
}

static covey_status add_state(void *context, covey_state *state)
{
    boost *self = context;
    self->state = state;
    return covey_state_add_booster(state, "booster", self->booster);
}

static covey_status attach(void *context)
{
    boost *self = context;
    cv_boost_problem *problem = self->problem;
    for (size_t set = self->evaluation_count; set < CV_BOOST_TEST && problem->sets[set].count;
         set++) {
        covey_rows rows;
        CV_TRY(cv_boost_share(&problem->schema, &problem->sets[set], cv_boost_ranks(problem),
                              self->rank, self->workers, &rows));
        CV_TRY(covey_matrix_create(self->group, &rows, &self->matrices[set]));
        self->evaluations[self->evaluation_count++] =
            (covey_evaluation){.name = set ? "val" : "train", .matrix = self->matrices[set]};
    }
    return COVEY_OK;
}

static covey_status take_step(void *context, cv_batch *batch, cv_batch *next, double *loss)
{
    (void)next;
    boost *self = context;
    CV_TRY(covey_booster_next_steps(self->booster, self->matrices[CV_BOOST_TRAIN],
                                    self->evaluations, self->evaluation_count, 1));
    const covey_booster_info *info = covey_booster_describe(self->booster);
    const double *values = info->history + (size_t)(info->rounds - 1) * info->metric_count;
    for (size_t i = 0; i < info->metric_count; i++)
        if (!isfinite(values[i]))
            return cv_fail(COVEY_ERR_ARGUMENT,
                           "%s is not finite in round %" PRId64 "; choose an eval_metric that "
                           "suits the labels, or a lower eta if training has diverged",
                           info->metric_names[i], info->rounds - 1);
    *loss = values[0] * (double)batch->size;
    return COVEY_OK;
}

/* XGBoost's "val-logloss" is "val_logloss" here. */
static void name_metric(const char *name, size_t length, char *text, size_t room)
{
    snprintf(text, room, "%.*s", (int)length, name);
    text[strcspn(text, "-")] = '_';
}

static covey_status end_round(void *context, covey_state *state, int64_t rounds)
{
    const boost *self = context;
    const covey_booster_info *info = covey_booster_describe(self->booster);
    const char *last = info->metric_names[info->metric_count - 1];
    char name[64];
    name_metric(last, strlen(last), name, sizeof name);
    if (self->evaluation_count > 1)
        covey_state_log(state, "validation", &(const char *){name},
                        &info->history[(size_t)rounds * info->metric_count - 1], 1);
    return COVEY_OK;
}

static bool has_stopped(void *context, int64_t ended_epochs)
{
    (void)ended_epochs;
    return covey_booster_describe(((boost *)context)->booster)->has_stopped;
}

static covey_status score(boost *self, void *model, cv_boost_set set, json_t *metrics)
{
    cv_schema *schema = &self->problem->schema;
    cv_scores scores = {.classes = schema->classes.count};
    cv_floats values = {0};
    covey_rows rows = {0};
    covey_status status =
        cv_boost_share(schema, &self->problem->sets[set], false, self->rank, self->workers, &rows);
    CV_THEN(status,
            cv_predict_rows(model, &rows, scores.classes > 0, self->booster->threads, &values));
    size_t outputs = self->booster->outputs;
    for (size_t row = 0; status == COVEY_OK && row < rows.count && (scores.classes || outputs == 1);
         row++) {
        const float *own = values.data + row * outputs;
        status =
            cv_scores_add(&scores, rows.labels[row], cv_boost_class(own, outputs, &(double){0}),
                          outputs == 2 ? own[1] - own[0] : own[0]);
    }
    free(values.data);
    /* XGBoost's own figure of the same name stays, since it heeds weights and chose the round. */
    json_t *found = json_object();
    status =
        cv_scores_end(&scores, self->group, status, set == CV_BOOST_TEST ? "test" : "val", found);
    json_object_update_missing_new(metrics, found);
    return status;
}

/* Worker 0 has XGBoost score the whole test set by the run's own metrics. */
static covey_status score_ranking(boost *self, void *model, json_t *metrics)
{
    covey_rows rows;
    void *matrix = NULL;
    const char *line = "";
    covey_status status = cv_boost_share(&self->problem->schema,
                                         &self->problem->sets[CV_BOOST_TEST], true, 0, 1, &rows);
    CV_THEN(status, cv_plain_matrix(&rows, 0, rows.count, self->booster->threads, &matrix));
    CV_THEN(status, cv_label_matrix(&rows, matrix));
    CV_THEN(status,
            cv_params_apply(&self->booster->params, self->booster->threads, NULL, 0, model));
    CV_THEN(status,
            CV_XGB(XGBoosterEvalOneIter(model, 0, &matrix, &(const char *){"test"}, 1, &line)));
    for (const char *at = strchr(line, '\t'); at; at = strchr(at + 1, '\t')) {
        char name[64];
        size_t length = strcspn(at + 1, ":");
        name_metric(at + 1, length, name, sizeof name);
        json_object_set_new(metrics, name,
                            json_real(strtod(at + 1 + length + (at[1 + length] != 0), NULL)));
    }
    if (matrix)
        cv_xgb.XGDMatrixFree(matrix);
    return status;
}

static covey_status add_scores(boost *self, void *model, json_t *metrics)
{
    const cv_rows *sets = self->problem->sets;
    const covey_booster_info *info = covey_booster_describe(self->booster);
    int64_t rounds = cv_booster_model_rounds(self->booster);
    bool ranks = cv_boost_ranks(self->problem);
    for (size_t i = info->metric_count / 2; sets[CV_BOOST_VALID].count && i < info->metric_count;
         i++) {
        char name[64];
        name_metric(info->metric_names[i], strlen(info->metric_names[i]), name, sizeof name);
        json_object_set_new(
            metrics, name, json_real(info->history[(size_t)(rounds - 1) * info->metric_count + i]));
        json_object_set_new(metrics, "best_round", json_integer(info->best_round));
    }
    for (cv_boost_set set = CV_BOOST_VALID; !ranks && set < CV_BOOST_SETS; set++)
        if (sets[set].count)
            CV_TRY(score(self, model, set, metrics));
    if (ranks && sets[CV_BOOST_TEST].count && self->rank == 0)
        CV_TRY(score_ranking(self, model, metrics));
    return COVEY_OK;
}

static covey_status write_results(boost *self, void *model)
{
    char path[CV_PATH_MAX];
    CV_TRY(cv_path(path, "%s/" CV_IMPORTANCES_FILE, self->loop->run_folder));
    CV_TRY(cv_importances_save(model, &self->problem->schema, path));
    CV_TRY(cv_path(path, "%s/" CV_BOOST_MODEL_FILE, self->loop->run_folder));
    return cv_boost_save(self->booster, &self->problem->schema, path);
}

static covey_status finish(void *context, json_t *metrics)
{
    boost *self = context;
    const cv_rows *sets = self->problem->sets;
    void *model = NULL;
    covey_status status = COVEY_OK;
    CV_TRY(cv_connection_close(self->group));
    if (self->rank == 0 || sets[CV_BOOST_VALID].count || sets[CV_BOOST_TEST].count)
        status = cv_booster_load(self->booster, cv_booster_model_rounds(self->booster), &model);
    status = cv_group_share_failure(self->group, status);
    CV_THEN(status, add_scores(self, model, metrics));
    if (self->rank == 0)
        CV_THEN(status, write_results(self, model));
    if (model)
        cv_xgb.XGBoosterFree(model);
    return status;
}

covey_status cv_boost_train(covey_group *group, cv_boost_problem *problem,
                            const cv_loop_options *loop, const cv_settings *settings,
                            const cv_gpu_choice *gpu)
{
    boost self = {.group = group,
                  .problem = problem,
                  .loop = loop,
                  .rank = covey_group_rank(group),
                  .workers = covey_group_workers(group)};
    covey_booster_options options = {.size = sizeof options,
                                     .params = problem->params,
                                     .param_count = problem->param_count,
                                     .patience = problem->patience,
                                     .saves_predictions = true,
                                     .warn = warn,
                                     .warn_context = &self};
    cv_trainer trainer = {.self = &self,
                          .samples = (int64_t)problem->sets[CV_BOOST_TRAIN].count,
                          .settings = settings,
                          .add_state = add_state,
                          .attach = attach,
                          .step = take_step,
                          .end_epoch = end_round,
                          .finish = finish,
                          .loss_unit = 1,
                          .takes_all = true,
                          .has_stopped = has_stopped};
    CV_TRY(covey_booster_create(group, &options, &self.booster));
    covey_status status = gpu ? cv_booster_use_gpu(self.booster, *gpu) : COVEY_OK;
    CV_THEN(status, cv_train(group, loop, &trainer));
    if (status != COVEY_OK && status != COVEY_STOPPED)
        cv_connection_break();
    covey_booster_destroy(self.booster);
    for (size_t set = 0; set < CV_COUNT(self.matrices); set++)
        covey_matrix_destroy(self.matrices[set]);
    return status;
}
