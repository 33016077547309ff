/* Where the MPI that this Covey was built with is installed. */
#ifndef CV_CLI_LAUNCH_MPIRUN_HOME_H
#define CV_CLI_LAUNCH_MPIRUN_HOME_H

/* The path of mpirun, or an empty text if Covey was built without MPI. */
const char *mpirun_path(void);

#endif
