#include "base/fence.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SPARE_LEVELS 16

/* NFS follows a path through its cache, which may still have a folder that is gone. Opening the
 * folder makes it ask the server. */
covey_status cv_fence_check(const char *path)
{
    const char *folder = getenv(CV_ENV_CONTROL);
    if (!folder)
        return COVEY_OK;
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0) {
        close(fd);
        return COVEY_OK;
    }
    if (errno != ENOENT && errno != ESTALE)
        return cv_fail_errno(COVEY_ERR_IO, "%s: cannot write", path);
    return cv_fail(COVEY_ERR_IO,
                   "%s: not written, since the run folder has moved or the run has left this "
                   "worker behind",
                   path);
}

/* A path outside the run folder is reached by climbing from the control folder to the root. Links
 * may put that folder deeper than its path shows, and spare levels do no harm at the root. */
static int climb_to_root(const char *folder, const char *path, char *fenced)
{
    char here[PATH_MAX] = "";
    char up[PATH_MAX] = "";
    if (path[0] != '/' && !getcwd(here, sizeof here))
        return -1;
    size_t levels = SPARE_LEVELS;
    for (const char *at = folder; *at; at++)
        levels += *at == '/';
    for (size_t i = 0; i < levels && 3 * i + 4 <= sizeof up; i++)
        memcpy(up + 3 * i, "/..", 4);
    return snprintf(fenced, PATH_MAX, "%s%s%s/%s", folder, up, here, path);
}

covey_status cv_fence_path(const char *path, char *fenced)
{
    const char *folder = getenv(CV_ENV_CONTROL);
    const char *slash = folder ? strrchr(folder, '/') : NULL;
    int length;
    CV_TRY(cv_fence_check(path));
    if (!slash)
        length = snprintf(fenced, PATH_MAX, "%s", path);
    else if (strncmp(path, folder, (size_t)(slash + 1 - folder)) == 0)
        length = snprintf(fenced, PATH_MAX, "%s/..%s", folder, path + (slash - folder));
    else
        length = climb_to_root(folder, path, fenced);
    if (length < 0)
        return cv_fail_errno(COVEY_ERR_IO, "%s: cannot find the working folder", path);
    if (length >= PATH_MAX)
        return cv_fail(COVEY_ERR_ARGUMENT, "%.60s...: the path is too long", path);
    return COVEY_OK;
}

void cv_fence_unlink(const char *path)
{
    char fenced[PATH_MAX];
    if (cv_fence_path(path, fenced) == COVEY_OK)
        unlink(fenced);
}
