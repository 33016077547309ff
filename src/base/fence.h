/* Keeps a worker that the launcher has given up on from changing any file.
 *
 * Each start of the workers has a control folder inside the run folder, which the launcher removes
 * before the next start. A worker changes files only by paths that lead through that folder. So
 * even one that the launcher cannot kill changes nothing more. Without a launcher there is no
 * fence.
 */
#ifndef CV_BASE_FENCE_H
#define CV_BASE_FENCE_H

#include "base/error.h"

#define CV_ENV_CONTROL "COVEY_CONTROL_FOLDER"

/* Fails if this worker has been shut out. `path` only names the file in the error. */
covey_status cv_fence_check(const char *path);
/* The same, and gives the name by which to change `path`, in a buffer of PATH_MAX bytes. */
covey_status cv_fence_path(const char *path, char *fenced);
/* Deletes a file through the fence, as far as it can. */
void cv_fence_unlink(const char *path);

#endif
