/* The launcher: starts the workers, watches them, and starts them again when they fail or hang. */
#ifndef CV_CLI_LAUNCH_LAUNCHER_H
#define CV_CLI_LAUNCH_LAUNCHER_H

#include "flags.h"
#include "launch/folder.h"
#include "launch/hosts.h"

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
    host_list *hosts; /* the launcher finds them */
    int recovery;
    const char *run_folder; /* NULL for a temporary one */
    char **program;

    /* One of Covey's trainers: its `done` event means success, and its output goes to a log. */
    bool is_trainer;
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

/* Returns the exit code, having said why if it is not 0. */
int launch_run(const launch_options *options);

/* This program's path, into a buffer of CV_PATH_MAX bytes. */
covey_status own_program(char *path);

#endif
