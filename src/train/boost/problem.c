#include "train/boost/problem.h"

#include "boost/boost.h"
#include "group/group.h"

#include <math.h>

#define DESCRIPTION "problem.json"
#define TRIAL_ROWS 64
#define DEFAULT_PATIENCE 20

static const char *const set_names[CV_BOOST_SETS] = {"train", "valid", "test"};

static const char *objective_of(const cv_boost_problem *self)
{
    const char *objective = cv_param_find(self->params, self->param_count, "objective");
    return objective ? objective : "";
}

static bool objective_is(const cv_boost_problem *self, const char *family)
{
    const char *objective = cv_param_find(self->params, self->param_count, "objective");
    return objective && strncmp(objective, family, strlen(family)) == 0;
}

bool cv_boost_ranks(const cv_boost_problem *self)
{
    return objective_is(self, "rank:");
}

static covey_status add_param(cv_boost_problem *self, const char *name, const char *value)
{
    covey_setting *param = &self->params[self->param_count++];
    CV_TRY(CV_ARENA_COPY(&self->arena, param->name, name));
    return CV_ARENA_COPY(&self->arena, param->value, value);
}

covey_status cv_boost_share(cv_schema *schema, const cv_rows *set, bool whole_groups, int share,
                            int shares, covey_rows *rows)
{
    size_t bounds[2];
    bool *is_text;
    for (int side = 0; side < 2; side++) {
        size_t at = cv_share_start(set->count, (uint64_t)share + (uint64_t)side, (uint64_t)shares);
        while (whole_groups && at > 0 && at < set->count && set->groups[at] == set->groups[at - 1])
            at++;
        bounds[side] = at;
    }
    CV_TRY(CV_ARENA_NEW(&schema->arena, is_text, schema->fields.count));
    for (size_t i = 0; i < schema->fields.count; i++)
        is_text[i] = schema->fields.data[i].kind == CV_KIND_TEXT;
    *rows = (covey_rows){.size = sizeof *rows,
                         .count = bounds[1] - bounds[0],
                         .columns = schema->width,
                         .starts = set->starts + bounds[0],
                         .indices = &set->nonzeros->index,
                         .values = &set->nonzeros->value,
                         .stride = sizeof *set->nonzeros,
                         .labels = set->labels ? set->labels + bounds[0] : NULL,
                         .weights = set->weights ? set->weights + bounds[0] : NULL,
                         .groups = whole_groups ? set->groups + bounds[0] : NULL,
                         .is_categorical = schema->is_libsvm ? NULL : is_text};
    return COVEY_OK;
}

/* For ranking, brings each group's rows together, in the order in which the groups and their rows
 * came. Otherwise it shuffles them. */
static covey_status reorder(const char *path, bool ranks, const cv_rows *from, cv_rows *to)
{
    cv_ranked *order;
    uint64_t key = cv_key(0, CV_STREAM_ROW_ORDER);
    if (ranks && from->count && !from->groups)
        return cv_fail(COVEY_ERR_INPUT,
                       "%s: ranking needs each row's group, from qid or --group-column", path);
    CV_TRY(CV_NEW(order, from->count));
    for (size_t row = 0; row < from->count; row++)
        order[row] = (cv_ranked){.key = ranks ? from->groups[row] : (uint32_t)cv_draw(key, row),
                                 .index = row};
    qsort(order, from->count, sizeof *order, cv_compare_ranked);
    covey_status status = COVEY_OK;
    for (size_t i = 0; status == COVEY_OK && i < from->count; i++) {
        size_t row = order[i].index;
        if (ranks && from->weights && i && order[i].key == order[i - 1].key &&
            from->weights[row] != from->weights[order[i - 1].index])
            status = cv_fail(COVEY_ERR_INPUT,
                             "%s: rows %zu and %zu of the data are in one group and differ in "
                             "weight; ranking weighs whole groups",
                             path, (size_t)order[i - 1].index + 1, row + 1);
        CV_THEN(status,
                cv_rows_add(to, from->nonzeros + from->starts[row], cv_row_length(from, row)));
        CV_THEN(status, cv_rows_append(to, CV_ROW_LABELS, &from->labels[row], sizeof(float)));
        if (ranks)
            CV_THEN(status,
                    cv_rows_append(to, CV_ROW_GROUPS, &from->groups[row], sizeof(uint32_t)));
        if (from->weights)
            CV_THEN(status, cv_rows_append(to, CV_ROW_WEIGHTS, &from->weights[row], sizeof(float)));
    }
    free(order);
    CV_THEN(status, cv_rows_seal(to));
    return status;
}

