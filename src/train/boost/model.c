#include "train/boost/model.h"

#include <math.h>

#define VERSION "1"
#define CHECKSUM "\"covey_checksum\":\""
#define HINGE "\"name\":\"binary:hinge\""
#define UNSET "0000000000000000"

static int by_name(const void *a, const void *b, void *names)
{
    return strcmp(cv_names_get(names, *(const uint32_t *)a),
                  cv_names_get(names, *(const uint32_t *)b));
}

/* XGBoost keeps a column's names as Arrow does, with their order for looking them up. */
static int add_categories(const cv_names *names, json_t *columns, json_t *order)
{
    size_t count = names->offsets.count;
    json_t *offsets = count ? json_pack("[i]", 0) : json_array();
    json_t *bytes = json_array();
    uint32_t *sorted = cv_allocate(count, sizeof *sorted);
    int failed = !sorted;
    for (size_t i = 0; sorted && i < count; i++) {
        for (const char *at = cv_names_get(names, i); *at; at++)
            failed |= json_array_append_new(bytes, json_integer((signed char)*at));
        failed |= json_array_append_new(offsets, json_integer((json_int_t)json_array_size(bytes)));
        sorted[i] = (uint32_t)i;
    }
    if (sorted)
        qsort_r(sorted, count, sizeof *sorted, by_name, (void *)names);
    for (size_t i = 0; sorted && i < count; i++)
        failed |= json_array_append_new(order, json_integer(sorted[i]));
    free(sorted);
    return failed | json_array_append_new(
                        columns, json_pack("{so so}", "offsets", offsets, "values", bytes));
}

/* With these, XGBoost's own bindings recode a data frame's categories by name. */
static int name_categories(const cv_schema *schema, cv_model_extras *extras)
{
    json_t *types = json_array();
    json_t *columns = json_array();
    json_t *order = json_array();
    json_t *segments = json_pack("[i]", 0);
    int failed = 0;
    for (size_t i = 0; i < schema->fields.count; i++) {
        const cv_field *field = &schema->fields.data[i];
        failed |=
            json_array_append_new(types, json_string(field->kind == CV_KIND_TEXT ? "c" : "q"));
        failed |= add_categories(&field->categories, columns, order);
        failed |= json_array_append_new(segments, json_integer((json_int_t)json_array_size(order)));
    }
    extras->categories =
        json_pack("{so so so}", "enc", columns, "feature_segments", segments, "sorted_idx", order);
    return failed | json_object_set_new(extras->learner, "feature_types", types) |
           !extras->categories;
}

/* XGBoost's bindings take names only if all differ, and none has a sign that its dumps use. */
static int name_features(const cv_schema *schema, json_t *learner)
{
    json_t *names = json_array();
    json_t *seen = json_object();
    int failed = 0;
    for (size_t i = 0; i < schema->fields.count; i++) {
        const char *name = schema->fields.data[i].name;
        failed |= json_array_append_new(names, json_string(name));
        if (name[0] && !strpbrk(name, "[]<"))
            failed |= json_object_set_new(seen, name, json_null());
    }
    if (json_object_size(seen) && json_object_size(seen) == schema->fields.count)
        failed |= json_object_set(learner, "feature_names", names);
    json_decref(names);
    json_decref(seen);
    return failed;
}

/* Where the checksum's digits are, in a text as Covey wrote it. */
static const char *find_checksum(const char *text, size_t bytes)
{
    const char *name = memmem(text, bytes, CHECKSUM, strlen(CHECKSUM));
    return name && (size_t)(text + bytes - name) > strlen(CHECKSUM UNSET) ? name + strlen(CHECKSUM)
                                                                          : NULL;
}

static cv_hex checksum_of(const char *text, size_t bytes, const char *digits)
{
    const char *rest = digits + strlen(UNSET);
    cv_hasher hash;
    cv_hasher_begin(&hash);
    cv_hasher_add(&hash, text, (size_t)(digits - text));
    cv_hasher_add(&hash, rest, (size_t)(text + bytes - rest));
    return cv_hex_of(cv_hasher_value(&hash));
}

