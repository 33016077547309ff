/* The metrics of each round, and early stopping, which follows from them alone. */
#include "boost/booster.h"

#include "io/io.h"

#include <math.h>
#include <stdio.h>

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

void cv_booster_review(covey_booster *self, int64_t rounds)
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
