/* Plug-ins: small libraries of Covey's that link a large one, so that only a process which needs
 * that pays for loading it. */
#ifndef CV_BASE_PLUGIN_H
#define CV_BASE_PLUGIN_H

#include "base/error.h"

/* The bundle is a folder beside the plug-ins. An installation keeps there the libraries and
 * programs that it brings along; a build folder has none. */
#define CV_BUNDLE "covey"
#define CV_BUNDLE_MPIRUN "bin/mpirun"
#define CV_BUNDLE_XGBOOST "xgboost/lib/libxgboost.so"

/* Whether the bundle has `file`. If so, its path is in `path`, of CV_PATH_MAX bytes. */
bool cv_bundle_find(const char *file, char *path);

/* Loads a plug-in and never unloads it, by its name or its path, and sets the function pointer at
 * `function`. Its symbols stay local, or the libraries that it brings would stand in for those that
 * the process loads later. Fails with COVEY_ERR_UNSUPPORTED, and `advice`, if the file is not
 * installed. */
covey_status cv_plugin_load(const char *file, const char *name, const char *advice, void *function);

#endif
