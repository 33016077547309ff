/* The launcher: starts the workers, watches them, and starts them again when they fail or hang. */
#ifndef CV_CLI_LAUNCH_LAUNCHER_H
#define CV_CLI_LAUNCH_LAUNCHER_H

#include "flags.h"
#include "launch/folder.h"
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

    /* Set for Covey's trainers only. Their `done` event means success if this file is theirs, and
     * their output goes to a log. */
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

#define LAUNCH_FLAGS 5

/* Fills a table of LAUNCH_FLAGS entries. */
void launch_flags(launch_options *options, flag *table);

/* Those of --hostfile, or else of a scheduler's allocation, or else none. */
covey_status launch_find_hosts(const launch_options *options, host_list *hosts);

/* Returns the exit code, having said why if it is not 0. A trainer's metrics are printed last. */
int launch_run(const launch_options *options);

/* This program's path, into a buffer of CV_PATH_MAX bytes. */
covey_status own_program(char *path);

#endif
