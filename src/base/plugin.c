#include "base/plugin.h"

#include "base/file.h"

#include <dlfcn.h>
#include <string.h>

/* A plug-in lies beside the library or program that holds this code, or in the library folder of
 * that program's installation. */
static covey_status find(const char *file, char *path)
{
    static const char anchor = 0;
    char holder[CV_PATH_MAX];
    char folder[CV_PATH_MAX];
    Dl_info info;
    bool in_library = dladdr(&anchor, &info) && strstr(basename(info.dli_fname), "libcovey");
    if (!realpath(in_library ? info.dli_fname : "/proc/self/exe", holder))
        return cv_fail_errno(COVEY_ERR_IO, "cannot find where Covey is installed");
    CV_TRY(cv_path_parent(holder, folder));
    CV_TRY(cv_path(path, "%s/%s", folder, file));
    return cv_path_exists(path) ? COVEY_OK
                                : cv_path(path, "%s/" COVEY_BIN_TO_LIB "/%s", folder, file);
}

bool cv_bundle_find(const char *file, char *path)
{
    char inner[CV_PATH_MAX];
    return cv_path(inner, CV_BUNDLE "/%s", file) == COVEY_OK && find(inner, path) == COVEY_OK &&
           cv_path_exists(path);
}

covey_status cv_plugin_load(const char *file, const char *name, const char *advice, void *function)
{
    char path[CV_PATH_MAX];
    CV_TRY(strchr(file, '/') ? cv_path(path, "%s", file) : find(file, path));
    if (!cv_path_exists(path))
        return cv_fail(COVEY_ERR_UNSUPPORTED, "this Covey has no %s; %s", file, advice);
    void *plugin = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    void *symbol = plugin ? dlsym(plugin, name) : NULL;
    if (!symbol)
        return cv_fail(COVEY_ERR_UNSUPPORTED, "cannot load %s: %s", file, dlerror());
    memcpy(function, &symbol, sizeof symbol);
    return COVEY_OK;
}
