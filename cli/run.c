#include "commands.h"
#include "console.h"
#include "launch/launcher.h"

#include <sys/stat.h>
#include <unistd.h>

static bool is_program(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISREG(info.st_mode) && access(path, X_OK) == 0;
}

static covey_status check_program(const char *name)
{
    if (!name)
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "run needs a program: covey run -n WORKERS -- PROGRAM [ARG]...");
    if (strchr(name, '/'))
        return is_program(name)
                   ? COVEY_OK
                   : cv_fail(COVEY_ERR_ARGUMENT, "%s: no such program, or it may not be run", name);
    const char *folders = getenv("PATH");
    while (folders) {
        char path[CV_PATH_MAX];
        int length = (int)strcspn(folders, ":");
        if (cv_path(path, "%.*s/%s", length ? length : 1, length ? folders : ".", name) ==
                COVEY_OK &&
            is_program(path))
            return COVEY_OK;
        folders = folders[length] ? folders + length + 1 : NULL;
    }
    return cv_fail(COVEY_ERR_ARGUMENT, "%s: no such program on PATH", name);
}

/* The defaults are horovodrun's. */
static covey_status settle_counts(launch_options *options)
{
    if ((options->hostfile != NULL) + (options->host_words != NULL) +
            (options->discovery_script != NULL) >
        1)
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "give only one of --hostfile, -H and --host-discovery-script");
    if (options->discovery_script && !options->min_workers)
        options->min_workers = options->workers;
    if (options->min_workers > options->workers)
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "--min-np is %" PRId64 ", which is more than -n %" PRId64,
                       options->min_workers, options->workers);
    if (options->max_workers && options->max_workers < options->workers)
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "--max-np is %" PRId64 ", which is less than -n %" PRId64,
                       options->max_workers, options->workers);
    if (options->spares && options->engine != ENGINE_TORCH)
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "--spares needs --engine torch, since MPI cannot add a worker to a group");
    return COVEY_OK;
}

int run_command(char **words)
{
    launch_options options = {.command = "run",
                              .workers = 1,
                              .timeout = 300,
                              .slots_per_host = 1,
                              .elastic_timeout = 600};
    flag launch[LAUNCH_FLAGS];
    launch_flags(&options, launch);
    const flag flags[] = {{"--out", "RUN", FLAG_TEXT, &options.run_folder,
                           "the folder for events and checkpoints (a temporary one)"},
                          {"--engine", "mpi|torch", FLAG_CHOICE, &options.engine,
                           "torch, for Python, adds workers with no restart (mpi)"},
                          {"--spares", "K", FLAG_INTEGER, &options.spares,
                           "with --engine torch, keep so many workers ready (0)", 0, MAX_WORKERS},
                          launch_replace_flag(&options),
                          {0}};
    const flag horovods[] = {
        {"-np", "WORKERS", FLAG_INTEGER, &options.workers, "the same as -n", 1, MAX_WORKERS},
        {"-H", "HOST:SLOTS,...", FLAG_TEXT, &options.host_words, "the hosts, in place of a file"},
        {"--host-discovery-script", "FILE", FLAG_TEXT, &options.discovery_script,
         "prints the hosts to be had now, as HOST:SLOTS lines"},
        {"--slots-per-host", "SLOTS", FLAG_INTEGER, &options.slots_per_host,
         "where that script gives none (1)", 1, MAX_WORKERS},
        {"--min-np", "W", FLAG_INTEGER, &options.min_workers,
         "wait rather than go on with fewer (1, or -n with a script)", 1, MAX_WORKERS},
        {"--max-np", "W", FLAG_INTEGER, &options.max_workers, "never have more (no limit)", 1,
         MAX_WORKERS},
        {"--elastic-timeout", "SECONDS", FLAG_NUMBER, &options.elastic_timeout,
         "wait this long for enough hosts (600)", 0.1, 1e8},
        {0}};
    syntax form = {"run",
                   "Starts a program on each worker, and replaces the workers that fail or hang.\n"
                   "The program's commits count as progress; --timeout is 300 unless given.",
                   {flags, launch, horovods},
                   &options.program};
    covey_status status = parse_flags(&form, words);
    CV_THEN(status, settle_counts(&options));
    CV_THEN(status, check_program(options.program[0]));
    return status == COVEY_OK ? launch_run(&options) : conclude(status);
}
