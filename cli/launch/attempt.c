#include "launch/attempt.h"

#include "console.h"
#include "launch/mpi_home.h"

#include "base/clock.h"
#include "base/control.h"
#include "elastic/events.h"
#include "group/group.h"

#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define REAP_SECONDS 10.0

covey_status own_program(char *path)
{
    return realpath("/proc/self/exe", path)
               ? COVEY_OK
               : cv_fail_errno(COVEY_ERR_IO, "cannot find this program's file");
}

bool spans_hosts(const launch_options *options)
{
    return options->hosts->count && uses_mpi(options);
}

bool uses_mpi(const launch_options *options)
{
    return options->workers > 1 || options->hostfile;
}

bool recovers_in_place(const launch_options *options)
{
    return COVEY_HAVE_ULFM && options->workers > 1 && options->recovery == RECOVERY_AUTO;
}

covey_status check_mpi(const launch_options *options)
{
    if (uses_mpi(options) && !mpirun_path()[0])
        return cv_fail(COVEY_ERR_UNSUPPORTED, "several workers need MPI, and this Covey was built "
                                              "without it; install Open MPI and build Covey again");
    if (uses_mpi(options) && access(mpirun_path(), X_OK) != 0)
        return cv_fail_errno(COVEY_ERR_UNSUPPORTED, "%s (set COVEY_MPIRUN if it has moved)",
                             mpirun_path());
    return COVEY_OK;
}

/* The list is built in the child, just before exec; running out of memory there ends it. */
CV_PRINTF(2, 3) static void add_word(word_list *words, const char *format, ...)
{
    char *word;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&word, format, arguments);
    va_end(arguments);
    if (length < 0 || CV_PUSH(*words, word) != COVEY_OK)
        _exit(EXIT_FAILED);
    words->data[words->count] = NULL;
}

static void add_words(word_list *words, const char *const *list)
{
    for (; *list; list++)
        add_word(words, "%s", *list);
}

/* These are defaults: the user's own settings of the same variables win. */
static void configure_open_mpi(const launch_options *options, const attempt *self)
{
    setenv("OMPI_ALLOW_RUN_AS_ROOT", "1", 0);
    setenv("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1", 0);
    setenv("OMPI_MCA_mpi_yield_when_idle", "1", 0);
    if (recovers_in_place(options) || !spans_hosts(options))
        setenv("OMPI_MCA_pml", "ob1", 0);
    if (recovers_in_place(options))
        setenv("OMPI_MCA_async_mpi_finalize", "1", 0);
    /* A restart or a probe may begin before Slurm has cleared the step before it. */
    setenv("SLURM_OVERLAP", "1", 0);
    if (spans_hosts(options))
        return;
    setenv("OMPI_MCA_btl", COVEY_OPEN_MPI >= 5 ? "self,sm" : "self,vader", 0);
    setenv("OMPI_MCA_btl_tcp_if_include", "lo", 0);
    if (!self->scratch[0])
        return;
    setenv(ENV_MPI_SCRATCH, self->scratch, 1);
    setenv(COVEY_OPEN_MPI >= 5 ? "PRTE_MCA_prte_tmpdir_base" : "OMPI_MCA_orte_tmpdir_base",
           self->scratch, 0);
    setenv(COVEY_OPEN_MPI >= 5 ? "OMPI_MCA_btl_sm_backing_directory"
                               : "OMPI_MCA_btl_vader_backing_directory",
           self->scratch, 0);
}

static void add_mpirun(word_list *words, const launch_options *options, const attempt *self)
{
    add_words(words, (const char *[]){mpirun_path(), "-n", NULL});
    add_word(words, "%" PRId64, options->workers);
    if (spans_hosts(options)) {
        add_word(words, "%s", COVEY_OPEN_MPI ? "--hostfile" : "-f");
        add_word(words, "%s/" HOSTS_FILE, self->control);
    }
    if (!COVEY_OPEN_MPI)
        return;
    configure_open_mpi(options, self);
    add_words(words, (const char *[]){"--map-by", "slot:OVERSUBSCRIBE", "--bind-to", "none", NULL});
    if (recovers_in_place(options))
        add_words(words, (const char *[]){"--with-ft", "ulfm", NULL});
}

