/* A booster as a value that Python can keep and send, and its rounds in parts. */
#include "glue.h"

#include "boost/boost.h"

#define PLACE "the boosting state"

void covey_py_xgboost_prefer(const char *path)
{
    cv_xgboost_prefer(path);
}

uint64_t covey_py_matrix_content(const covey_matrix *matrix)
{
    return matrix->content;
}

static covey_status pack_outline(const covey_booster *self, cv_bytes *out)
{
    json_t *outline = cv_booster_outline(self, self->info.rounds);
    char *text = outline ? json_dumps(outline, JSON_COMPACT) : NULL;
    covey_status status = text ? cv_bytes_append(out, text, strlen(text) + 1)
                               : cv_fail(COVEY_ERR_MEMORY, "out of memory for a booster's outline");
    json_decref(outline);
    free(text);
    return status;
}

covey_status covey_py_booster_export(covey_booster *self, int64_t first, covey_py_packed *packed)
{
    cv_bytes *out = &self->model;
    out->count = 0;
    first = self->forest.is_whole ? 0 : first;
    CV_TRY(cv_failure_raise(&self->failure));
    CV_TRY(cv_booster_pack_rounds(self, first, self->info.rounds, out));
    size_t piece_end = out->count;
    if (!self->forest.is_whole)
        CV_TRY(cv_booster_pack_margins(self, out));
    if (out->count == piece_end)
        CV_TRY(cv_booster_copy_saved_margins(self, out));
    size_t margins_end = out->count;
    CV_TRY(pack_outline(self, out));
    *packed = (covey_py_packed){.outline = out->data + margins_end,
                                .first = first,
                                .piece_bytes = piece_end,
                                .piece = out->data,
                                .margin_bytes = margins_end - piece_end,
                                .margins = out->data + piece_end};
    return COVEY_OK;
}

covey_status covey_py_booster_import(covey_booster *self, const covey_py_packed *packed)
{
    if (self->forest.is_whole) {
        cv_forest_cut(&self->forest, 0);
        cv_booster_set_rounds(self, 0);
    }
    if (self->live || packed->first < 0 || packed->first > self->info.rounds)
        return cv_fail(COVEY_ERR_ARGUMENT, "these rounds do not follow the booster's");
    json_t *outline = json_loads(packed->outline, 0, NULL);
    cv_mapping piece = {.data = packed->piece, .bytes = packed->piece_bytes};
    size_t known = (size_t)(self->info.rounds - packed->first);
    covey_status status = cv_booster_begin_load(self, outline, PLACE);
    CV_THEN(status, cv_booster_unpack_rounds(self, piece, known, PLACE));
    CV_THEN(status, cv_booster_end_load(self, outline, PLACE));
    json_decref(outline);
    self->given_margins.count = 0;
    self->given_after = self->info.rounds;
    if (packed->margin_bytes)
        CV_THEN(status,
                cv_bytes_append(&self->given_margins, packed->margins, packed->margin_bytes));
    cv_failure_keep(&self->failure, status);
    return status;
}

covey_status covey_py_booster_model(covey_booster *self, const char *earlier,
                                    const char *categories, const char **text, size_t *bytes)
{
    cv_model_extras extras = {.earlier = earlier};
    if (categories && !(extras.categories = json_loads(categories, 0, NULL)))
        return cv_fail(COVEY_ERR_ARGUMENT, "the features' categories cannot be read");
    covey_status status = cv_booster_write(self, extras);
    json_decref(extras.categories);
    *text = self->model.data;
    *bytes = self->model.count;
    return status;
}

void covey_py_booster_adopt(covey_booster *self, covey_booster *other)
{
    cv_booster_adopt_views(self, other);
}

int64_t covey_py_booster_builds(const covey_booster *self)
{
    return self->views_made;
}

covey_status covey_py_booster_set(covey_booster *self, const char *name, const char *value)
{
    covey_setting param = {.name = name, .value = value};
    CV_TRY(cv_params_change(&self->params, &param));
    return self->live ? cv_xgboost_set(self->live, &param, 1) : COVEY_OK;
}

covey_status covey_py_booster_start_from(covey_booster *self, const char *model)
{
    self->forest.is_whole = true;
    self->params.reloads = "DART changes the weights of earlier trees";
    return CV_ARENA_COPY(&self->arena, self->earlier, model);
}

covey_status covey_py_booster_disconnect(covey_booster *self, bool has_failed)
{
    if (!has_failed)
        return cv_connection_close(self->group);
    cv_connection_break();
    return COVEY_OK;
}

covey_status covey_py_booster_prepare(covey_booster *self, const covey_matrix *train,
                                      const covey_evaluation *evaluations, size_t count)
{
    cv_request request = {0};
    CV_TRY(cv_request_read(self, train, evaluations, count, &request));
    return cv_booster_prepare(self, &request);
}

covey_status covey_py_booster_predict(covey_booster *self, const covey_matrix *matrix, int kind,
                                      const float **values, size_t *count)
{
    for (size_t i = 0; self->live && i < self->view_count; i++)
        if (self->views[i].id == matrix->id)
            return cv_predict(self->live, self->views[i].handle, (cv_prediction)kind, values,
                              count);
    return cv_fail(COVEY_ERR_ARGUMENT, "the booster is not prepared for this matrix");
}

covey_status covey_py_booster_grow(covey_booster *self, const covey_matrix *train,
                                   const covey_evaluation *evaluations, size_t count,
                                   const float *gradients, const char **line)
{
    cv_request request = {0};
    CV_TRY(cv_request_read(self, train, evaluations, count, &request));
    return cv_booster_grow(self, &request, gradients, line);
}

covey_status covey_py_booster_add_round(covey_booster *self, const char *line)
{
    return cv_booster_add_round(self, line);
}
