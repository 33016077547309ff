#include "train/settings.h"

#include "checkpoint/checkpoint.h"
#include "elastic/elastic.h"

#include <assert.h>

void cv_settings_add(cv_settings *settings, const char *name, const char *format, ...)
{
    assert(settings->count < CV_MAX_SETTINGS);
    char *value = settings->values[settings->count];
    CV_FORMAT(settings->values[settings->count], format);
    settings->list[settings->count++] = (covey_setting){.name = name, .value = value};
}

void cv_settings_add_number(cv_settings *settings, const char *name, double value)
{
    char text[32];
    int digits = 1;
    do
        snprintf(text, sizeof text, "%.*g", digits++, value);
    while (digits <= 17 && strtod(text, NULL) != value);
    cv_settings_add(settings, name, "%s", text);
}

void cv_settings_remove(cv_settings *settings, const char *name)
{
    size_t kept = 0;
    for (size_t i = 0; i < settings->count; i++) {
        if (strcmp(settings->list[i].name, name) == 0)
            continue;
        settings->list[kept].name = settings->list[i].name;
        memmove(settings->values[kept++], settings->values[i], sizeof settings->values[i]);
    }
    settings->count = kept;
}

uint64_t cv_settings_checksum(const cv_settings *settings)
{
    uint64_t checksum = 0;
    for (const covey_setting *at = settings->list; at < settings->list + settings->count; at++)
        checksum = cv_draw(checksum ^ cv_hash(at->name, strlen(at->name)),
                           cv_hash(at->value, strlen(at->value)));
    return checksum;
}

static json_t *as_json(const cv_settings *settings)
{
    json_t *object = json_object();
    for (size_t i = 0; i < settings->count; i++)
        json_object_set_new(object, settings->list[i].name, json_string(settings->list[i].value));
    return object;
}

covey_status cv_settings_write(const cv_settings *settings, const char *folder)
{
    char path[CV_PATH_MAX];
    CV_TRY(cv_path(path, "%s/" CV_SETTINGS_FILE, folder));
    return cv_json_write(path, as_json(settings));
}

static covey_status newest_step(const char *folder, const cv_settings *settings, int64_t *step)
{
    char path[CV_PATH_MAX];
    covey_store *store;
    covey_store_options options = COVEY_STORE_OPTIONS_INIT;
    options.settings = settings->list;
    options.setting_count = settings->count;
    CV_TRY(cv_path(path, "%s/" CV_CHECKPOINTS_FOLDER, folder));
    CV_TRY(covey_store_open(path, &options, &store));
    covey_status status = covey_store_load(store, NULL, 0, step);
    covey_store_close(store);
    return status;
}

static covey_status compare_stored(const char *folder, const char *path,
                                   const cv_settings *settings)
{
    json_t *stored;
    CV_TRY(cv_json_read(path, &stored));
    json_t *given = as_json(settings);
    covey_status status = cv_settings_compare(folder, stored, given);
    json_decref(given);
    json_decref(stored);
    return status;
}

bool cv_run_has(const char *folder, const cv_settings *settings)
{
    char path[CV_PATH_MAX];
    int64_t saved;
    if (newest_step(folder, settings, &saved) != COVEY_OK)
        return false;
    return saved >= 0 || (cv_path(path, "%s/" CV_SETTINGS_FILE, folder) == COVEY_OK &&
                          compare_stored(folder, path, settings) == COVEY_OK);
}

bool cv_run_lacks(const char *folder, const char *name)
{
    char path[CV_PATH_MAX];
    json_t *stored = NULL;
    if (cv_path(path, "%s/" CV_CHECKPOINTS_FOLDER, folder) == COVEY_OK)
        stored = cv_checkpoint_settings(path);
    if (!stored && cv_path(path, "%s/" CV_SETTINGS_FILE, folder) == COVEY_OK)
        cv_json_read(path, &stored);
    bool lacks = json_is_object(stored) && !json_object_get(stored, name);
    json_decref(stored);
    return lacks;
}

/* Training will replace any results, so they must be its own. A checkpoint with these settings
 * vouches for them too. */
static covey_status check_results(const char *folder, const char *model_file,
                                  const cv_settings *settings, bool has_checkpoint)
{
    const char *const results[] = {CV_METRICS_FILE, model_file, CV_IMPORTANCES_FILE};
    size_t count = CV_COUNT(results) - (strcmp(model_file, CV_BOOST_MODEL_FILE) != 0);
    char path[CV_PATH_MAX];
    CV_TRY(cv_path(path, "%s/" CV_SETTINGS_FILE, folder));
    if (cv_path_exists(path)) {
        covey_status status = compare_stored(folder, path, settings);
        if (!has_checkpoint || (status != COVEY_ERR_INPUT && status != COVEY_ERR_MISMATCH))
            return status;
        return cv_fail(
            COVEY_ERR_INPUT,
            "%s: damaged, since it disagrees with the checkpoints; delete it, and the run "
            "goes on from those",
            path);
    }
    for (size_t i = 0; !has_checkpoint && i < count; i++) {
        CV_TRY(cv_path(path, "%s/%s", folder, results[i]));
        if (cv_path_exists(path))
            return cv_fail(COVEY_ERR_MISMATCH,
                           "%s would be replaced, and there is no " CV_SETTINGS_FILE
                           " to show that it is this run's; use a new folder",
                           path);
    }
    return COVEY_OK;
}

static int64_t finished_steps(const char *folder)
{
    char path[CV_PATH_MAX];
    json_t *metrics = NULL;
    if (cv_path(path, "%s/" CV_METRICS_FILE, folder) == COVEY_OK)
        cv_json_read(path, &metrics);
    int64_t steps = json_integer_value(json_object_get(metrics, "steps"));
    json_decref(metrics);
    return steps;
}

covey_status cv_run_check(const char *folder, const char *model_file, const cv_settings *settings,
                          int64_t steps)
{
    int64_t saved;
    CV_TRY(newest_step(folder, settings, &saved));
    CV_TRY(check_results(folder, model_file, settings, saved >= 0));
    int64_t done = CV_MAX(saved, finished_steps(folder));
    if (done <= steps)
        return COVEY_OK;
    return cv_fail(COVEY_ERR_MISMATCH,
                   "%s has trained %" PRId64 " steps%s, and this command asks for %" PRId64
                   "; a run can be extended but not shortened, so use a new folder",
                   folder, done, done > saved ? " by its " CV_METRICS_FILE : "", steps);
}
