#include "launch/attempt.h"

#include "console.h"
#include "launch/environment.h"
#include "launch/mpirun.h"
#include "launch/orders.h"
#include "launch/resource_limits.h"

#include "elastic/elastic.h"
#include "group/group.h"

#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define REAP_SECONDS 10.0
#define KEEPER_SECONDS 0.5
#define LEAST_PATIENCE 5.0

covey_status own_program(char *path)
{
    return realpath("/proc/self/exe", path)
               ? COVEY_OK
               : cv_fail(COVEY_ERR_IO, "Covey was removed or installed anew while it ran; the same "
                                       "command resumes the run");
}

static covey_status make_environment(const attempt *self, cv_bytes *made)
{
    const attempt_plan *plan = &self->plan;
    const launch_options *options = plan->options;
    const char *backend = uses_mpi(options) ? "mpi-restart" : "single";
    char seconds[32];
    /* Also on this host, mpirun changes some variables and may drop others. */
    if (uses_mpi(options))
        CV_TRY(environment_add_users(made));
    for (const char *const *name = mpirun_altered_variables(); *name; name++)
        CV_TRY(environment_add(made, *name, getenv(*name)));
    /* The watchdog sees the whole run and should act first; a worker's own deadline backs it up. */
    snprintf(seconds, sizeof seconds, "%.0f", fmax(10 * options->timeout, 600));
    CV_TRY(environment_add(made, CV_ENV_TIMEOUT, seconds));
    CV_TRY(environment_add(made, CV_ENV_BACKEND, recovers_in_place(options) ? "mpi" : backend));
    CV_TRY(environment_add(made, CV_ENV_CONTROL, self->workers_control));
    CV_TRY(environment_add(made, CV_ENV_RUN, plan->folder->path));
    CV_TRY(environment_add(made, CV_ENV_RESTARTED, plan->is_restart ? "1" : "0"));
    CV_TRY(environment_add(made, CV_ENV_MODEL, options->model_file));
    return plan->shows_transport ? environment_add(made, "OMPI_MCA_pml_base_verbose", "10")
                                 : COVEY_OK;
}

static covey_status write_orders(const attempt *self)
{
    const launch_options *options = self->plan.options;
    char here[CV_PATH_MAX];
    mode_t file_mask = umask(0);
    umask(file_mask);
    orders given = {.head = {.launcher = self->keepers.contact,
                             .patience = (int)fmax(options->timeout, LEAST_PATIENCE),
                             .relays_output = uses_mpi(options),
                             .outlives_worker = options->workers > 1 && !recovers_in_place(options),
                             .file_mask = file_mask},
                    .working_folder = spans_hosts(options) && getcwd(here, sizeof here) ? here : "",
                    .program = self->plan.program};
    return orders_write(&given, self->control, self->plan.folder->path);
}

static covey_status make_control_folder(attempt *self)
{
    const run_folder *folder = self->plan.folder;
    char made[sizeof self->control];
    snprintf(made, sizeof made, "%s/" CONTROL_PREFIX "XXXXXX", folder->handle);
    if (!mkdtemp(made))
        return cv_fail_errno(COVEY_ERR_IO, "%s: cannot write in the folder", folder->path);
    memcpy(self->control, made, sizeof made);
    return cv_path(self->workers_control, "%s%s", folder->path, strrchr(made, '/'));
}

/* It is in memory, since mpirun would split a path at its commas. */
static covey_status write_hostfile(attempt *self)
{
    self->hostfile = memfd_create("hosts", MFD_CLOEXEC);
    if (self->hostfile < 0)
        return cv_fail_errno(COVEY_ERR_IO, "cannot make a list of the hosts");
    return hosts_write(self->plan.options->hosts, COVEY_OPEN_MPI, self->hostfile);
}

/* In a session of its own, the job does not get the terminal's Ctrl-C; the launcher does, and stops
 * it in good order. */
