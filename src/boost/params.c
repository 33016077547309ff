#include "boost/params.h"

#include "boost/library.h"
#include "io/io.h"

#include <covey/group.h>
#include <strings.h>

const char *cv_param_find(const covey_setting *params, size_t count, const char *name)
{
    while (count-- > 0)
        if (strcmp(params[count].name, name) == 0)
            return params[count].value;
    return NULL;
}

bool cv_param_has_metric(const covey_setting *params, size_t count, const char *start)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(params[i].name, "eval_metric") == 0 &&
            strncmp(params[i].value, start, strlen(start)) == 0)
            return true;
    return false;
}

static const char *value_of(const cv_params *params, const char *name, const char *otherwise)
{
    const char *value = cv_param_find(params->list.data, params->list.count, name);
    return value ? value : otherwise;
}

static bool is_on(const cv_params *params, const char *name)
{
    const char *value = value_of(params, name, "0");
    double number;
    return cv_parse_number(value, '.', &number) ? number != 0 : strcasecmp(value, "true") == 0;
}

static covey_status read_integer(const covey_setting *param, int64_t lowest, int64_t highest,
                                 int64_t *value)
{
    if (cv_parse_integer(param->value, value) && *value >= lowest && *value <= highest)
        return COVEY_OK;
    return cv_fail(COVEY_ERR_ARGUMENT,
                   "%s is \"%s\"; it takes a whole number from %" PRId64 " to %" PRId64,
                   param->name, param->value, lowest, highest);
}

static bool is_either(const char *name, const char *first, const char *second)
{
    return strcmp(name, first) == 0 || strcmp(name, second) == 0;
}

bool cv_param_shapes_trees(const char *name)
{
    return !is_either(name, "verbosity", "validate_parameters");
}

/* The list is kept in order of name, with the last value of each. Only metrics may repeat. */
covey_status cv_params_change(cv_params *params, const covey_setting *param)
{
    int64_t number = 0;
    if (!param->name || !param->value)
        return cv_fail(COVEY_ERR_ARGUMENT, "a parameter needs a name and a value");
    if (is_either(param->name, "seed", "random_state")) {
        CV_TRY(read_integer(param, INT64_MIN, INT64_MAX, &number));
        params->seed = (uint64_t)number;
        return COVEY_OK;
    }
    if (is_either(param->name, "nthread", "n_jobs")) {
        CV_TRY(read_integer(param, -1, COVEY_MAX_THREADS, &number));
        params->threads = (int)CV_MAX(number, 0);
        return COVEY_OK;
    }
    if (strcmp(param->name, "covey_earlier_rounds") == 0)
        return read_integer(param, 0, INT32_MAX, &params->earlier_rounds);
    /* This is dropped, since cv_params_seed gives every round a seed of its own anyway. */
    if (strcmp(param->name, "seed_per_iteration") == 0)
        return COVEY_OK;
    if (strcmp(param->name, "max_bin") == 0)
        CV_TRY(read_integer(param, 2, INT32_MAX, &params->bins));
    covey_setting copy;
    CV_TRY(CV_ARENA_COPY(&params->arena, copy.name, param->name));
    CV_TRY(CV_ARENA_COPY(&params->arena, copy.value, param->value));
    CV_TRY(CV_RESERVE(params->list, params->list.count + 1));
    covey_setting *list = params->list.data;
    size_t at = 0;
    while (at < params->list.count && strcmp(list[at].name, copy.name) <= 0)
        at++;
    if (at && strcmp(list[at - 1].name, copy.name) == 0 && strcmp(copy.name, "eval_metric") != 0) {
        list[at - 1] = copy;
        return COVEY_OK;
    }
    memmove(list + at + 1, list + at, (params->list.count++ - at) * sizeof *list);
    list[at] = copy;
    return COVEY_OK;
}

