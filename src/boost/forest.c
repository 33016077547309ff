#include "boost/forest.h"

#include "boost/library.h"

#include <inttypes.h>
#include <stdio.h>

#define TREES "\"trees\":["
#define ID "\"id\":"

static json_t *model_of(json_t *skeleton)
{
    json_t *booster = json_object_get(json_object_get(skeleton, "learner"), "gradient_booster");
    json_t *inner = json_object_get(booster, "gbtree");
    return json_object_get(inner ? inner : booster, "model");
}

static covey_status not_understood(void)
{
    return cv_fail(COVEY_ERR_UNSUPPORTED,
                   "this XGBoost saves its models in a form that Covey does not know");
}

/* A tree's text has no braces in its strings, and one member "tree_param" that is an object. */
static const char *tree_end(const char *at, const char *end)
{
    const char *inner = memchr(at + 1, '{', (size_t)(end - at - 1));
    const char *close = inner ? memchr(inner, '}', (size_t)(end - inner)) : NULL;
    close = close ? memchr(close + 1, '}', (size_t)(end - close - 1)) : NULL;
    return close ? close + 1 : NULL;
}

static covey_status add_tree(cv_forest *forest, const char *tree, const char *end, size_t id)
{
    const char *number = memmem(tree, (size_t)(end - tree), ID, strlen(ID));
    char digits[24];
    if (!number)
        return not_understood();
    number += strlen(ID);
    const char *rest = number + strspn(number, "0123456789");
    CV_TRY(cv_bytes_append(&forest->trees, ",", 1));
    CV_TRY(cv_bytes_append(&forest->trees, tree, (size_t)(number - tree)));
    CV_TRY(cv_bytes_append(&forest->trees, digits,
                           (size_t)snprintf(digits, sizeof digits, "%zu", id)));
    return cv_bytes_append(&forest->trees, rest, (size_t)(end - rest));
}

/* `first` and `last` are where the list of trees begins and ends. */
static covey_status take_skeleton(cv_forest *forest, const char *text, const char *first,
                                  const char *last, const char *end)
{
    cv_bytes rest = {0};
    covey_status status = cv_bytes_append(&rest, text, (size_t)(first - text));
    CV_THEN(status, cv_bytes_append(&rest, last, (size_t)(end - last)));
    json_decref(forest->skeleton);
    forest->skeleton = status == COVEY_OK ? json_loadb(rest.data, rest.count, 0, NULL) : NULL;
    free(rest.data);
    CV_TRY(status);
    json_t *model = model_of(forest->skeleton);
    json_t *kinds = json_object_get(model, "tree_info");
    json_int_t per_round =
        json_integer_value(json_array_get(json_object_get(model, "iteration_indptr"), 1));
    if (per_round < 1 || (size_t)per_round > json_array_size(kinds))
        return not_understood();
    while (!forest->is_whole && json_array_size(kinds) > (size_t)per_round)
        json_array_remove(kinds, json_array_size(kinds) - 1);
    return COVEY_OK;
}

covey_status cv_forest_add(cv_forest *forest, void *booster, int64_t rounds)
{
    const char *text;
    uint64_t bytes;
    CV_TRY(CV_XGB(XGBoosterSaveModelToBuffer(booster, "{\"format\":\"json\"}", &bytes, &text)));
    const char *end = text + bytes;
    const char *first = memmem(text, bytes, TREES, strlen(TREES));
    if (!first)
        return not_understood();
    first += strlen(TREES);
    size_t count = 0;
    const char *last = first;
    for (; last && last < end && *last != ']'; count++)
        last = tree_end(last + (*last == ','), end);
    if (!last || count == 0 || count % (size_t)rounds)
        return not_understood();
    if (forest->is_whole)
        cv_forest_cut(forest, 0);
    if (forest->ends.count == 0)
        CV_TRY(take_skeleton(forest, text, first, last, end));
    size_t per_round = count / (size_t)rounds;
    size_t before = forest->ends.count * per_round;
    for (size_t i = 0; i < count; i++) {
        const char *next = tree_end(first, end);
        CV_TRY(add_tree(forest, first, next, before + i));
        if ((i + 1) % per_round == 0)
            CV_TRY(CV_PUSH(forest->ends, forest->trees.count));
        first = next + 1;
    }
    return COVEY_OK;
}

void cv_forest_cut(cv_forest *forest, int64_t rounds)
{
    forest->ends.count = CV_MIN(forest->ends.count, (size_t)rounds);
    forest->trees.count = forest->ends.count ? forest->ends.data[forest->ends.count - 1] : 0;
}

void cv_forest_free(cv_forest *forest)
{
    json_decref(forest->skeleton);
    free(forest->trees.data);
    free(forest->ends.data);
    *forest = (cv_forest){.is_whole = forest->is_whole};
}

static int repeat_lists(json_t *model, int64_t rounds)
{
    json_t *kinds = json_object_get(model, "tree_info");
    json_t *all = json_array();
    json_t *starts = json_pack("[i]", 0);
    char count[24];
    int failed = 0;
    for (int64_t round = 0; round < rounds; round++) {
        failed |= json_array_extend(all, kinds);
        failed |= json_array_append_new(starts, json_integer((json_int_t)json_array_size(all)));
    }
    snprintf(count, sizeof count, "%zu", json_array_size(all));
    failed |= json_object_set_new(json_object_get(model, "gbtree_model_param"), "num_trees",
                                  json_string(count));
    failed |= json_object_set_new(model, "iteration_indptr", starts);
    return failed | json_object_set_new(model, "tree_info", all);
}

covey_status cv_forest_write(const cv_forest *forest, int64_t rounds, cv_forest_edit_fn *edit,
                             void *context, cv_bytes *text)
{
    json_t *json = json_deep_copy(forest->skeleton);
    json_t *model = model_of(json);
    bool failed = !model || (!forest->is_whole && repeat_lists(model, rounds) != 0);
    if (edit && !failed)
        edit(context, json_object_get(json, "learner"), model);
    char *frame = failed ? NULL : json_dumps(json, JSON_COMPACT | JSON_SORT_KEYS);
    json_decref(json);
    const char *gap = frame ? strstr(frame, TREES "]") : NULL;
    covey_status status =
        gap ? COVEY_OK : cv_fail(COVEY_ERR_MEMORY, "cannot put the model together");
    text->count = 0;
    CV_THEN(status, cv_bytes_append(text, frame, (size_t)(gap - frame) + strlen(TREES)));
    CV_THEN(status,
            cv_bytes_append(text, forest->trees.data + 1, forest->ends.data[rounds - 1] - 1));
    CV_THEN(status, cv_bytes_append(text, gap + strlen(TREES), strlen(gap + strlen(TREES))));
    if (status == COVEY_OK)
        text->data[text->count] = '\0';
    free(frame);
    return status;
}