static void become_job(attempt *self, pid_t launcher)
{
    char program[CV_PATH_MAX];
    char hostfile[32];
    char *words[] = {program, "keeper", self->workers_control, NULL};
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != launcher)
        _exit(EXIT_FAILED);
    signal(SIGPIPE, SIG_DFL);
    close(STDIN_FILENO);
    open("/dev/null", O_RDONLY);
    output_attach(&self->output);
    fcntl(self->hostfile, F_SETFD, 0);
    snprintf(hostfile, sizeof hostfile, "/proc/self/fd/%d", self->hostfile);
    if (own_program(program) != COVEY_OK)
        _exit(conclude(COVEY_ERR_IO));
    mpirun_plan plan = {.processes = self->plan.processes,
                        .hostfile = hostfile,
                        .session_folder = self->session_files.path};
    if (uses_mpi(self->plan.options))
        _exit(conclude(become_mpirun(self->plan.options, &plan, words)));
    execv(program, words);
    _exit(conclude(cv_fail_errno(COVEY_ERR_IO, "%s: cannot run the program", program)));
}

covey_status attempt_start(const attempt_plan *plan, attempt *self)
{
    const launch_options *options = plan->options;
    *self =
        (attempt){.plan = *plan,
                  .hostfile = -1,
                  .keepers = {.listeners = {-1, -1}},
                  .output = {.folder = plan->folder,
                             .targets = {plan->targets[STREAM_OUT], plan->targets[STREAM_ERR]}}};
    allow_open_files(plan->processes);
    CV_TRY(output_open(&self->output, uses_mpi(options)));
    CV_TRY(
        keepers_listen((int)plan->processes, spans_hosts(options), &self->output, &self->keepers));
    CV_TRY(make_control_folder(self));
    CV_TRY(make_environment(self, &self->keepers.environment));
    CV_TRY(write_orders(self));
    if (spans_hosts(options))
        CV_TRY(write_hostfile(self));
    if (uses_mpi(options))
        session_folder_make(&self->session_files);
    /* Orphans of the job become this process's children, so it can end them and wait for them. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    signal(SIGCHLD, SIG_DFL);
    pid_t launcher = getpid();
    pid_t child = fork();
    if (child < 0)
        return cv_fail_errno(COVEY_ERR_IO, "cannot start the workers");
    if (child == 0)
        become_job(self, launcher);
    pipes_detach(&self->output.pipes);
    self->child = child;
    self->session = child;
    return COVEY_OK;
}

static bool is_running(attempt *self)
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

bool attempt_follow(attempt *self, double seconds)
{
    bool was_running = is_running(self);
    self->wanted.count = 0;
    covey_status status = keepers_want(&self->keepers, &self->wanted);
    CV_THEN(status, output_want(&self->output, &self->wanted));
    cv_failure_keep(&self->keepers.trouble, status);
    if (status != COVEY_OK)
        return was_running;
    /* A signal that ends the wait would hide what is ready. */
    if (poll(self->wanted.data, self->wanted.count, was_running ? (int)(1000 * seconds) : 0) < 0)
        poll(self->wanted.data, self->wanted.count, 0);
    keepers_serve(&self->keepers, self->wanted.data);
    output_serve(&self->output);
    return was_running;
}

/* A process keeps its id until its parent has waited for it, so no other process can be hit. */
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

/* The keepers get a moment to end their workers, since only they know what else those started. */
static void kill_job(attempt *self)
{
    if (is_running(self))
        kill(self->child, SIGKILL);
    for (double began = cv_now(); cv_now() - began < REAP_SECONDS; cv_sleep(0.002)) {
        bool has_keepers = self->keepers.links.count && cv_now() - began < KEEPER_SECONDS;
        if (has_keepers)
            attempt_follow(self, 0);
        else if (!(is_running(self) || kill_children(self->session)))
            break;
    }
}

void attempt_end(attempt *self)
{
    keepers_dismiss(&self->keepers);
    if (self->session)
        kill_job(self);
    keepers_close(&self->keepers);
    output_close(&self->output);
    if (self->control[0])
        control_folder_remove(self->control);
    cv_close(&self->hostfile);
    session_folder_remove(&self->session_files);
}

void attempt_free(attempt *self)
{
    free(self->output.kept.data);
    free(self->wanted.data);
}
