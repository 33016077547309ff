/* A local folder for mpirun's own files, which a kill would leave behind. Its maker holds a lock on
 * it, so anyone can tell when it is left over. */
#ifndef CV_CLI_LAUNCH_SESSION_FOLDER_H
#define CV_CLI_LAUNCH_SESSION_FOLDER_H

typedef struct session_folder {
    char path[32]; /* empty if there is none */
    int lock;
} session_folder;

/* If it cannot be made, MPI uses its usual place. */
void session_folder_make(session_folder *self);
void session_folder_remove(session_folder *self);
/* Removes this user's folders whose makers are gone. */
void session_folder_sweep(void);

#endif
