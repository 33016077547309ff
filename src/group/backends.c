/* The single-process backend, and the choice between it and the MPI plug-in. */
#include "group/backends.h"

#include "base/base.h"
#include "control/control.h"
#include "group/mpi_backend.h"

#include <fcntl.h>
#include <unistd.h>

#define SRUN_WAYS_OUT                                                                              \
    "run `covey run` in place of srun, or set " CV_ENV_BACKEND "=single if the tasks are "         \
    "independent"

/* A group of one never has a message to pass. */
static covey_status single_start(void *context, int tag, const covey_message *sends,
                                 size_t send_count, const covey_message *receives,
                                 size_t receive_count, void **batch)
{
    (void)tag;
    (void)sends;
    (void)receives;
    *batch = context;
    return send_count + receive_count == 0 ? COVEY_OK : COVEY_ERR_ARGUMENT;
}

static covey_status single_test(void *context, void *batch, bool *done)
{
    (void)context;
    (void)batch;
    *done = true;
    return COVEY_OK;
}

static covey_status single_wait(void *context, void *batch, double seconds)
{
    (void)context;
    (void)batch;
    (void)seconds;
    return COVEY_OK;
}

static covey_status single_agree(void *context, double seconds, uint32_t *flags)
{
    (void)context;
    (void)seconds;
    (void)flags;
    return COVEY_OK;
}

void cv_backend_single(covey_backend *backend)
{
    *backend = (covey_backend){.size = sizeof *backend,
                               .workers = 1,
                               .start = single_start,
                               .test = single_test,
                               .wait = single_wait,
                               .agree = single_agree};
}

static bool should_give_up(void)
{
    return cv_control_request() == CV_REQUEST_GIVE_UP;
}

static covey_status load_mpi(bool may_shrink, covey_backend *backend)
{
    cv_mpi_create_fn *create;
    CV_TRY(cv_plugin_load(CV_MPI_PLUGIN, "covey_mpi_backend_create",
                          "several workers need MPI, so install Open MPI and build Covey again",
                          &create));
    covey_status status = create(may_shrink, should_give_up, backend);
    return status == COVEY_OK ? COVEY_OK : cv_fail(status, "MPI failed to start");
}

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

/* An MPI that cannot talk to Slurm may still start, with each task as a group of its own. */
static covey_status join_step(long tasks, covey_backend *backend)
{
    if (!getenv("PMIX_RANK") && !getenv("PMI_SIZE"))
        return cv_fail(COVEY_ERR_UNSUPPORTED,
                       "srun started this program as one of %ld tasks, without the PMIx that they "
                       "need to form a group; use `srun --mpi=pmix`, " SRUN_WAYS_OUT,
                       tasks);
    covey_backend mpi;
    CV_TRY(load_mpi(false, &mpi));
    if (mpi.workers == tasks) {
        *backend = mpi;
        return COVEY_OK;
    }
    mpi.finish(mpi.context);
    mpi.destroy(mpi.context);
    return cv_fail(COVEY_ERR_UNSUPPORTED,
                   "srun started %ld tasks, but MPI made a group of %d; use `srun --mpi=pmix` with "
                   "an MPI that works with this Slurm's PMIx, " SRUN_WAYS_OUT,
                   tasks, mpi.workers);
}

covey_status cv_backend_choose(covey_backend *backend)
{
    const char *wanted = getenv(CV_ENV_BACKEND);
    long tasks = wanted ? 0 : cv_srun_tasks();
    if (tasks)
        return join_step(tasks, backend);
    if (!wanted)
        wanted = getenv("OMPI_COMM_WORLD_SIZE") || getenv("PMI_SIZE") ? "mpi-restart" : "single";
    if (strcmp(wanted, "mpi") == 0 || strcmp(wanted, "mpi-restart") == 0)
        return load_mpi(strcmp(wanted, "mpi") == 0, backend);
    if (strcmp(wanted, "torch") == 0)
        return cv_fail(COVEY_ERR_ARGUMENT, "--engine torch is for Python programs; run this one "
                                           "without that flag");
    if (strcmp(wanted, "single") != 0)
        return cv_fail(COVEY_ERR_ARGUMENT,
                       CV_ENV_BACKEND " is \"%s\"; use single, mpi or mpi-restart", wanted);
    cv_backend_single(backend);
    return COVEY_OK;
}
