/* The built-in backends, and what chooses between them. */
#ifndef CV_GROUP_BACKENDS_H
#define CV_GROUP_BACKENDS_H

#include <covey/backend.h>

/* The launcher sets these for its workers. */
#define CV_ENV_BACKEND "COVEY_BACKEND" /* "single", "mpi", or "mpi-restart" to never shrink */
#define CV_ENV_TIMEOUT "COVEY_WAIT_SECONDS"

void cv_backend_single(covey_backend *backend);
/* Collective: the backend that the environment asks for. It may start MPI. */
covey_status cv_backend_choose(covey_backend *backend);

/* How many copies of this program srun has started, or 0 if it is not one of several. */
long cv_srun_tasks(void);

#endif
