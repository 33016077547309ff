/* The launcher: starts the workers, watches them, and starts them again when they fail or hang. */
#ifndef CV_CLI_LAUNCH_LAUNCHER_H
#define CV_CLI_LAUNCH_LAUNCHER_H

#include "flags.h"

#include "base/file.h"

#define MAX_WORKERS 65536

enum {
    RECOVERY_AUTO,
    RECOVERY_RESTART
};

typedef struct launch_options {
    int64_t workers;
    double timeout;
    const char *hostfile;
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
