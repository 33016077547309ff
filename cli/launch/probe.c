#include "launch/probe.h"

#include "commands.h"
#include "console.h"
#include "launch/cause.h"
#include "launch/remote.h"
#include "signals.h"

#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define AT_ONCE 64
#define LEAST_SECONDS 10.0
#define MOST_SECONDS 30.0
#define EXIT_SECONDS 2.0
#define POLL_SECONDS 0.01

static covey_status run_probe(const attempt_plan *plan, double seconds, attempt *job)
{
    const reports *found = &job->keepers.reports;
    covey_status status = attempt_start(plan, job);
    double deadline = cv_now() + seconds;
    bool runs = status == COVEY_OK;
    while (runs && !found->succeeded && cv_now() < deadline && !stop_was_asked())
        runs = attempt_follow(job, POLL_SECONDS);
    /* Left to end by itself, mpirun clears up on the other hosts. */
    for (double began = cv_now(); runs && found->succeeded && cv_now() - began < EXIT_SECONDS;)
        runs = attempt_follow(job, POLL_SECONDS);
    cv_failure reason = cv_failure_of(status);
    attempt_end(job);
    CV_TRY(cv_failure_raise(&reason));
    if (found->succeeded)
        return COVEY_OK;
    if (runs)
        cv_set_error("MPI failed to start in %g seconds", seconds);
    else
        cv_set_error("%s", found->error[0] ? found->error : "MPI failed to start");
    add_start_cause(job);
    return COVEY_ERR_RESTART;
}

covey_status probe_host(const launch_options *options, const run_folder *folder, host one,
                        char **program, output_target output, attempt *job)
{
    launch_options alone = *options;
    one.workers = alone.workers = 1;
    alone.hosts = &(host_list){.data = &one, .count = 1};
    alone.hostfile = one.name;
    alone.discovery_script = NULL;
    attempt_plan plan = {.options = &alone,
                         .folder = folder,
                         .program = program,
                         .processes = 1,
                         .targets = {output, output}};
    covey_status status =
        run_probe(&plan, fmin(fmax(options->timeout, LEAST_SECONDS), MOST_SECONDS), job);
    job->plan.options = NULL;
    return status;
}

static pid_t start_test(const launch_options *options, const run_folder *folder, host_test *test,
                        host one)
{
    pid_t launcher = getpid();
    fflush(NULL);
    pid_t child = fork();
    if (child != 0)
        return child;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    _exit(getppid() != launcher || !test(options, folder, one));
}

/* A test that could not be run or was cut short leaves its host as it was. */
static bool await_failure(pid_t test, bool was_lost)
{
    int outcome = 0;
    pid_t ended = test > 0 ? 0 : -1;
    while (ended == 0) {
        if (stop_was_asked())
            kill(test, SIGTERM);
        cv_sleep(POLL_SECONDS);
        ended = waitpid(test, &outcome, WNOHANG);
    }
    return ended > 0 && WIFEXITED(outcome) && !stop_was_asked() ? WEXITSTATUS(outcome) != 0
                                                                : was_lost;
}

void test_hosts(const launch_options *options, const run_folder *folder, host_test *test,
                bool were_lost, bool *has_failed)
{
    const host_list *hosts = options->hosts;
    signal(SIGCHLD, SIG_DFL);
    for (size_t first = 0; first < hosts->count; first += AT_ONCE) {
        pid_t tests[AT_ONCE];
        size_t count = CV_MIN(AT_ONCE, hosts->count - first);
        const host *own = hosts->data + first;
        for (size_t i = 0; i < count; i++)
            tests[i] = own[i].is_lost == were_lost ? start_test(options, folder, test, own[i]) : -1;
        for (size_t i = 0; i < count; i++)
            has_failed[first + i] = await_failure(tests[i], own[i].is_lost);
    }
}

/* The alarm outlasts the change of program, and ends a wait for a host that is cut off. */
static void become_call(const char *host_name)
{
    int nowhere = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        dup2(nowhere, stream);
    alarm((unsigned)START_SECONDS);
    become_covey_on(host_name, (const char *[]){"idle-worker", NULL});
    _exit(EXIT_FAILED);
}

static bool answers(const launch_options *options, const run_folder *folder, host one)
{
    attempt job;
    char program[CV_PATH_MAX];
    if (options->engine == ENGINE_TORCH)
        become_call(one.name);
    if (own_program(program) != COVEY_OK)
        return false;
    char *idle[] = {program, "idle-worker", NULL};
    covey_status status = probe_host(options, folder, one, idle, OUTPUT_LOGGED, &job);
    attempt_free(&job);
    return status == COVEY_OK;
}

pid_t probe_start(const launch_options *options, const run_folder *folder, host one)
{
    pid_t child = child_start();
    if (child == 0)
        _exit(!answers(options, folder, one));
    return child;
}

void probe_hosts(const launch_options *options, const run_folder *folder, bool were_lost)
{
    host_list *hosts = options->hosts;
    bool *is_lost;
    bool has_answer = false;
    if (CV_NEW(is_lost, hosts->count) != COVEY_OK)
        return;
    test_hosts(options, folder, answers, were_lost, is_lost);
    for (size_t i = 0; i < hosts->count; i++)
        has_answer |= !is_lost[i];
    for (size_t i = 0; has_answer && i < hosts->count; i++)
        hosts->data[i].is_lost = is_lost[i];
    free(is_lost);
}

/* Open MPI has no call that names its choice, but prints it when asked to be verbose. */
static void read_transport(const char *output, char *transport)
{
    static const char mark[] = "select: component ";
    for (const char *at = output; (at = strstr(at, mark)); at++) {
        const char *name = at + strlen(mark);
        int length = (int)strcspn(name, " \n");
        if (strncmp(name + length, " selected", 9) == 0) {
            snprintf(transport, TRANSPORT_BYTES, "%.*s", length, name);
            return;
        }
    }
    snprintf(transport, TRANSPORT_BYTES, "unknown");
}

covey_status probe_transport(const launch_options *options, const run_folder *folder,
                             char *transport)
{
    attempt job;
    char program[CV_PATH_MAX];
    CV_TRY(own_program(program));
    attempt_plan plan = {
        .options = options,
        .folder = folder,
        .program = (char *[]){program, "idle-worker", "join", NULL},
        .processes = 1,
        .shows_transport = true,
        .targets = {options->model_file ? OUTPUT_KEPT : OUTPUT_SHOWN, OUTPUT_KEPT}};
    covey_status status = run_probe(&plan, fmax(options->timeout, START_SECONDS), &job);
    if (status == COVEY_OK)
        read_transport(output_kept(&job.output), transport);
    attempt_free(&job);
    return status;
}

int idle_worker_command(char **words)
{
    covey_group *group = NULL;
    covey_status status = words[0] ? covey_group_create(NULL, &group) : COVEY_OK;
    if (group)
        status = covey_group_finish(group);
    if (status != COVEY_OK)
        report_error();
    covey_group_destroy(group);
    return exit_code_of(status);
}
