/* One start of all the workers. */
#ifndef CV_CLI_LAUNCH_ATTEMPT_H
#define CV_CLI_LAUNCH_ATTEMPT_H

#include "launch/launcher.h"

#include <sys/types.h>

/* In the control folder: NAME=VALUE words, an empty word, and the program's words, each ended by a
 * zero byte. On mpirun's command line, words such as ":" would be taken for its own. */
#define ORDERS_FILE "orders"
#define HOSTS_FILE "hosts"
/* On one host: a folder for MPI's session files and shared memory, which a kill would leave behind.
 */
#define ENV_MPI_SCRATCH "COVEY_MPI_SCRATCH"

typedef CV_VECTOR(char *) word_list;

typedef struct attempt {
    pid_t child;   /* mpirun, or the only worker's keeper; 0 once it has ended */
    pid_t session; /* of all its processes on this host */
    int outcome;
    char control[CV_PATH_MAX];
    char scratch[CV_PATH_MAX];
} attempt;

/* One worker without --hostfile runs here, even in Slurm's allocation. */
bool spans_hosts(const launch_options *options);
bool uses_mpi(const launch_options *options);
bool recovers_in_place(const launch_options *options);
/* Fails if the options need an MPI that is not there. */
covey_status check_mpi(const launch_options *options);

/* `folder` is absolute. The attempt needs ending even after a failure. */
covey_status attempt_start(const launch_options *options, const char *folder, bool restarted,
                           attempt *self);
bool attempt_is_running(attempt *self);
/* Kills what is left of it, waits for that, and removes its folders. */
void attempt_end(attempt *self);

/* Kills this process's children in that session, and says whether there were any. */
bool kill_children(pid_t session);

#endif
