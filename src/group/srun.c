#include "group/srun.h"

#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static long number_in(const char *variable)
{
    const char *text = getenv(variable);
    return text ? strtol(text, NULL, 10) : 0;
}

/* The start of /proc/`pid`/`name`, or nothing if that cannot be read. */
static void read_process_file(long pid, const char *name, size_t room, char *text)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%ld/%s", pid, name);
    FILE *file = fopen(path, "re");
    text[file ? fread(text, 1, room - 1, file) : 0] = '\0';
    if (file)
        fclose(file);
}

/* A job that was submitted from a step inherits that step's variables. Only the title of the task's
 * parent, such as "slurmstepd: [12.batch]", tells its script from a task of that step. */
static bool is_in_batch_script(void)
{
    static const char label[] = "\nPPid:";
    char text[512];
    read_process_file(number_in("SLURM_TASK_PID"), "status", sizeof text, text);
    const char *parent = strstr(text, label);
    if (!parent)
        return false;
    read_process_file(strtol(parent + strlen(label), NULL, 10), "cmdline", sizeof text, text);
    return strstr(text, ".batch]") != NULL;
}

/* What is typed into the shell of `srun --pty` runs on one task only. A step that is started from
 * there inherits the variable, but not the terminal. */
static bool is_typed_into_shell(void)
{
    if (!getenv("SLURM_PTY_PORT") || number_in("SLURM_TASK_PID") == getpid())
        return false;
    int terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (terminal >= 0)
        close(terminal);
    return terminal >= 0;
}

/* Where the step's tasks are a launcher's daemons, that launcher's variables show it: these are
 * Open MPI's, MPICH's and torchrun's. */
long cv_srun_tasks(void)
{
    long tasks = number_in("SLURM_STEP_NUM_TASKS");
    if (tasks < 2 || getenv("OMPI_COMM_WORLD_SIZE") || getenv("MPI_LOCALNRANKS") ||
        getenv("TORCHELASTIC_RUN_ID"))
        return 0;
    return is_in_batch_script() || is_typed_into_shell() ? 0 : tasks;
}
