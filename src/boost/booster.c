/* A booster's public calls. */
#include "boost/booster.h"

#include "boost/connection.h"
#include "boost/library.h"
#include "boost/live.h"
#include "control/control.h"

#include <assert.h>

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
    /* The caller may be cleaning up after a failure, whose text has to stay. */
    cv_failure before = cv_failure_of(COVEY_ERR_ARGUMENT);
    cv_connection_close(self->group);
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

static covey_status add_matrix(const covey_booster *self, const covey_matrix *matrix,
                               cv_request *request, size_t *view)
{
    if (!matrix || matrix->group != self->group)
        return cv_fail(COVEY_ERR_ARGUMENT, "a booster takes matrices of its own group");
    if (request->count && matrix->rows.columns != request->matrices[0]->rows.columns)
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "the training matrix has %zu columns, and another has %zu",
                       request->matrices[0]->rows.columns, matrix->rows.columns);
    for (*view = 0; *view < request->count; ++*view)
        if (request->matrices[*view]->id == matrix->id)
            return COVEY_OK;
    request->matrices[request->count++] = matrix;
    return COVEY_OK;
}

covey_status cv_request_read(const covey_booster *self, const covey_matrix *train,
                             const covey_evaluation *evaluations, size_t count, cv_request *request)
{
    if (count > COVEY_MAX_EVALUATIONS)
        return cv_fail(COVEY_ERR_ARGUMENT, "a booster takes up to %d evaluations",
                       COVEY_MAX_EVALUATIONS);
    if (self->options.patience && count == 0)
        return cv_fail(COVEY_ERR_ARGUMENT, "early stopping needs a matrix to evaluate");
    CV_TRY(add_matrix(self, train, request, &(size_t){0}));
    if (self->columns && self->columns != train->rows.columns)
        return cv_fail(COVEY_ERR_ARGUMENT, "the training matrix has %zu columns, and the model %zu",
                       train->rows.columns, self->columns);
    if (self->columns && train->rows.targets > 1 && train->rows.targets != self->outputs)
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "the training matrix has %zu labels a row, and the model predicts %zu",
                       train->rows.targets, self->outputs);
    for (; request->evaluations < count; request->evaluations++) {
        const covey_evaluation *next = &evaluations[request->evaluations];
        if (!next->name || !next->name[0] || strpbrk(next->name, "\t\n:-"))
            return cv_fail(COVEY_ERR_ARGUMENT,
                           "an evaluation needs a name without tabs, colons or dashes");
        request->names[request->evaluations] = next->name;
        CV_TRY(add_matrix(self, next->matrix, request, &request->views[request->evaluations]));
    }
    return COVEY_OK;
}

/* After a failure the workers' XGBoost may be in different calls, so the booster and the connection
 * are marked as unusable. */
static covey_status end_call(covey_booster *self, covey_status status)
{
    cv_xgboost_listen(NULL, NULL);
    cv_failure_keep(&self->failure, status);
    if (status != COVEY_OK)
        cv_connection_break();
    return status;
}

static covey_status begin_call(covey_booster *self)
{
    CV_TRY(cv_failure_raise(&self->failure));
    cv_xgboost_listen(self->options.warn, self->options.warn_context);
    return COVEY_OK;
}

covey_status cv_booster_prepare(covey_booster *self, const cv_request *request)
{
    CV_TRY(begin_call(self));
    covey_status status = cv_booster_set_views(self, request->matrices, request->count);
    CV_THEN(status, cv_booster_go_live(self, request->matrices));
    CV_THEN(status, cv_connection_open(self->group));
    CV_THEN(status, cv_params_seed(&self->params, self->info.rounds, self->live));
    return end_call(self, status);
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

covey_status cv_booster_grow(covey_booster *self, cv_request *request, const float *gradients,
                             const char **line)
{
    /* XGBoost counts the rounds of each booster that it is given from 0. */
    int round = (int)(self->info.rounds - self->live_from);
    void *handles[COVEY_MAX_EVALUATIONS];
    CV_TRY(begin_call(self));
    assert(self->live && self->view_count == request->count);
    for (size_t i = 0; i < request->evaluations; i++)
        handles[i] = self->views[request->views[i]].handle;
    covey_status status = update(self, round, gradients);
    for (size_t i = 0; i < self->view_count; i++)
        self->views[i].has_margins = false;
    *line = NULL;
    if (request->evaluations)
        CV_THEN(status, CV_XGB(XGBoosterEvalOneIter(self->live, round, handles, request->names,
                                                    request->evaluations, line)));
    cv_control_report_progress();
    return end_call(self, status);
}

covey_status covey_booster_next_steps(covey_booster *self, const covey_matrix *train,
                                      const covey_evaluation *evaluations, size_t evaluation_count,
                                      int64_t rounds)
{
    cv_request request = {0};
    CV_TRY(cv_failure_raise(&self->failure));
    CV_TRY(cv_request_read(self, train, evaluations, evaluation_count, &request));
    if (rounds < 0 || rounds > INT32_MAX - self->info.rounds)
        return cv_fail(COVEY_ERR_ARGUMENT, "a booster cannot grow %" PRId64 " more rounds", rounds);
    if (self->committed_rounds < 0)
        return cv_fail(COVEY_ERR_ARGUMENT, "a booster in a state is used before the first sync");
    if (self->info.has_stopped)
        return COVEY_OK;
    if (rounds == 0) {
        CV_TRY(begin_call(self));
        return end_call(self, cv_booster_set_views(self, request.matrices, request.count));
    }
    covey_status status = cv_booster_prepare(self, &request);
    for (; status == COVEY_OK && rounds > 0 && !self->info.has_stopped; rounds--) {
        const char *line;
        status = cv_params_seed(&self->params, self->info.rounds, self->live);
        CV_THEN(status, cv_booster_grow(self, &request, NULL, &line));
        CV_THEN(status, cv_booster_add_round(self, line));
    }
    return end_call(self, status);
}

covey_status covey_booster_model(covey_booster *self, const char **text, size_t *bytes)
{
    CV_TRY(cv_booster_write(self, (cv_model_extras){0}));
    *text = self->model.data;
    *bytes = self->model.count;
    return COVEY_OK;
}
