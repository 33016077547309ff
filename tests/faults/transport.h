/* A backend over shared memory that stands in for MPI with fault tolerance.
 *
 * Open MPI's own recovery fails now and then, and when a worker learns of a loss is a matter of
 * timing. Here a call fails only when what it waits for can never come, because that worker is gone
 * or has failed itself. So the same loss always leaves each survivor at the same point. */
#ifndef CV_TESTS_FAULTS_TRANSPORT_H
#define CV_TESTS_FAULTS_TRANSPORT_H

#include <covey/backend.h>

/* The file descriptor of the shared memory. */
#define ENV_TRANSPORT "FAULT_TRANSPORT"
#define MOST_WORKERS 20

/* For the stand-in for mpirun: makes the shared memory, which its children inherit. */
void transport_open(int workers);
void transport_note_end(int rank);

/* For a worker: as the MPI plug-in's call. */
covey_status transport_create(bool may_shrink, bool (*should_give_up)(void),
                              covey_backend *backend);

#endif
