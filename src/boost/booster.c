/* A booster's life, its rounds and its model. */
#include "boost/booster.h"

#include "boost/library.h"
#include "boost/link.h"
#include "control/control.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

static covey_status set_up(covey_booster *self, const covey_booster_options *given)
{
    covey_booster_options *options = &self->options;
    *options = (covey_booster_options)COVEY_BOOSTER_OPTIONS_INIT;
    CV_TRY(cv_options_read(given, sizeof *options, options));
    if (options->patience < 0)
        return cv_fail(COVEY_ERR_ARGUMENT, "a booster's patience cannot be negative");
    CV_TRY(cv_params_read(options->params, options->param_count, covey_group_workers(self->group),
                          &self->params));
    self->threads = self->params.threads ? self->params.threads : cv_group_threads(self->group);
    self->forest.is_whole = self->params.reloads != NULL;
    self->info.best_round = -1;
    return cv_xgboost_load();
}

covey_status covey_booster_create(covey_group *group, const covey_booster_options *options,
                                  covey_booster **result)
{
    covey_booster *self;
    CV_TRY(CV_NEW(self, 1));
    self->group = group;
    covey_status status = set_up(self, options);
    if (status == COVEY_OK)
        *result = self;
    else
        covey_booster_destroy(self);
    return status;
}

void covey_booster_destroy(covey_booster *self)
{
    if (!self)
        return;
    cv_failure before = {0};
    cv_failure_keep(&before, COVEY_ERR_ARGUMENT);
    cv_link_close(self->group);
    cv_failure_raise(&before);
    cv_booster_drop_views(self);
    cv_forest_free(&self->forest);
    cv_params_free(&self->params);
    json_decref(self->saved_trees);
    json_decref(self->saved_margins);
    free(self->metric_names.data);
    free(self->history.data);
    free(self->model.data);
    free(self->given_margins.data);
    cv_arena_free(&self->arena);
    free(self);
}

const covey_booster_info *covey_booster_describe(const covey_booster *self)
{
    return &self->info;
}

covey_status cv_booster_harvest(covey_booster *self)
{
    int64_t held = (int64_t)self->forest.ends.count;
    int64_t rounds = self->info.rounds;
    if (held == rounds)
        return COVEY_OK;
    if (self->forest.is_whole)
        return cv_forest_add(&self->forest, self->live, rounds);
    void *slice;
    CV_TRY(CV_XGB(XGBoosterSlice(self->live, (int)(held - self->live_from),
                                 (int)(rounds - self->live_from), 1, &slice)));
    covey_status status = cv_forest_add(&self->forest, slice, rounds - held);
    cv_xgb.XGBoosterFree(slice);
    return status;
}

static covey_status add_matrix(const covey_booster *self, const covey_matrix *matrix,
                               cv_request *list, size_t *view)
{
    if (!matrix || matrix->group != self->group)
        return cv_fail(COVEY_ERR_ARGUMENT, "a booster takes matrices of its own group");
    if (list->count && matrix->rows.columns != list->matrices[0]->rows.columns)
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "the training matrix has %zu columns, and another has %zu",
                       list->matrices[0]->rows.columns, matrix->rows.columns);
    for (*view = 0; *view < list->count; ++*view)
        if (list->matrices[*view]->id == matrix->id)
            return COVEY_OK;
    list->matrices[list->count++] = matrix;
    return COVEY_OK;
}

covey_status cv_request_read(const covey_booster *self, const covey_matrix *train,
                             const covey_evaluation *evaluations, size_t count, cv_request *list)
{
    if (count > COVEY_MAX_EVALUATIONS)
        return cv_fail(COVEY_ERR_ARGUMENT, "a booster takes up to %d evaluations",
                       COVEY_MAX_EVALUATIONS);
    if (self->options.patience && count == 0)
        return cv_fail(COVEY_ERR_ARGUMENT, "early stopping needs a matrix to evaluate");
    CV_TRY(add_matrix(self, train, list, &(size_t){0}));
    if (self->columns && self->columns != train->rows.columns)
        return cv_fail(COVEY_ERR_ARGUMENT, "the training matrix has %zu columns, and the model %zu",
                       train->rows.columns, self->columns);
    for (; list->evaluations < count; list->evaluations++) {
        const covey_evaluation *next = &evaluations[list->evaluations];
        if (!next->name || !next->name[0] || strpbrk(next->name, "\t\n:-"))
            return cv_fail(COVEY_ERR_ARGUMENT,
                           "an evaluation needs a name without tabs, colons or dashes");
        list->names[list->evaluations] = next->name;
        CV_TRY(add_matrix(self, next->matrix, list, &list->views[list->evaluations]));
    }
    return COVEY_OK;
}

/* A failure on the way may leave the workers' XGBoost in different calls. */
static covey_status settle(covey_booster *self, covey_status status)
{
    cv_xgboost_listen(NULL, NULL);
    cv_failure_keep(&self->failure, status);
    if (status != COVEY_OK)
        cv_link_break();
    return status;
}

static covey_status listen_to_xgboost(covey_booster *self)
{
    CV_TRY(cv_failure_raise(&self->failure));
    cv_xgboost_listen(self->options.warn, self->options.warn_context);
    return COVEY_OK;
}

covey_status cv_booster_prepare(covey_booster *self, const cv_request *list)
{
    CV_TRY(listen_to_xgboost(self));
    covey_status status = cv_booster_show(self, list->matrices, list->count);
    CV_THEN(status, cv_booster_go_live(self, list->matrices));
    CV_THEN(status, cv_link_open(self->group));
    CV_THEN(status, cv_params_seed(&self->params, self->info.rounds, self->live));
    return settle(self, status);
}

