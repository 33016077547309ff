/* What a launch is asked to do. */
#ifndef CV_CLI_LAUNCH_OPTIONS_H
#define CV_CLI_LAUNCH_OPTIONS_H

#include "launch/hosts.h"

/* Until the first sign of progress, a short --timeout is stretched to this. */
#define START_SECONDS 20.0
#define TRANSPORT_BYTES 32

enum {
    RECOVERY_AUTO,
    RECOVERY_RESTART
};

typedef struct launch_options {
    const char *command; /* such as "train sage" */
    int64_t workers;
    int64_t min_workers;
    double timeout;
    const char *hostfile;
    int recovery;
    const char *run_folder; /* NULL for a temporary one */
    char **program;
    bool kills_a_worker; /* after the first step, to try the recovery out */

    /* The launcher finds these. */
    host_list *hosts;
    char transport[TRANSPORT_BYTES]; /* Open MPI's name for it, or empty while it is not known */

    /* Set for Covey's trainers only. Their `done` event means success if the file of this name is
     * the one that they wrote. Their output goes to a log. */
    const char *model_file;
    /* The files that a trainer's workers map: a folder, and a pattern of glob's within it. */
    const char *data_folder;
    const char *data_files;
    /* They are this command's own copy of the data, which has no checksums for workers to check. */
    bool owns_data;
    int64_t steps;
    double samples_per_step;
    /* Optional: may refuse the run folder or complete these options, once no other command can
     * touch it. */
    covey_status (*prepare)(void *context);
    /* Optional: may refuse a resize to so many workers. */
    covey_status (*check_workers)(void *context, int64_t workers);
    void *context;
} launch_options;

#endif
