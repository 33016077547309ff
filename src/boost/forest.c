#include "boost/forest.h"

#include "boost/library.h"
#include "io/io.h"

#include <assert.h>

#define TREES "\"trees\":["
#define ID "\"id\":"

static json_t *model_of(json_t *skeleton)
{
    json_t *booster = json_object_get(json_object_get(skeleton, "learner"), "gradient_booster");
    json_t *inner = json_object_get(booster, "gbtree");
    return json_object_get(inner ? inner : booster, "model");
}

static size_t trees_per_round(const json_t *model)
{
    json_t *end = json_array_get(json_object_get(model, "iteration_indptr"), 1);
    return (size_t)json_integer_value(end);
}

static size_t trees_in_last_round(const json_t *model)
{
    const json_t *starts = json_object_get(model, "iteration_indptr");
    size_t last = json_array_size(starts) - 1;
    return (size_t)(json_integer_value(json_array_get(starts, last)) -
                    json_integer_value(json_array_get(starts, last - 1)));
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
    cv_decimal digits = cv_decimal_of((int64_t)id);
    if (!number)
        return not_understood();
    number += strlen(ID);
    const char *rest = number + strspn(number, "0123456789");
    CV_TRY(cv_bytes_append(&forest->trees, ",", 1));
    CV_TRY(cv_bytes_append(&forest->trees, tree, (size_t)(number - tree)));
    CV_TRY(cv_bytes_append(&forest->trees, digits.text, strlen(digits.text)));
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
    size_t per_round = trees_per_round(model);
    if (per_round < 1 || per_round > json_array_size(kinds))
        return not_understood();
    while (!forest->is_whole && json_array_size(kinds) > per_round)
        json_array_remove(kinds, json_array_size(kinds) - 1);
    return COVEY_OK;
}

static covey_status add_model(cv_forest *forest, const char *text, size_t bytes, int64_t rounds)
{
    const char *end = text + bytes;
    const char *first = memmem(text, bytes, TREES, strlen(TREES));
    if (!first)
        return not_understood();
    first += strlen(TREES);
    size_t count = 0;
    const char *last = first;
    for (; last && last < end && *last != ']'; count++)
        last = tree_end(last + (*last == ','), end);
    if (!last || count == 0)
        return not_understood();
    if (forest->is_whole)
        cv_forest_cut(forest, 0);
    if (forest->ends.count == 0)
        CV_TRY(take_skeleton(forest, text, first, last, end));
    size_t per_round =
        forest->is_whole ? trees_in_last_round(model_of(forest->skeleton)) : count / (size_t)rounds;
    size_t earlier = count - per_round * (size_t)rounds;
    if (per_round == 0 || earlier >= count || (earlier && !forest->is_whole))
        return not_understood();
    size_t before = forest->ends.count * per_round;
    for (size_t i = 0; i < count; i++) {
        const char *next = tree_end(first, end);
        CV_TRY(add_tree(forest, first, next, before + i));
        if (i >= earlier && (i + 1 - earlier) % per_round == 0)
            CV_TRY(CV_PUSH(forest->ends, forest->trees.count));
        first = next + 1;
    }
    return COVEY_OK;
}

covey_status cv_forest_add(cv_forest *forest, void *booster, int64_t rounds)
{
    const char *text;
    uint64_t bytes;
    CV_TRY(CV_XGB(XGBoosterSaveModelToBuffer(booster, "{\"format\":\"json\"}", &bytes, &text)));
    return add_model(forest, text, bytes, rounds);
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

/* Makes the model's lists by tree and by round those of `earlier`, unless that is NULL, followed by
 * `rounds` rounds like its own first. Returns nonzero on failure. */
static int fill_lists(json_t *model, const json_t *earlier, int64_t rounds)
{
    json_t *own = json_object_get(model, "tree_info");
    json_t *kinds = earlier ? json_copy(json_object_get(earlier, "tree_info")) : json_array();
    json_t *starts =
        earlier ? json_copy(json_object_get(earlier, "iteration_indptr")) : json_pack("[i]", 0);
    int failed = 0;
    for (int64_t round = 0; round < rounds; round++) {
        for (size_t i = 0; i < CV_MIN(trees_per_round(model), json_array_size(own)); i++)
            failed |= json_array_append(kinds, json_array_get(own, i));
        failed |= json_array_append_new(starts, json_integer((json_int_t)json_array_size(kinds)));
    }
    failed |= json_object_set_new(json_object_get(model, "gbtree_model_param"), "num_trees",
                                  json_sprintf("%zu", json_array_size(kinds)));
    failed |= json_object_set_new(model, "iteration_indptr", starts);
    return failed | json_object_set_new(model, "tree_info", kinds);
}

/* Fills `joined` with the earlier model, and then the first `bytes` of the forest's trees. */
static covey_status join(const char *earlier, const cv_forest *forest, size_t bytes,
                         cv_forest *joined)
{
    if (json_array_size(json_object_get(model_of(forest->skeleton), "weight_drop")))
        return cv_fail(COVEY_ERR_UNSUPPORTED, "DART cannot start from xgb_model");
    CV_TRY(add_model(joined, earlier, strlen(earlier), 1));
    size_t id = json_array_size(json_object_get(model_of(joined->skeleton), "tree_info"));
    for (const char *at = forest->trees.data, *end = at + bytes, *next; at < end; at = next) {
        next = end - at > 2 ? tree_end(at + 1, end) : NULL;
        CV_TRY(next ? add_tree(joined, at + 1, next, id++) : not_understood());
    }
    return COVEY_OK;
}

/* The skeleton's text, with an empty list of trees, or NULL. */
static char *write_frame(const cv_forest *forest, const json_t *earlier, int64_t rounds,
                         cv_model_extras extras)
{
    json_t *json = json_deep_copy(forest->skeleton);
    json_t *model = model_of(json);
    int failed = !model || ((earlier || !forest->is_whole) && fill_lists(model, earlier, rounds));
    if (extras.learner)
        failed |= json_object_update_recursive(json_object_get(json, "learner"), extras.learner);
    if (extras.categories)
        failed |= json_object_set(model, "cats", extras.categories);
    char *frame = failed ? NULL : json_dumps(json, JSON_COMPACT | JSON_SORT_KEYS);
    json_decref(json);
    return frame;
}

covey_status cv_forest_write(const cv_forest *forest, int64_t rounds, cv_model_extras extras,
                             cv_bytes *text)
{
    assert(rounds >= 1 && (size_t)rounds <= forest->ends.count);
    cv_forest joined = {.is_whole = true};
    size_t bytes = forest->ends.data[rounds - 1];
    covey_status status = extras.earlier ? join(extras.earlier, forest, bytes, &joined) : COVEY_OK;
    const char *trees = extras.earlier ? joined.trees.data : forest->trees.data;
    bytes = extras.earlier ? joined.trees.count : bytes;
    char *frame = write_frame(forest, model_of(joined.skeleton), rounds, extras);
    const char *gap = frame ? strstr(frame, TREES "]") : NULL;
    CV_THEN(status, gap ? COVEY_OK : cv_fail(COVEY_ERR_MEMORY, "cannot put the model together"));
    text->count = 0;
    CV_THEN(status, cv_bytes_append(text, frame, (size_t)(gap - frame) + strlen(TREES)));
    CV_THEN(status, cv_bytes_append(text, trees + 1, bytes - 1));
    CV_THEN(status, cv_bytes_append(text, gap + strlen(TREES), strlen(gap + strlen(TREES))));
    if (status == COVEY_OK)
        text->data[text->count] = '\0';
    free(frame);
    cv_forest_free(&joined);
    return status;
}
