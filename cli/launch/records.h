/* Records of how workers ended, which they leave in the control folder for the launcher. The exit
 * status of mpirun says too little, and is sometimes 0 when no worker has finished. */
#ifndef CV_CLI_LAUNCH_RECORDS_H
#define CV_CLI_LAUNCH_RECORDS_H

#include "base/error.h"

/* `outcome` is as from waitpid. */
void record_end(int outcome, long pid);
/* Without a launcher, prints the message instead. */
void record_error(const char *message);

typedef struct records {
    int succeeded;
    int failed; /* exited by themselves with another code */
    int killed;
    int code;            /* of one that failed */
    int signal;          /* that killed one */
    bool restart_wanted; /* a worker gave up on its group */
    char error[CV_ERROR_MAX];
    double progress; /* changes while the run moves */
} records;

void records_read(const char *control_folder, records *found);

#endif