/* XGBoost computes AUC within each worker's rows, so with that metric the rows are shuffled. */
static covey_status read_set(const char *const *paths, const cv_read_options *options,
                             cv_boost_set set, cv_boost_problem *self)
{
    const char *path = paths[set] ? paths[set] : paths[CV_BOOST_TRAIN];
    covey_split split = set == CV_BOOST_VALID ? COVEY_SPLIT_VAL : COVEY_SPLIT_TEST;
    bool ranks = cv_boost_ranks(self);
    bool shuffles =
        set != CV_BOOST_TEST && cv_param_has_metric(self->params, self->param_count, "auc");
    cv_rows as_read = {0};
    cv_rows *rows = ranks || shuffles ? &as_read : &self->sets[set];
    covey_status status =
        cv_rows_create(options->reading.scratch_folder, set_names[set], &self->sets[set]);
    if (rows == &as_read)
        CV_THEN(status, cv_rows_create(options->reading.scratch_folder, NULL, rows));
    CV_THEN(status, set == CV_BOOST_TRAIN
                        ? cv_read_training_file(path, options, &self->schema, rows)
                        : cv_read_held_out(paths[set], path, split, options, &self->schema, rows));
    for (size_t row = 0; status == COVEY_OK && set == CV_BOOST_VALID &&
                         self->schema.classes.count && row < rows->count;
         row++)
        if (rows->labels[row] < 0)
            status = cv_fail(COVEY_ERR_MISMATCH,
                             "%s: row %zu of the data has a label that the training file lacks",
                             path, row + 1);
    if (rows == &as_read)
        CV_THEN(status, reorder(path, ranks, rows, &self->sets[set]));
    cv_rows_close(&as_read);
    return status;
}

/* With more classes than the file shows, its labels are the classes' own numbers, as in XGBoost. */
static covey_status number_classes(const char *path, int64_t count, cv_boost_problem *self)
{
    cv_schema *schema = &self->schema;
    cv_rows *rows = &self->sets[CV_BOOST_TRAIN];
    float *labels;
    float *numbers;
    CV_TRY(CV_ARENA_NEW(&self->arena, numbers, schema->classes.count));
    for (size_t i = 0; i < schema->classes.count; i++) {
        double number;
        if (!cv_parse_number(schema->classes.data[i], '.', &number) || number != floor(number) ||
            number < 0 || number >= (double)count || count > (int64_t)CV_MAX_LABELS)
            return cv_fail(COVEY_ERR_ARGUMENT,
                           "num_class is %" PRId64 ", and %s has %zu classes; leave num_class out",
                           count, path, schema->classes.count);
        numbers[i] = (float)number;
    }
    CV_TRY(CV_RESIZE(schema->classes, (size_t)count));
    for (int64_t i = 0; i < count; i++)
        CV_TRY(CV_ARENA_COPY(&schema->arena, schema->classes.data[i], cv_decimal_of(i).text));
    CV_TRY(CV_ARENA_NEW(&self->arena, labels, rows->count));
    for (size_t row = 0; row < rows->count; row++)
        labels[row] = numbers[(size_t)rows->labels[row]];
    return cv_scratch_write(rows->files[CV_ROW_LABELS], labels, rows->count * sizeof *labels, 0);
}

static covey_status settle_objective(const char *path, covey_warn_fn *note, cv_boost_problem *self)
{
    size_t classes = self->schema.classes.count;
    const char *given = cv_param_find(self->params, self->param_count, "num_class");
    int64_t count = (int64_t)classes;
    if (!objective_of(self)[0]) {
        CV_TRY(add_param(self, "objective",
                         classes > 2 || given ? "multi:softprob"
                         : classes            ? "binary:logistic"
                                              : "reg:squarederror"));
        cv_note(note, NULL, "taking the objective %s; --param objective=NAME changes that",
                objective_of(self));
    }
    if (objective_is(self, "binary:") && classes > 2)
        return cv_fail(COVEY_ERR_INPUT, "%s has %zu classes, and %s takes two", path, classes,
                       objective_of(self));
    if (!objective_is(self, "multi:"))
        return COVEY_OK;
    if (given && !cv_parse_integer(given, &count))
        return cv_fail(COVEY_ERR_ARGUMENT, "num_class is \"%s\"; it takes a whole number", given);
    if (count != (int64_t)classes)
        CV_TRY(number_classes(path, count, self));
    return add_param(self, "num_class", cv_decimal_of(count).text);
}

