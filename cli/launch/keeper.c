/* `covey keeper NAME=VALUE... -- PROGRAM...` stands between mpirun and each worker. It gives the
 * worker its environment, records how it ends, and kills it when the launcher is gone. */
#include "commands.h"
#include "console.h"
#include "launch/attempt.h"
#include "launch/records.h"

#include "group/group.h"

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

int keeper_command(char **words)
{
    for (; *words && strcmp(*words, "--") != 0; words++)
        putenv(*words);
    const char *control = getenv(CV_ENV_CONTROL);
    if (!*words || !words[1] || !control)
        return conclude(cv_fail(COVEY_ERR_ARGUMENT, "keeper is for the launcher to start"));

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
    pid_t worker = fork();
    if (worker < 0)
        return conclude(cv_fail_errno(COVEY_ERR_IO, "cannot start a worker"));
    if (worker == 0)
        become_worker(words + 1, keeper);

    int outcome;
    while (waitpid(worker, &outcome, WNOHANG) == 0) {
        if (getppid() != parent || !cv_path_exists(control)) {
            kill(worker, SIGKILL);
            waitpid(worker, NULL, 0);
            if (getenv(ENV_MPI_SCRATCH))
                cv_folder_remove(getenv(ENV_MPI_SCRATCH));
            return EXIT_FAILED;
        }
        sigtimedwait(&cues, NULL, &(struct timespec){.tv_nsec = 200000000});
    }
    record_end(outcome, worker);
    /* MPI takes a worker for lost only if the process that it started dies of a signal. */
    if (!WIFEXITED(outcome))
        raise(SIGKILL);
    return WEXITSTATUS(outcome);
}
