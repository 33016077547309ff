/* What an attempt's processes print. It comes through pipes or from the keepers, and the launcher
 * takes it at once. So a slow reader holds nothing up, and MPI's complaints can be quoted. */
#ifndef CV_CLI_LAUNCH_OUTPUT_H
#define CV_CLI_LAUNCH_OUTPUT_H

#include "launch/folder.h"
#include "launch/relay.h"

typedef enum output_target {
    OUTPUT_SHOWN,  /* on the command's own stream */
    OUTPUT_LOGGED, /* in the run folder's LOG_FILE */
    OUTPUT_KEPT    /* only in `kept` */
} output_target;

typedef struct job_output {
    const run_folder *folder;
    output_target targets[STREAMS];
    pipes pipes;     /* none where the job has the command's stream, or shares the other pipe */
    bool is_joined;  /* both streams go into the pipe of standard error */
    bool is_hurried; /* the job is ending, and may run further ahead of its reader */
    cv_bytes kept;   /* the end of standard error, and then a zero byte */
} job_output;

/* `self` has its first two fields. Without relays, a job keeps a terminal or a file to itself. It
 * needs closing even after a failure. */
covey_status output_open(job_output *self, bool has_relays);
/* After the fork, for the job. */
void output_attach(const job_output *self);

covey_status output_want(const job_output *self, poll_list *wanted);
void output_serve(job_output *self);
/* Takes the text of a keeper's message with its worker's output, and overwrites it. */
void output_take_relayed(job_output *self, int stream, char *text);
/* Whether so much waits for the reader that the job has to wait too. */
bool output_is_held(const job_output *self);
const char *output_kept(const job_output *self);
/* Passes on what is left in the pipes, and closes them. `kept` stays, for the caller to free. */
void output_close(job_output *self);

#endif
