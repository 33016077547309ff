#include "launch/mpi_home.h"

#include "base/base.h"

#include <stdlib.h>
#include <string.h>

/* NULL if this installation has no MPI of its own. */
static const char *bundled_mpirun(void)
{
    static char path[CV_PATH_MAX];
    char found[CV_PATH_MAX];
    return cv_bundle_find(CV_BUNDLE_MPIRUN, found) ? realpath(found, path) : NULL;
}

const char *mpirun_path(void)
{
    const char *chosen = getenv("COVEY_MPIRUN");
    if (!chosen)
        chosen = bundled_mpirun();
    return chosen ? chosen : COVEY_MPIRUN;
}

const char *const *mpirun_altered_variables(void)
{
    static const char *const none[] = {NULL};
    static const char *const altered[] = {"OPAL_PREFIX",
                                          "PMIX_PREFIX",
                                          "PRTE_PREFIX",
                                          "OMPI_LIBDIR_LOC",
                                          "LD_LIBRARY_PATH",
                                          "DYLD_LIBRARY_PATH",
                                          "PRTE_MCA_prte_launch_agent",
                                          NULL};
    return bundled_mpirun() ? altered : none;
}

covey_status mpirun_check_remote_start(void)
{
    const char *path = mpirun_path();
    const char *odd = strpbrk(path, " \t\n\"'`$&;|<>()\\*?");
    if (!odd || !COVEY_OPEN_MPI)
        return COVEY_OK;
    return cv_fail(COVEY_ERR_UNSUPPORTED,
                   "%s: Open MPI cannot start on other hosts from a path with \"%c\" in it; "
                   "install Covey in a folder whose path has none",
                   path, *odd);
}
