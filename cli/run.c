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

int run_command(char **words)
{
    launch_options options = {.command = "run", .workers = 1, .timeout = 300};
    flag launch[LAUNCH_FLAGS];
    launch_flags(&options, launch);
    const flag flags[] = {{"--out", "RUN", FLAG_TEXT, &options.run_folder,
                           "the folder for events and checkpoints (a temporary one)"},
                          {0}};
    syntax form = {
        "run",
        "Starts a program on each worker, and starts them all again if they fail or hang.\n"
        "The program's commits count as progress; --timeout is 300 unless given.",
        {flags, launch},
        &options.program};
    covey_status status = parse_flags(&form, words);
    CV_THEN(status, check_program(options.program[0]));
    return status == COVEY_OK ? launch_run(&options) : conclude(status);
}
