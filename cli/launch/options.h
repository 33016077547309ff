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

enum {
    ENGINE_MPI,
    ENGINE_TORCH
};

typedef struct launch_options {
    const char *command; /* such as "train sage" */
    int64_t workers;
    int64_t min_workers;
    int64_t max_workers; /* 0 for no limit */
    int64_t spares;
    bool no_replace;
    int engine;
    double timeout;
    /* At most one of these three names the hosts. */
    const char *hostfile;
    const char *host_words;
    const char *discovery_script;
    int64_t slots_per_host;
    double elastic_timeout; /* the longest wait for enough hosts; 0 for a trainer, which fails */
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

static inline int64_t least_workers(const launch_options *options)
{
    return CV_MAX(options->min_workers, 1);
}

/* One worker runs here unless hosts are named, even in a scheduler's allocation. */
static inline bool may_leave_host(const launch_options *options)
{
    return options->workers > 1 || options->hostfile || options->host_words ||
           options->discovery_script;
}

static inline bool spans_hosts(const launch_options *options)
{
    return options->hosts->count && may_leave_host(options);
}

#endif