covey_status cv_boost_save(covey_booster *booster, cv_schema *schema, const char *path)
{
    const char *data;
    CV_TRY(cv_schema_describe(schema, &data));
    cv_model_extras extras = {.learner =
                                  json_pack("{s{ss ss ss}}", "attributes", "covey_checksum", UNSET,
                                            "covey_version", VERSION, "covey_data", data)};
    bool has_categories = false;
    for (size_t i = 0; i < schema->fields.count; i++)
        has_categories |= schema->fields.data[i].categories.offsets.count > 0;
    bool failed = name_features(schema, extras.learner) ||
                  (has_categories && name_categories(schema, &extras));
    covey_status status = cv_booster_write(booster, extras);
    json_decref(extras.learner);
    json_decref(extras.categories);
    CV_TRY(status);
    cv_bytes *text = &booster->model;
    char *digits = (char *)find_checksum(text->data, text->count);
    if (failed || !digits)
        return cv_fail(COVEY_ERR_MEMORY, "out of memory for the description of the data");
    memcpy(digits, checksum_of(text->data, text->count, digits).text, strlen(UNSET));
    return cv_file_replace(path, text->data, text->count);
}

static covey_status read_model(const char *path, cv_mapping file, int threads,
                               cv_boost_model *model)
{
    const char *digits = find_checksum(file.data, file.bytes);
    if (!digits)
        return cv_fail(COVEY_ERR_INPUT, "%s: damaged, or not written by `covey train boost`", path);
    if (memcmp(digits, checksum_of(file.data, file.bytes, digits).text, strlen(UNSET)) != 0)
        return cv_fail(
            COVEY_ERR_INPUT,
            "%s: damaged, truncated or saved again by another program: the checksum does not match",
            path);
    const char *version = NULL;
    const char *data = NULL;
    CV_TRY(cv_xgboost_load());
    CV_TRY(CV_XGB(XGBoosterCreate(NULL, 0, &model->handle)));
    CV_TRY(CV_XGB(XGBoosterLoadModelFromBuffer(model->handle, file.data, file.bytes)));
    CV_TRY(cv_params_apply(&(cv_params){0}, threads, NULL, 0, model->handle));
    CV_TRY(CV_XGB(XGBoosterGetAttr(model->handle, "covey_version", &version, &(int){0})));
    if (!version || strcmp(version, VERSION) != 0)
        return cv_fail(COVEY_ERR_MISMATCH,
                       "%s: a model of version %s, but this Covey reads " VERSION "; upgrade Covey",
                       path, version ? version : "0");
    CV_TRY(CV_XGB(XGBoosterGetAttr(model->handle, "covey_data", &data, &(int){0})));
    model->is_hinge = memmem(file.data, file.bytes, HINGE, strlen(HINGE)) != NULL;
    return cv_schema_parse(data ? data : "", path, &model->schema);
}

covey_status cv_boost_load(const char *path, int threads, cv_boost_model *model)
{
    cv_mapping file;
    CV_TRY(cv_mapping_open(path, &file));
    covey_status status = read_model(path, file, threads, model);
    cv_mapping_close(&file);
    return status;
}

void cv_boost_model_free(cv_boost_model *model)
{
    if (model->handle)
        cv_xgb.XGBoosterFree(model->handle);
    cv_schema_free(&model->schema);
}

size_t cv_boost_class(const float *margins, size_t outputs, double *probability)
{
    size_t best = 0;
    double sum = 0;
    for (size_t k = 1; k < outputs; k++)
        best = margins[k] > margins[best] ? k : best;
    for (size_t k = 0; k < outputs; k++)
        sum += exp((double)margins[k] - margins[best]);
    *probability = 1 / (outputs == 1 ? 1 + exp(-fabs((double)margins[0])) : sum);
    return outputs == 1 ? margins[0] > 0 : best;
}
