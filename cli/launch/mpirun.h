/* How the launcher uses MPI: whether at all, with which settings, and with which words. */
#ifndef CV_CLI_LAUNCH_MPIRUN_H
#define CV_CLI_LAUNCH_MPIRUN_H

#include "launch/options.h"

/* Open MPI's own transport, and the only one that goes on after a worker is lost. */
#define RECOVERING_TRANSPORT "ob1"

/* The path of mpirun, or an empty text if Covey was built without MPI. */
const char *mpirun_path(void);

/* The variables that a bundled mpirun sets for its own sake and passes on, ended by NULL. They
 * would mislead a worker's program, so each worker should get the user's own value, or none. */
const char *const *mpirun_altered_variables(void);

bool uses_mpi(const launch_options *options);
/* Whether it is asked for and this MPI has it; the transport may still rule it out. */
bool may_recover_in_place(const launch_options *options);
bool recovers_in_place(const launch_options *options);
/* Fails if the options need an MPI that is not there. */
covey_status check_mpi(const launch_options *options);

/* Whether MPI is left to choose the transport. Otherwise the run is on one host, the site has
 * made no choice, and the launcher takes shared memory. */
bool mpi_chooses_transport(const launch_options *options);

typedef struct mpirun_plan {
    int64_t processes;
    const char *hostfile;       /* if the run spans hosts */
    const char *session_folder; /* for mpirun's own files; may be empty */
} mpirun_plan;

/* Replaces this process by mpirun, which is to start `program`. It returns only if that fails. */
covey_status become_mpirun(const launch_options *options, const mpirun_plan *plan,
                           char *const *program);

#endif
