/* Plug-ins: small libraries of Covey's that link a large one, so that only a process which needs
 * that pays for loading it. */
#ifndef CV_BASE_PLUGIN_H
#define CV_BASE_PLUGIN_H

#include "base/error.h"

/* Loads a plug-in for good, with its symbols global, and sets the function pointer at `function`.
 * Fails with COVEY_ERR_UNSUPPORTED, and `advice`, if the file is not installed. */
covey_status cv_plugin_load(const char *file, const char *name, const char *advice, void *function);

#endif