static covey_status update(covey_booster *self, int round, const float *gradients)
{
    const cv_view *train = &self->views[0];
    if (!gradients)
        return CV_XGB(XGBoosterUpdateOneIter(self->live, round, train->handle));
    const float *hessians = gradients + train->count * self->outputs;
    return CV_XGB(
        XGBoosterTrainOneIter(self->live, train->handle, round,
                              cv_interface_of(gradients, "<f4", train->count, self->outputs).text,
                              cv_interface_of(hessians, "<f4", train->count, self->outputs).text));
}

covey_status cv_booster_grow(covey_booster *self, cv_request *list, const float *gradients,
                             const char **line)
{
    /* XGBoost counts the rounds of each booster that it is given from 0. */
    int round = (int)(self->info.rounds - self->live_from);
    void *handles[COVEY_MAX_EVALUATIONS];
    CV_TRY(listen_to_xgboost(self));
    for (size_t i = 0; i < list->evaluations; i++)
        handles[i] = self->views[list->views[i]].handle;
    covey_status status = update(self, round, gradients);
    for (size_t i = 0; i < self->view_count; i++)
        self->views[i].has_margins = false;
    *line = NULL;
    if (list->evaluations)
        CV_THEN(status, CV_XGB(XGBoosterEvalOneIter(self->live, round, handles, list->names,
                                                    list->evaluations, line)));
    cv_control_report_progress();
    return settle(self, status);
}

covey_status covey_booster_next_steps(covey_booster *self, const covey_matrix *train,
                                      const covey_evaluation *evaluations, size_t evaluation_count,
                                      int64_t rounds)
{
    cv_request list = {0};
    CV_TRY(cv_failure_raise(&self->failure));
    CV_TRY(cv_request_read(self, train, evaluations, evaluation_count, &list));
    if (rounds < 0 || rounds > INT32_MAX - self->info.rounds)
        return cv_fail(COVEY_ERR_ARGUMENT, "a booster cannot grow %" PRId64 " more rounds", rounds);
    if (self->committed_rounds < 0)
        return cv_fail(COVEY_ERR_ARGUMENT, "a booster in a state is used before the first sync");
    if (self->info.has_stopped)
        return COVEY_OK;
    if (rounds == 0) {
        CV_TRY(listen_to_xgboost(self));
        return settle(self, cv_booster_show(self, list.matrices, list.count));
    }
    covey_status status = cv_booster_prepare(self, &list);
    for (; status == COVEY_OK && rounds > 0 && !self->info.has_stopped; rounds--) {
        const char *line;
        status = cv_params_seed(&self->params, self->info.rounds, self->live);
        CV_THEN(status, cv_booster_grow(self, &list, NULL, &line));
        CV_THEN(status, cv_booster_add_round(self, line));
    }
    return settle(self, status);
}

covey_status cv_booster_load(covey_booster *self, int64_t rounds, void **result)
{
    void *handles[CV_MAX_VIEWS];
    char threads[16];
    void *loaded;
    for (size_t i = 0; i < self->view_count; i++)
        handles[i] = self->views[i].handle;
    snprintf(threads, sizeof threads, "%d", self->threads);
    CV_TRY(cv_booster_harvest(self));
    CV_TRY(cv_forest_write(&self->forest, rounds, NULL, NULL, &self->model));
    CV_TRY(CV_XGB(XGBoosterCreate(handles, self->forest.is_whole ? self->view_count : 0, &loaded)));
    covey_status status = CV_XGB(XGBoosterSetParam(loaded, "nthread", threads));
    CV_THEN(status,
            CV_XGB(XGBoosterLoadModelFromBuffer(loaded, self->model.data, self->model.count)));
    if (status == COVEY_OK)
        *result = loaded;
    else
        cv_xgb.XGBoosterFree(loaded);
    return status;
}

int64_t cv_booster_model_rounds(const covey_booster *self)
{
    bool is_cut = self->options.patience && self->info.best_round >= 0 && !self->forest.is_whole;
    return is_cut ? self->info.best_round + 1 : self->info.rounds;
}

typedef struct editing {
    const covey_booster *booster;
    cv_forest_edit_fn *edit;
    void *context;
} editing;

/* The score has few digits, since its last ones depend on the worker count. */
static void note_best_round(void *context, json_t *learner, json_t *model)
{
    const editing *job = context;
    const covey_booster_info *info = &job->booster->info;
    if (job->booster->options.patience && info->best_round >= 0) {
        json_t *attributes = json_object_get(learner, "attributes");
        double score = info->history[(size_t)(info->best_round + 1) * info->metric_count - 1];
        json_object_set_new(attributes, "best_iteration",
                            json_sprintf("%" PRId64, info->best_round));
        json_object_set_new(attributes, "best_score", json_sprintf("%.6g", score));
    }
    if (job->edit)
        job->edit(job->context, learner, model);
}

covey_status cv_booster_write(covey_booster *self, cv_forest_edit_fn *edit, void *context)
{
    CV_TRY(cv_failure_raise(&self->failure));
    if (self->info.rounds == 0)
        return cv_fail(COVEY_ERR_ARGUMENT, "a booster has no model before its first round");
    CV_TRY(cv_booster_harvest(self));
    return cv_forest_write(&self->forest, cv_booster_model_rounds(self), note_best_round,
                           &(editing){self, edit, context}, &self->model);
}

covey_status covey_booster_model(covey_booster *self, const char **text, size_t *bytes)
{
    CV_TRY(cv_booster_write(self, NULL, NULL));
    *text = self->model.data;
    *bytes = self->model.count;
    return COVEY_OK;
}