static covey_status check_supported(const cv_params *params, int workers)
{
    const char *problem = NULL;
    const char *objective = value_of(params, "objective", "");
    const covey_setting *list = params->list.data;
    if (strcmp(value_of(params, "booster", ""), "gblinear") == 0)
        problem = "booster=gblinear grows no trees; use `covey train linear`";
    else if (strcmp(value_of(params, "device", "cpu"), "cpu") != 0)
        problem = "device must be cpu; only `covey train boost --device cuda` boosts on GPUs";
    else if (value_of(params, "updater", NULL) ||
             strcmp(value_of(params, "process_type", "default"), "default") != 0)
        problem = "updater and process_type are not supported; choose a tree_method";
    else if (workers > 1 && strcmp(value_of(params, "tree_method", ""), "exact") == 0)
        problem = "tree_method=exact cannot run on several workers; use hist, or one worker";
    else if (workers > 1 && (strcmp(objective, "survival:cox") == 0 ||
                             cv_param_has_metric(list, params->list.count, "cox-") ||
                             cv_param_has_metric(list, params->list.count, "ams@")))
        problem = "survival:cox, its metric and ams cannot run on several workers, since they "
                  "order all the rows";
    else if (workers > 1 && is_on(params, "lambdarank_unbiased"))
        problem = "lambdarank_unbiased cannot run on several workers, which would each estimate "
                  "their own bias";
    return problem ? cv_fail(COVEY_ERR_ARGUMENT, "%s", problem) : COVEY_OK;
}

static covey_status write_text(cv_params *params)
{
    char seed[32];
    for (const covey_setting *param = params->list.data;
         param < params->list.data + params->list.count; param++) {
        if (!cv_param_shapes_trees(param->name))
            continue;
        const char *words[] = {param->name, "=", param->value, " "};
        for (size_t i = 0; i < CV_COUNT(words); i++)
            CV_TRY(cv_bytes_append(&params->text, words[i], strlen(words[i])));
    }
    snprintf(seed, sizeof seed, "seed=%" PRId64, (int64_t)params->seed);
    return cv_bytes_append(&params->text, seed, strlen(seed) + 1);
}

covey_status cv_params_read(const covey_setting *given, size_t count, int workers,
                            cv_params *params)
{
    params->bins = 256;
    CV_TRY(CV_RESERVE(params->list, count));
    for (size_t i = 0; i < count; i++)
        CV_TRY(cv_params_change(params, &given[i]));
    CV_TRY(check_supported(params, workers));
    params->is_binned = is_either(value_of(params, "tree_method", "auto"), "auto", "hist");
    if (is_on(params, "lambdarank_unbiased"))
        params->reloads = "lambdarank_unbiased has an estimate of the bias that XGBoost cannot "
                          "restore, and begins anew";
    if (strcmp(value_of(params, "booster", ""), "dart") == 0 || is_on(params, "rate_drop") ||
        is_on(params, "one_drop"))
        params->reloads = "DART changes the weights of earlier trees";
    return write_text(params);
}

void cv_params_free(cv_params *params)
{
    free(params->list.data);
    free(params->text.data);
    cv_arena_free(&params->arena);
}

covey_status cv_params_apply(const cv_params *params, int threads, const covey_setting *more,
                             size_t count, void *booster)
{
    size_t own = params->list.count;
    cv_decimal thread_count = cv_decimal_of(threads);
    covey_setting *all;
    CV_TRY(CV_NEW(all, own + count + 1));
    for (size_t i = 0; i < own + count; i++)
        all[i] = i < own ? params->list.data[i] : more[i - own];
    all[own + count] = (covey_setting){.name = "nthread", .value = thread_count.text};
    covey_status status = cv_xgboost_set(booster, all, own + count + 1);
    free(all);
    return status;
}

/* XGBoost reseeds only when the seed changes, so the lowest bit alternates between rounds. */
covey_status cv_params_seed(const cv_params *params, int64_t round, void *booster)
{
    round += params->earlier_rounds;
    uint64_t draw = cv_draw(cv_key(params->seed, CV_STREAM_ROUNDS), (uint64_t)round);
    cv_decimal seed = cv_decimal_of((int64_t)(draw >> 35) * 2 + 2 + round % 2);
    return cv_xgboost_set(booster, &(covey_setting){.name = "seed", .value = seed.text}, 1);
}
