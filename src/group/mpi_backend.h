/* The one function of the MPI plug-in, which is a library of its own, so that libcovey links no
 * MPI. */
#ifndef CV_GROUP_MPI_BACKEND_H
#define CV_GROUP_MPI_BACKEND_H

#include <covey/backend.h>

#define CV_MPI_PLUGIN "libcovey_mpi.so"

/* Collective: starts MPI unless the program has, and fills `backend`. `may_shrink` says that the
 * job was launched with fault tolerance. A long wait ends once `should_give_up` says so. */
typedef covey_status cv_mpi_create_fn(bool may_shrink, bool (*should_give_up)(void),
                                      covey_backend *backend);
COVEY_API cv_mpi_create_fn covey_mpi_backend_create;

#endif
