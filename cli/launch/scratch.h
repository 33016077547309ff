/* A local folder for mpirun's own files, which a kill would leave behind. Its maker holds a lock on
 * it, so anyone can tell when it is left over. */
#ifndef CV_CLI_LAUNCH_SCRATCH_H
#define CV_CLI_LAUNCH_SCRATCH_H

typedef struct scratch {
    char path[32]; /* empty if there is none */
    int lock;
} scratch;

/* If it cannot be made, MPI uses its usual place. */
void scratch_make(scratch *self);
void scratch_remove(scratch *self);
/* Removes this user's folders whose makers are gone. */
void scratch_sweep(void);

#endif
