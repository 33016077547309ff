/* Starts a command on a host without MPI: by Slurm's srun inside a job, and otherwise by ssh. */
#ifndef CV_CLI_LAUNCH_REMOTE_H
#define CV_CLI_LAUNCH_REMOTE_H

#include "base/base.h"

/* NULL stands for this host too. */
bool is_local(const char *host_name);
/* Replaces this process by `covey`, with up to 3 `words`, on that host. It returns only if that
 * fails. */
covey_status become_covey_on(const char *host_name, const char *const *words);

#endif