static covey_status write_orders(const launch_options *options, const char *folder, bool restarted,
                                 const attempt *self)
{
    char path[CV_PATH_MAX];
    CV_TRY(cv_path(path, "%s/" ORDERS_FILE, self->control));
    FILE *file = fopen(path, "we");
    if (!file)
        return cv_fail_errno(COVEY_ERR_IO, "%s: cannot write in the folder", folder);
    fprintf(file, CV_ENV_BACKEND "=%s%c",
            recovers_in_place(options) ? "mpi"
            : uses_mpi(options)        ? "mpi-restart"
                                       : "single",
            0);
    /* The watchdog sees the whole run and should act first; a worker's own deadline backs it up. */
    fprintf(file, CV_ENV_TIMEOUT "=%.0f%c", fmax(10 * options->timeout, 600), 0);
    fprintf(file, CV_ENV_CONTROL "=%s%c" CV_ENV_RUN "=%s%c", self->control, 0, folder, 0);
    fprintf(file, CV_ENV_RESTARTED "=%d%c%c", restarted, 0, 0);
    for (char **word = options->program; *word; word++)
        fprintf(file, "%s%c", *word, 0);
    bool failed = ferror(file);
    if (fclose(file) != 0 || failed)
        return cv_fail_errno(COVEY_ERR_IO, "%s: cannot write in the folder", folder);
    return COVEY_OK;
}

static void redirect(int fd, const char *path, int mode)
{
    int opened = open(path, mode, 0666);
    if (opened >= 0 && opened != fd) {
        dup2(opened, fd);
        close(opened);
    }
}

/* In a session of its own, the job does not get the terminal's Ctrl-C; the launcher does, and stops
 * it in good order. */
static void become_job(const launch_options *options, const char *folder, const attempt *self,
                       pid_t launcher)
{
    char log[CV_PATH_MAX];
    char program[CV_PATH_MAX];
    word_list words = {0};
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != launcher)
        _exit(EXIT_FAILED);
    signal(SIGPIPE, SIG_DFL);
    redirect(STDIN_FILENO, "/dev/null", O_RDONLY);
    if (options->is_trainer && cv_path(log, "%s/" LOG_FILE, folder) == COVEY_OK) {
        redirect(STDERR_FILENO, log, O_WRONLY | O_CREAT | O_APPEND);
        dup2(STDERR_FILENO, STDOUT_FILENO);
    }
    if (uses_mpi(options))
        add_mpirun(&words, options, self);
    if (own_program(program) != COVEY_OK)
        _exit(conclude(COVEY_ERR_IO));
    add_words(&words, (const char *[]){program, "keeper", self->control, NULL});
    execv(words.data[0], words.data);
    _exit(conclude(cv_fail_errno(COVEY_ERR_IO, "%s: cannot run the program", words.data[0])));
}

covey_status attempt_start(const launch_options *options, const char *folder, bool restarted,
                           attempt *self)
{
    *self = (attempt){0};
    CV_TRY(cv_path(self->control, "%s/" CONTROL_PREFIX "XXXXXX", folder));
    if (!mkdtemp(self->control))
        return cv_fail_errno(COVEY_ERR_IO, "%s: cannot write in the folder", folder);
    CV_TRY(write_orders(options, folder, restarted, self));
    if (spans_hosts(options)) {
        char path[CV_PATH_MAX];
        CV_TRY(cv_path(path, "%s/" HOSTS_FILE, self->control));
        CV_TRY(hosts_write(options->hosts, COVEY_OPEN_MPI, path));
    }
    if (uses_mpi(options) && !spans_hosts(options)) {
        CV_TRY(cv_path(self->scratch, "/dev/shm/covey-XXXXXX"));
        if (!mkdtemp(self->scratch))
            self->scratch[0] = '\0';
    }
    /* Orphans of the job become this process's children, so it can end them and wait for them. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    signal(SIGCHLD, SIG_DFL);
    pid_t launcher = getpid();
    pid_t child = fork();
    if (child < 0)
        return cv_fail_errno(COVEY_ERR_IO, "cannot start the workers");
    if (child == 0)
        become_job(options, folder, self, launcher);
    self->child = child;
    self->session = child;
    return COVEY_OK;
}

bool attempt_is_running(attempt *self)
{
    int outcome;
    for (pid_t ended; (ended = waitpid(-1, &outcome, WNOHANG)) > 0;) {
        if (ended == self->child) {
            self->child = 0;
            self->outcome = outcome;
        }
    }
    return self->child != 0;
}

/* A process keeps its id until its parent has waited for it, so no stranger can be hit. */
bool kill_children(pid_t session)
{
    FILE *list = fopen("/proc/thread-self/children", "re");
    char *word = NULL;
    size_t room = 0;
    bool found = false;
    while (list && getdelim(&word, &room, ' ', list) > 0) {
        pid_t child = (pid_t)strtol(word, NULL, 10);
        if (child > 0 && getsid(child) == session)
            found |= kill(child, SIGKILL) == 0;
    }
    free(word);
    if (list)
        fclose(list);
    return found;
}

void attempt_end(attempt *self)
{
    if (attempt_is_running(self))
        kill(self->child, SIGKILL);
    for (double began = cv_now(); cv_now() - began < REAP_SECONDS; cv_sleep(0.002))
        if (!(attempt_is_running(self) || kill_children(self->session)))
            break;
    if (self->control[0])
        control_folder_remove(self->control);
    if (self->scratch[0])
        cv_folder_remove(self->scratch);
}
