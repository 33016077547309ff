/* Where the MPI that this Covey was built with is installed. */
#ifndef CV_CLI_LAUNCH_MPIRUN_HOME_H
#define CV_CLI_LAUNCH_MPIRUN_HOME_H

#include "base/base.h"

/* The path of mpirun, or an empty text if Covey was built without MPI. */
const char *mpirun_path(void);

/* The variables that a bundled mpirun sets for its own sake and passes on, ended by NULL. They
 * would mislead a worker's program, so each worker should get the user's own value, or none. */
const char *const *mpirun_altered_variables(void);

/* For a run on several hosts. Open MPI hands its own path to their shells without quotes, so this
 * fails with COVEY_ERR_UNSUPPORTED if a shell would misread that path. */
covey_status mpirun_check_remote_start(void);

#endif
