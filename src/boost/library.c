#include "boost/library.h"

#include "control/control.h"

#include <dlfcn.h>
#include <jansson.h>
#include <link.h>
#include <pthread.h>

/* Earlier ones sample columns from a generator that a resume cannot restore. */
#define OLDEST_MAJOR 3
#define OLDEST_MINOR 3
#define ADVICE                                                                                     \
    "run `make` in Covey's checkout, or install conda-forge's libxgboost or PyPI's xgboost-cpu "   \
    "and set " CV_ENV_XGBOOST " to the path of its libxgboost.so"

cv_xgboost cv_xgb;
static cv_failure loading;
static char preferred[CV_PATH_MAX];
static _Thread_local covey_warn_fn *listener;
static _Thread_local void *listener_context;

static covey_status find_call(void *library, const char *path, const char *name, void *call)
{
    void *symbol = dlsym(library, name);
    memcpy(call, &symbol, sizeof symbol);
    return symbol ? COVEY_OK : cv_fail(COVEY_ERR_UNSUPPORTED, "%s has no %s; " ADVICE, path, name);
}

#define FIND(result, name, ...) CV_THEN(status, find_call(library, path, #name, &cv_xgb.name));

/* The version comes first, since an old library also lacks some of the calls. */
static covey_status find_calls(void *library, const char *path)
{
    int *version = cv_xgb.version;
    CV_TRY(find_call(library, path, "XGBoostVersion", &cv_xgb.XGBoostVersion));
    cv_xgb.XGBoostVersion(&version[0], &version[1], &version[2]);
    if (version[0] < OLDEST_MAJOR || (version[0] == OLDEST_MAJOR && version[1] < OLDEST_MINOR))
        return cv_fail(COVEY_ERR_UNSUPPORTED,
                       "%s is XGBoost %d.%d, and Covey needs %d.%d or later; " ADVICE, path,
                       version[0], version[1], OLDEST_MAJOR, OLDEST_MINOR);
    covey_status status = COVEY_OK;
    CV_XGBOOST_CALLS(FIND)
    void *sets_many = dlsym(library, "XGBoosterSetParams");
    memcpy(&cv_xgb.XGBoosterSetParams, &sets_many, sizeof sets_many);
    return status;
}

static void load(void)
{
    const char *chosen = getenv(CV_ENV_XGBOOST);
    char bundled[CV_PATH_MAX];
    const char *own = cv_bundle_find(CV_BUNDLE_XGBOOST, bundled) ? bundled : COVEY_XGBOOST_PATH;
    const char *paths[] = {chosen, preferred, own, "libxgboost.so.3", "libxgboost.so"};
    char cause[CV_ERROR_MAX / 2] = ""; /* of the first choice */
    for (size_t i = chosen ? 0 : 1; i < (chosen ? 1 : CV_COUNT(paths)); i++) {
        void *library = paths[i][0] ? dlopen(paths[i], RTLD_NOW | RTLD_LOCAL) : NULL;
        if (library) {
            struct link_map *map;
            cv_xgb.path = dlinfo(library, RTLD_DI_LINKMAP, &map) == 0 ? map->l_name : "";
            cv_failure_keep(&loading, find_calls(library, paths[i]));
            return;
        }
        if (paths[i][0] && !cause[0])
            snprintf(cause, sizeof cause, "%s", dlerror());
    }
    cv_failure_keep(&loading,
                    cv_fail(COVEY_ERR_UNSUPPORTED, "boosting needs libxgboost (%s); " ADVICE,
                            cause[0] ? cause : CV_ENV_XGBOOST " is empty"));
}

/* XGBoost's messages open with a time and a place in its source, and may end in a stack trace. */
static void tidy(const char *message, char *text)
{
    const char *line_end = message + strcspn(message, "\n");
    const char *start = message;
    for (const char *at = message; at + 1 < line_end && start == message; at++) {
        size_t digits = at[0] == ':' ? strspn(at + 1, "0123456789") : 0;
        if (digits && at[digits + 1] == ':' && at[digits + 2] == ' ')
            start = at + digits + 3;
    }
    const char *trace = strstr(start, "Stack trace:");
    size_t length = 0;
    for (const char *at = start; *at && at != trace && length + 1 < CV_ERROR_MAX / 2; at++) {
        bool is_blank = *at == '\n' || *at == ' ' || *at == '\t';
        if (!is_blank || (length && text[length - 1] != ' '))
            text[length++] = (char)(is_blank ? ' ' : *at);
    }
    text[length - (length && text[length - 1] == ' ')] = '\0';
}

static void on_log(const char *message)
{
    char text[CV_ERROR_MAX];
    tidy(message, text);
    if (strstr(message, "WARNING"))
        cv_note(listener, listener_context, "XGBoost: %s", text);
}

void cv_xgboost_listen(covey_warn_fn *warn, void *context)
{
    listener = warn;
    listener_context = context;
    cv_xgb.XGBRegisterLogCallback(on_log);
}

void cv_xgboost_prefer(const char *path)
{
    snprintf(preferred, sizeof preferred, "%s", path);
}

covey_status cv_xgboost_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    CV_TRY(cv_failure_raise(&loading));
    cv_xgb.XGBRegisterLogCallback(on_log);
    return COVEY_OK;
}

covey_status cv_xgboost_check(int result)
{
    if (result == 0)
        return COVEY_OK;
    char text[CV_ERROR_MAX];
    const char *message = cv_xgb.XGBGetLastError();
    tidy(message, text);
    if (!strstr(message, "/collective/"))
        return cv_fail(strstr(text, "bad_alloc") ? COVEY_ERR_MEMORY : COVEY_ERR_ARGUMENT,
                       "XGBoost: %s", text);
    cv_control_ask_restart();
    return cv_fail(COVEY_ERR_RESTART, "XGBoost cannot reach its other workers: %.200s", text);
}

static covey_status set_together(void *booster, const covey_setting *params, size_t count)
{
    json_t *pairs = json_array();
    int failed = 0;
    for (size_t i = 0; i < count; i++)
        failed |= json_array_append_new(pairs, json_pack("[ss]", params[i].name, params[i].value));
    json_t *config = json_pack("{so}", "params", pairs);
    char *text = failed ? NULL : json_dumps(config, JSON_COMPACT);
    covey_status status = text ? CV_XGB(XGBoosterSetParams(booster, text))
                               : cv_fail(COVEY_ERR_ARGUMENT, "XGBoost's parameters must be UTF-8");
    json_decref(config);
    free(text);
    return status;
}

covey_status cv_xgboost_set(void *booster, const covey_setting *params, size_t count)
{
    if (cv_xgb.XGBoosterSetParams)
        return set_together(booster, params, count);
    for (size_t i = 0; i < count; i++)
        CV_TRY(CV_XGB(XGBoosterSetParam(booster, params[i].name, params[i].value)));
    return COVEY_OK;
}

cv_interface cv_interface_of(const void *data, const char *type, size_t rows, size_t columns)
{
    static const uint64_t nothing;
    cv_interface interface;
    char shape[48];
    snprintf(shape, sizeof shape, columns ? "%zu,%zu" : "%zu", rows, columns);
    snprintf(interface.text, sizeof interface.text,
             "{\"data\":[%" PRIuPTR ",true],\"shape\":[%s],\"typestr\":\"%s\",\"version\":3}",
             (uintptr_t)(data ? data : &nothing), shape, type);
    return interface;
}