/* A round on a few rows, with the least and the greatest of all labels, shows most mistakes before
 * any worker starts. */
static covey_status try_a_round(cv_boost_problem *self)
{
    float labels[TRIAL_ROWS] = {0};
    covey_rows rows;
    CV_TRY(cv_boost_share(&self->schema, &self->sets[CV_BOOST_TRAIN], cv_boost_ranks(self), 0, 1,
                          &rows));
    rows.count = CV_MIN(rows.count, TRIAL_ROWS);
    rows.weights = NULL;
    if (!rows.labels)
        return cv_fail(COVEY_ERR_INPUT, "the training rows have no labels");
    rows.labels = memcpy(labels, rows.labels, rows.count * sizeof *labels);
    for (const cv_rows *set = self->sets; set < self->sets + CV_BOOST_TEST; set++) {
        for (size_t row = 0; row < set->count; row++) {
            labels[0] = CV_MIN(labels[0], set->labels[row]);
            labels[rows.count - 1] = CV_MAX(labels[rows.count - 1], set->labels[row]);
        }
    }
    covey_booster_options options = {
        .size = sizeof options, .params = self->params, .param_count = self->param_count};
    covey_booster *booster = NULL;
    covey_matrix *matrix = NULL;
    covey_group *group;
    covey_backend single;
    cv_backend_single(&single);
    covey_group_options alone = {.size = sizeof alone, .backend = &single, .threads = 1};
    CV_TRY(covey_group_create(&alone, &group));
    covey_status status = covey_booster_create(group, &options, &booster);
    CV_THEN(status, covey_matrix_create(group, &rows, &matrix));
    covey_evaluation train = {.name = "train", .matrix = matrix};
    CV_THEN(status, covey_booster_next_steps(booster, matrix, &train, 1, 1));
    if (status == COVEY_OK && covey_booster_describe(booster)->metric_count == 0)
        status =
            cv_fail(COVEY_ERR_ARGUMENT, "the run needs a metric; add --param eval_metric=NAME");
    covey_booster_destroy(booster);
    covey_matrix_destroy(matrix);
    covey_group_destroy(group);
    return status;
}

static covey_status write_description(const char *folder, cv_boost_problem *self)
{
    char path[CV_PATH_MAX];
    const char *schema;
    CV_TRY(cv_path(path, "%s/" DESCRIPTION, folder));
    CV_TRY(cv_schema_describe(&self->schema, &schema));
    json_t *params = json_array();
    json_t *fingerprints = json_array();
    for (size_t i = 0; i < self->param_count; i++)
        json_array_append_new(params, json_pack("[oo]", cv_json_text(self->params[i].name),
                                                cv_json_text(self->params[i].value)));
    for (const cv_rows *set = self->sets; set < self->sets + CV_BOOST_SETS; set++) {
        cv_hex sum = cv_hex_of(cv_draw(cv_rows_checksum(set), cv_hash(schema, strlen(schema))));
        json_array_append_new(fingerprints, set->count ? json_string(sum.text) : json_null());
    }
    return cv_json_write(path,
                         json_pack("{ss so so sI}", "schema", schema, "params", params, "sets",
                                   fingerprints, "patience", (json_int_t)self->patience));
}

