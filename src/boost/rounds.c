#include "boost/rounds.h"

#include "boost/library.h"

#include <assert.h>
#include <math.h>

covey_status cv_booster_collect_trees(covey_booster *self)
{
    int64_t held = (int64_t)self->forest.ends.count;
    int64_t rounds = self->info.rounds;
    if (held == rounds)
        return COVEY_OK;
    assert(self->live && self->live_from <= held && held < rounds);
    if (self->forest.is_whole)
        return cv_forest_add(&self->forest, self->live, rounds);
    void *slice;
    CV_TRY(CV_XGB(XGBoosterSlice(self->live, (int)(held - self->live_from),
                                 (int)(rounds - self->live_from), 1, &slice)));
    covey_status status = cv_forest_add(&self->forest, slice, rounds - held);
    cv_xgb.XGBoosterFree(slice);
    return status;
}

static bool is_higher_better(const char *name)
{
    static const char *const gains[] = {"auc", "aucpr", "pre", "map", "ndcg", "ams", "interval"};
    const char *metric = name + strcspn(name, "-") + 1;
    size_t length = strcspn(metric, "@-");
    for (size_t i = 0; i < CV_COUNT(gains); i++)
        if (strlen(gains[i]) == length && strncmp(metric, gains[i], length) == 0)
            return true;
    return false;
}

/* Early stopping follows from the history alone, so a resumed run stops at the same round. */
static void count_round(covey_booster *self)
{
    covey_booster_info *info = &self->info;
    size_t count = self->metric_names.count;
    info->metric_count = count;
    info->metric_names = self->metric_names.data;
    info->history = self->history.data;
    int64_t round = info->rounds++;
    if (count == 0)
        return;
    double sign = is_higher_better(info->metric_names[count - 1]) ? 1 : -1;
    double score = sign * info->history[(size_t)(round + 1) * count - 1];
    if (info->best_round < 0
            ? !isnan(score)
            : score > sign * info->history[(size_t)(info->best_round + 1) * count - 1])
        info->best_round = round;
    info->has_stopped = self->options.patience && info->best_round >= 0 &&
                        round - info->best_round >= self->options.patience;
}

void cv_booster_set_rounds(covey_booster *self, int64_t rounds)
{
    self->info = (covey_booster_info){.best_round = -1};
    self->history.count = (size_t)rounds * self->metric_names.count;
    if (rounds == 0)
        self->metric_names.count = 0;
    while (self->info.rounds < rounds)
        count_round(self);
}

/* The line is like "[3]\ttrain-rmse:0.5\tvalid-rmse:0.6". */
covey_status cv_booster_add_round(covey_booster *self, const char *line)
{
    size_t count = 0;
    bool matches = true;
    for (const char *at = line ? strchr(line, '\t') : NULL; at && matches;
         at = strchr(at + 1, '\t'), count++) {
        char name[256];
        double value;
        snprintf(name, sizeof name, "%.*s", (int)strcspn(at + 1, "\t"), at + 1);
        char *colon = strrchr(name, ':');
        if (!colon || !cv_parse_number(colon + 1, '.', &value))
            value = NAN;
        if (colon)
            *colon = '\0';
        if (self->info.rounds == 0) {
            const char *copy;
            CV_TRY(CV_ARENA_COPY(&self->arena, copy, name));
            CV_TRY(CV_PUSH(self->metric_names, copy));
        }
        matches =
            count < self->metric_names.count && strcmp(name, self->metric_names.data[count]) == 0;
        CV_TRY(CV_PUSH(self->history, value));
    }
    if (!matches || count != self->metric_names.count)
        return cv_fail(COVEY_ERR_MISMATCH,
                       "the evaluations are not those of the booster's earlier rounds");
    count_round(self);
    return COVEY_OK;
}

covey_status cv_booster_load(covey_booster *self, int64_t rounds, void **result)
{
    void *handles[CV_MAX_VIEWS];
    void *loaded;
    for (size_t i = 0; i < self->view_count; i++)
        handles[i] = self->views[i].handle;
    CV_TRY(cv_booster_collect_trees(self));
    if (rounds)
        CV_TRY(cv_forest_write(&self->forest, rounds, (cv_model_extras){0}, &self->model));
    const char *text = rounds ? self->model.data : self->earlier;
    CV_TRY(CV_XGB(XGBoosterCreate(handles, self->forest.is_whole ? self->view_count : 0, &loaded)));
    cv_decimal columns = cv_decimal_of((int64_t)self->columns);
    cv_decimal threads = cv_decimal_of(self->threads);
    const covey_setting params[] = {{.name = "num_feature", .value = columns.text},
                                    {.name = "nthread", .value = threads.text}};
    covey_status status = cv_xgboost_set(loaded, params, CV_COUNT(params));
    CV_THEN(status, CV_XGB(XGBoosterLoadModelFromBuffer(loaded, text, strlen(text))));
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

covey_status cv_booster_write(covey_booster *self, cv_model_extras extras)
{
    const covey_booster_info *info = &self->info;
    CV_TRY(cv_failure_raise(&self->failure));
    if (info->rounds == 0)
        return cv_fail(COVEY_ERR_ARGUMENT, "a booster has no model before its first round");
    CV_TRY(cv_booster_collect_trees(self));
    extras.learner = extras.learner ? json_deep_copy(extras.learner) : json_object();
    /* The score has few digits, since its last ones depend on the worker count. */
    if (self->options.patience && info->best_round >= 0) {
        double score = info->history[(size_t)(info->best_round + 1) * info->metric_count - 1];
        json_t *best = json_pack("{s{ss so}}", "attributes", "best_iteration",
                                 cv_decimal_of(info->best_round).text, "best_score",
                                 json_sprintf("%.6g", score));
        json_object_update_recursive(extras.learner, best);
        json_decref(best);
    }
    covey_status status =
        cv_forest_write(&self->forest, cv_booster_model_rounds(self), extras, &self->model);
    json_decref(extras.learner);
    return status;
}
