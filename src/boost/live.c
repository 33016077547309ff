#include "boost/live.h"

#include "boost/connection.h"
#include "boost/library.h"
#include "boost/packed.h"

static void free_view(cv_view *view)
{
    if (view->handle)
        cv_xgb.XGDMatrixFree(view->handle);
    *view = (cv_view){0};
}

static void drop_live(covey_booster *self)
{
    if (self->live)
        cv_xgb.XGBoosterFree(self->live);
    self->live = NULL;
}

void cv_booster_drop_views(covey_booster *self)
{
    drop_live(self);
    while (self->view_count)
        free_view(&self->views[--self->view_count]);
}

void cv_booster_adopt_views(covey_booster *self, covey_booster *other)
{
    if (self->info.rounds == 0 || self->view_count ||
        strcmp(self->params.text.data, other->params.text.data) != 0)
        return;
    drop_live(other);
    for (; self->view_count < other->view_count; self->view_count++) {
        self->views[self->view_count] = other->views[self->view_count];
        self->views[self->view_count].has_margins = false;
    }
    other->view_count = 0;
}

static bool is_view_of(const cv_view *view, const covey_matrix *matrix)
{
    return view->handle && view->id == matrix->id && view->first == matrix->first &&
           view->count == matrix->rows.count;
}

static covey_status set_margins(const covey_booster *self, cv_view *view, const float *margins)
{
    cv_interface array = cv_interface_of(margins, "<f4", view->count, self->outputs);
    if (view->count)
        CV_TRY(CV_XGB(XGDMatrixSetInfoFromInterface(view->handle, "base_margin", array.text)));
    view->has_margins = true;
    return COVEY_OK;
}

/* Ends the live booster, after keeping its trees, and its predictions as the views' margins. */
static covey_status end_live(covey_booster *self)
{
    if (!self->live)
        return COVEY_OK;
    CV_TRY(cv_booster_collect_trees(self));
    for (size_t i = 0; !self->forest.is_whole && i < self->view_count; i++) {
        const float *margins = NULL;
        size_t count;
        if (self->views[i].has_margins)
            continue;
        if (self->views[i].count)
            CV_TRY(cv_predict(self->live, self->views[i].handle, CV_MARGINS, &margins, &count));
        CV_TRY(set_margins(self, &self->views[i], margins));
    }
    drop_live(self);
    return COVEY_OK;
}

static covey_status take_base_score(covey_booster *self, void *trial, void *matrix, size_t rows)
{
    cv_forest forest = {0};
    const float *margins;
    const char *score = NULL;
    covey_setting validating = {.name = "validate_parameters", .value = "1"};
    CV_TRY(cv_params_apply(&self->params, 1, &validating, 1, trial));
    CV_TRY(CV_XGB(XGBoosterUpdateOneIter(trial, 0, matrix)));
    CV_TRY(cv_predict(trial, matrix, CV_MARGINS, &margins, &self->outputs));
    self->outputs /= rows;
    covey_status status = cv_forest_add(&forest, trial, 1);
    json_unpack(forest.skeleton, "{s{s{ss}}}", "learner", "learner_model_param", "base_score",
                &score);
    CV_THEN(status,
            score ? CV_ARENA_COPY(&self->arena, self->base_score, score)
                  : cv_fail(COVEY_ERR_UNSUPPORTED, "this XGBoost's models have no base score"));
    cv_forest_free(&forest);
    return status;
}

/* XGBoost's estimate depends on the worker count, so each worker has it make one alone, from the
 * same labels and with no features to split on. */
static covey_status find_base_score(covey_booster *self, const covey_matrix *train)
{
    const char *objective =
        cv_param_find(self->params.list.data, self->params.list.count, "objective");
    if (objective && strcmp(objective, "survival:aft") == 0 && !train->has_bounds)
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "survival:aft needs intervals as labels, and these rows have none");
    cv_label_sample sample = {0};
    uint64_t *starts = NULL;
    void *matrix = NULL;
    void *trial = NULL;
    covey_status status = cv_sample_labels(train, &sample);
    CV_THEN(status, CV_NEW(starts, sample.weights.count + 1));
    covey_rows rows = {.size = sizeof rows,
                       .count = sample.weights.count,
                       .columns = train->rows.columns,
                       .starts = starts,
                       .labels = sample.labels.data,
                       .weights =
                           train->has_weights && !train->has_groups ? sample.weights.data : NULL,
                       .targets = train->rows.targets,
                       .lower_bounds = train->has_bounds ? sample.lower_bounds.data : NULL,
                       .upper_bounds = train->has_bounds ? sample.upper_bounds.data : NULL};
    CV_THEN(status, cv_plain_matrix(&rows, 0, rows.count, 1, &matrix));
    CV_THEN(status, cv_label_matrix(&rows, matrix));
    CV_THEN(status, CV_XGB(XGBoosterCreate(&matrix, 1, &trial)));
    CV_THEN(status, take_base_score(self, trial, matrix, rows.count));
    if (trial)
        cv_xgb.XGBoosterFree(trial);
    if (matrix)
        cv_xgb.XGDMatrixFree(matrix);
    free(starts);
    cv_label_sample_free(&sample);
    return status;
}

