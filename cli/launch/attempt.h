/* One start of all the workers. */
#ifndef CV_CLI_LAUNCH_ATTEMPT_H
#define CV_CLI_LAUNCH_ATTEMPT_H

#include "launch/children.h"
#include "launch/keepers.h"
#include "launch/options.h"
#include "launch/output.h"
#include "launch/session_folder.h"

typedef struct attempt_plan {
    const launch_options *options;
    const run_folder *folder;
    char **program;
    /* The options' workers, or 1 for a probe. With 0, the caller starts the keepers one by one. */
    int64_t processes;
    bool is_restart;
    bool is_users;          /* the program is, and gets the variables of places.h */
    const char *succession; /* see CV_ENV_SUCCESSOR */
    bool shows_transport;   /* MPI is to print how it chooses that */
    output_target targets[STREAMS];
} attempt_plan;

typedef struct attempt {
    attempt_plan plan;
    pid_t child; /* mpirun, or the only worker's keeper */
    int outcome;
    char control[64];                  /* through the run folder's handle */
    char workers_control[CV_PATH_MAX]; /* the same folder, as the workers find it */
    int hostfile;
    session_folder session_files;
    keepers keepers;
    job_output output;
    poll_list wanted;
} attempt;

/* It needs ending and freeing even after a failure. */
covey_status attempt_start(const attempt_plan *plan, attempt *self);
/* Waits up to so long for messages or output, and takes them. Returns whether the job was still
 * running before that, so once it returns false, every message has been taken. */
bool attempt_follow(attempt *self, double seconds);
/* Kills what is left of it, waits for that, and removes its folders. Its reports and the output
 * that it has kept stay until it is freed. */
void attempt_end(attempt *self);
void attempt_free(attempt *self);

#endif