covey_status cv_boost_problem_make(const char *const *paths, cv_read_options options,
                                   const char *folder, cv_boost_problem *self)
{
    if (options.role_columns[CV_ROLE_GROUP] && !objective_of(self)[0])
        CV_TRY(add_param(self, "objective", "rank:ndcg"));
    if (options.role_columns[CV_ROLE_GROUP] && !cv_boost_ranks(self))
        return cv_fail(COVEY_ERR_ARGUMENT, "--group-column is for the rank: objectives, not %s",
                       objective_of(self));
    CV_TRY(cv_xgboost_load());
    bool is_open = !objective_of(self)[0];
    if (objective_is(self, "multi:") ||
        (is_open && cv_param_find(self->params, self->param_count, "num_class")))
        CV_TRY(cv_read_require_labels(&options, CV_LABELS_CLASSES, "the objective"));
    else if (!is_open && !objective_is(self, "binary:"))
        CV_TRY(cv_read_require_labels(&options, CV_LABELS_QUANTITIES, "the objective"));
    options.most_numeric_classes = 2;
    options.reading.scratch_folder = folder;
    CV_TRY(read_set(paths, &options, CV_BOOST_TRAIN, self));
    CV_TRY(settle_objective(paths[CV_BOOST_TRAIN], options.reading.note, self));
    for (cv_boost_set set = CV_BOOST_VALID; set < CV_BOOST_SETS; set++)
        CV_TRY(read_set(paths, &options, set, self));
    if (self->patience > 0 && !self->sets[CV_BOOST_VALID].count)
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "early stopping needs --valid, or rows whose split is val");
    if (self->patience < 0)
        self->patience = self->sets[CV_BOOST_VALID].count ? DEFAULT_PATIENCE : 0;
    CV_TRY(try_a_round(self));
    return write_description(folder, self);
}

static covey_status read_description(const char *folder, const json_t *description,
                                     cv_boost_problem *self)
{
    const json_t *params = json_object_get(description, "params");
    CV_TRY(cv_schema_parse(cv_json_get_text(description, "schema"), folder, &self->schema));
    self->patience = cv_json_get_integer(description, "patience");
    for (size_t i = 0; i < CV_MIN(json_array_size(params), CV_COUNT(self->params)); i++) {
        const char *name = "";
        const char *value = "";
        json_unpack(json_array_get(params, i), "[ss]", &name, &value);
        CV_TRY(add_param(self, name, value));
    }
    for (cv_boost_set set = CV_BOOST_TRAIN; set < CV_BOOST_SETS; set++) {
        const char *fingerprint =
            json_string_value(json_array_get(json_object_get(description, "sets"), set));
        if (fingerprint)
            CV_TRY(cv_rows_open(folder, set_names[set], &self->sets[set]));
        if (fingerprint && set != CV_BOOST_TEST)
            CV_TRY(CV_ARENA_COPY(&self->arena, self->fingerprints[set], fingerprint));
    }
    return COVEY_OK;
}

covey_status cv_boost_problem_open(const char *folder, cv_boost_problem *self)
{
    char path[CV_PATH_MAX];
    json_t *description;
    CV_TRY(cv_path(path, "%s/" DESCRIPTION, folder));
    CV_TRY(cv_json_read(path, &description));
    covey_status status = read_description(folder, description, self);
    json_decref(description);
    return status;
}

void cv_boost_problem_free(cv_boost_problem *self)
{
    cv_schema_free(&self->schema);
    for (cv_boost_set set = CV_BOOST_TRAIN; set < CV_BOOST_SETS; set++)
        cv_rows_close(&self->sets[set]);
    cv_arena_free(&self->arena);
    *self = (cv_boost_problem){0};
}

static covey_status list_params(cv_boost_problem *self, const cv_params *params,
                                cv_settings *settings)
{
    int metrics = 0;
    for (const covey_setting *param = params->list.data;
         param < params->list.data + params->list.count; param++) {
        char name[128];
        char *copy;
        if (!cv_param_shapes_trees(param->name))
            continue;
        bool repeats = strcmp(param->name, "eval_metric") == 0 && metrics++;
        snprintf(name, sizeof name, repeats ? "--param %.100s (%d)" : "--param %.100s", param->name,
                 metrics);
        CV_TRY(CV_ARENA_COPY(&self->arena, copy, name));
        cv_settings_add(settings, copy, "%s", param->value);
    }
    cv_settings_add(settings, "--seed", "%" PRIu64, params->seed);
    return COVEY_OK;
}

covey_status cv_boost_list_settings(cv_boost_problem *self, cv_settings *settings)
{
    cv_params params = {0};
    cv_settings_add(settings, "the trainer", "boost");
    cv_settings_add(settings, "the data's fingerprint", "%s", self->fingerprints[CV_BOOST_TRAIN]);
    if (self->fingerprints[CV_BOOST_VALID]) {
        cv_settings_add(settings, "the fingerprint of --valid", "%s",
                        self->fingerprints[CV_BOOST_VALID]);
        cv_settings_add(settings, "--early-stopping", "%" PRId64, self->patience);
    }
    covey_status status = cv_params_read(self->params, self->param_count, 1, &params);
    CV_THEN(status, list_params(self, &params, settings));
    cv_params_free(&params);
    return status;
}