/* Evaluations are not binned, since their values may lie outside the training matrix's cuts. */
static covey_status make_view(covey_booster *self, const covey_matrix *matrix, void *reference,
                              cv_view *view)
{
    const covey_rows *rows = &matrix->rows;
    *view = (cv_view){.id = matrix->id, .first = matrix->first, .count = rows->count};
    self->views_made++;
    CV_TRY(reference
               ? cv_binned_matrix(rows, reference, self->params.bins, self->threads, &view->handle)
               : cv_plain_matrix(rows, 0, rows->count, self->threads, &view->handle));
    return cv_label_matrix(rows, view->handle);
}

static covey_status make_views(covey_booster *self, const covey_matrix *const *matrices,
                               size_t count, void *reference)
{
    cv_view old[CV_MAX_VIEWS];
    size_t old_count = self->view_count;
    memcpy(old, self->views, sizeof old);
    covey_status status = COVEY_OK;
    for (self->view_count = 0; status == COVEY_OK && self->view_count < count; self->view_count++) {
        size_t i = self->view_count;
        size_t kept = i > 0;
        while (i > 0 && kept < old_count && !is_view_of(&old[kept], matrices[i]))
            kept++;
        if (kept < old_count && is_view_of(&old[kept], matrices[i])) {
            self->views[i] = old[kept];
            old[kept].handle = NULL;
        } else {
            status = make_view(self, matrices[i], i == 0 ? reference : NULL, &self->views[i]);
        }
    }
    for (size_t i = 0; i < old_count; i++)
        free_view(&old[i]);
    return status;
}

static covey_status find_margins(covey_booster *self, const covey_matrix *matrix, cv_view *view,
                                 void **model)
{
    cv_floats margins = {0};
    covey_status status = CV_RESERVE(margins, view->count * self->outputs);
    if (status == COVEY_OK && view->count && !cv_booster_read_margins(self, view, margins.data)) {
        if (!*model) {
            cv_note(self->options.warn, self->options.warn_context,
                    "worker %d has no saved predictions for some rows, and makes them anew from "
                    "%" PRId64 " rounds",
                    covey_group_rank(self->group), self->info.rounds);
            status = cv_booster_load(self, self->info.rounds, model);
        }
        CV_THEN(status, cv_predict_rows(*model, &matrix->rows, true, self->threads, &margins));
    }
    CV_THEN(status, set_margins(self, view, margins.data));
    free(margins.data);
    return status;
}

/* `base_score` is NULL for a booster that has loaded a model. */
static covey_status configure_live(covey_booster *self, const char *base_score)
{
    covey_setting more[2];
    size_t count = 0;
    if (base_score)
        more[count++] = (covey_setting){.name = "base_score", .value = base_score};
    if (self->gpu[0])
        more[count++] = (covey_setting){.name = "device", .value = self->gpu};
    return cv_params_apply(&self->params, self->threads, more, count, self->live);
}

static covey_status start_from_margins(covey_booster *self, const covey_matrix *const *matrices)
{
    void *handles[CV_MAX_VIEWS];
    void *model = NULL;
    covey_status status = COVEY_OK;
    for (size_t i = 0; i < self->view_count; i++) {
        handles[i] = self->views[i].handle;
        if (self->info.rounds && !self->views[i].has_margins)
            CV_THEN(status, find_margins(self, matrices[i], &self->views[i], &model));
    }
    if (model)
        cv_xgb.XGBoosterFree(model);
    CV_TRY(status);

    CV_TRY(CV_XGB(XGBoosterCreate(handles, self->view_count, &self->live)));
    return configure_live(self, self->base_score);
}

static covey_status start_from_model(covey_booster *self)
{
    if (covey_group_rank(self->group) == 0 && self->info.rounds)
        cv_note(self->options.warn, self->options.warn_context,
                "%s, so the run resumes by reloading the model", self->params.reloads);

    CV_TRY(cv_booster_load(self, self->info.rounds, &self->live));
    return configure_live(self, NULL);
}

covey_status cv_booster_set_views(covey_booster *self, const covey_matrix *const *matrices,
                                  size_t count)
{
    enum {
        NEW_VIEWS = 1,
        NEW_TRAINING = 2
    };
    uint32_t flags = self->view_count != count ? NEW_VIEWS : 0;
    for (size_t i = 0; i < count; i++)
        if (i >= self->view_count || !is_view_of(&self->views[i], matrices[i]))
            flags |= i == 0 ? NEW_VIEWS | NEW_TRAINING : NEW_VIEWS;
    CV_TRY(covey_group_agree(self->group, &flags));
    if (!flags)
        return COVEY_OK;
    CV_TRY(cv_connection_close(NULL));
    CV_TRY(cv_group_share_failure(self->group, end_live(self)));

    void *reference = NULL;
    covey_status status = COVEY_OK;
    if ((flags & NEW_TRAINING) && self->params.is_binned)
        status = cv_reference_matrix(matrices[0], self->params.bins, &reference);
    CV_THEN(status, make_views(self, matrices, count, reference));
    if (reference)
        cv_xgb.XGDMatrixFree(reference);
    return cv_group_share_failure(self->group, status);
}

covey_status cv_booster_go_live(covey_booster *self, const covey_matrix *const *matrices)
{
    if (self->live)
        return COVEY_OK;
    CV_TRY(cv_connection_close(NULL));
    if (!self->base_score)
        CV_TRY(cv_group_share_failure(self->group, find_base_score(self, matrices[0])));
    self->columns = matrices[0]->rows.columns;
    self->live_from = self->info.rounds;
    bool loads = self->forest.is_whole && (self->info.rounds || self->earlier);
    return cv_group_share_failure(self->group, loads ? start_from_model(self)
                                                     : start_from_margins(self, matrices));
}
