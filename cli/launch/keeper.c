/* `covey keeper CONTROL_FOLDER` stands between mpirun and each worker. It gives the
 * worker its environment, records how it ends, and kills it when the launcher is gone. */
#include "commands.h"
#include "console.h"
#include "launch/attempt.h"
#include "launch/records.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static void become_worker(char **program, pid_t keeper)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != keeper)
        _exit(EXIT_FAILED);
    execvp(program[0], program);
    cv_set_system_error("%s: cannot run the program", program[0]);
    record_error(covey_last_error());
    _exit(EXIT_USAGE);
}

static void end_orphans(void)
{
    while (kill_children(getsid(0)))
        wait(NULL);
}

static int keep(const char *control, char **program)
{
    /* The parent's death is only a cue to look: the signal also comes when the thread that started
     * this process ends. */
    pid_t parent = getppid();
    pid_t keeper = getpid();
    sigset_t cues;
    sigemptyset(&cues);
    sigaddset(&cues, SIGCHLD);
    sigaddset(&cues, SIGUSR2);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &cues, NULL);
    prctl(PR_SET_PDEATHSIG, SIGUSR2);
    /* The worker may be a script, whose children come here when it dies. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    pid_t worker = fork();
    if (worker < 0)
        return conclude(cv_fail_errno(COVEY_ERR_IO, "cannot start a worker"));
    if (worker == 0)
        become_worker(program, keeper);

    int outcome;
    for (pid_t ended; (ended = waitpid(-1, &outcome, WNOHANG)) != worker;) {
        if (getppid() != parent || !cv_path_exists(control)) {
            kill(worker, SIGKILL);
            waitpid(worker, NULL, 0);
            end_orphans();
            if (getenv(ENV_MPI_SCRATCH))
                cv_folder_remove(getenv(ENV_MPI_SCRATCH));
            return EXIT_FAILED;
        }
        if (ended <= 0)
            sigtimedwait(&cues, NULL, &(struct timespec){.tv_nsec = 200000000});
    }
    record_end(outcome, worker);
    /* MPI takes a worker for lost only if the process that it started dies of a signal. */
    if (!WIFEXITED(outcome)) {
        end_orphans();
        raise(SIGKILL);
    }
    return WEXITSTATUS(outcome);
}

/* Sets the environment, and lists the program's words. */
static covey_status read_orders(const char *control, cv_mapping *orders, word_list *program)
{
    char path[CV_PATH_MAX];
    CV_TRY(cv_path(path, "%s/" ORDERS_FILE, control));
    CV_TRY(cv_mapping_open(path, orders));
    bool in_program = false;
    bool whole = orders->bytes > 0 && orders->data[orders->bytes - 1] == '\0';
    for (size_t at = 0; whole && at < orders->bytes; at += strlen(orders->data + at) + 1) {
        char *word = (char *)orders->data + at;
        if (in_program)
            CV_TRY(CV_PUSH(*program, word));
        else if (word[0])
            putenv(word);
        in_program |= !word[0];
    }
    return program->count ? CV_PUSH(*program, NULL)
                          : cv_fail(COVEY_ERR_INPUT, "%s: truncated", path);
}

int keeper_command(char **words)
{
    if (!words[0])
        return conclude(cv_fail(COVEY_ERR_ARGUMENT, "keeper is for the launcher to start"));
    cv_mapping orders; /* the environment points into it until the process ends */
    word_list program = {0};
    covey_status status = read_orders(words[0], &orders, &program);
    int code = status == COVEY_OK ? keep(words[0], program.data) : conclude(status);
    free(program.data);
    return code;
}
