#include "launch/attempt.h"

#include "console.h"
#include "launch/environment.h"
#include "launch/mpirun.h"
#include "launch/orders.h"
#include "launch/places.h"
#include "launch/resource_limits.h"

#include "elastic/elastic.h"
#include "group/group.h"
#include "io/io.h"

#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#define KEEPER_SECONDS 0.5
#define LEAST_PATIENCE 5.0

static const char *backend_of(const launch_options *options)
{
    if (options->engine == ENGINE_TORCH)
        return "torch";
    if (!uses_mpi(options))
        return "single";
    return recovers_in_place(options) ? "mpi" : "mpi-restart";
}

/* The others are the launcher's own children, with its environment and its streams. */
static bool has_far_keepers(const launch_options *options)
{
    return uses_mpi(options) || options->engine == ENGINE_TORCH;
}

static covey_status make_environment(const attempt *self, cv_bytes *made)
{
    const attempt_plan *plan = &self->plan;
    const launch_options *options = plan->options;
    /* On the torch engine, the launcher has too few workers wait for more. */
    bool has_least = plan->is_users && options->engine == ENGINE_MPI;
    char seconds[32];
    /* Also on this host, mpirun changes some variables and may drop others. */
    if (has_far_keepers(options))
        CV_TRY(environment_add_users(made));
    for (const char *const *name = mpirun_altered_variables(); *name; name++)
        CV_TRY(environment_add(made, *name, getenv(*name)));
    /* The watchdog sees the whole run and should act first; a worker's own deadline backs it up. */
    snprintf(seconds, sizeof seconds, "%.0f", fmax(10 * options->timeout, 600));
    CV_TRY(environment_add(made, CV_ENV_TIMEOUT, seconds));
    CV_TRY(environment_add(made, CV_ENV_BACKEND, backend_of(options)));
    CV_TRY(environment_add(made, CV_ENV_SUCCESSOR, plan->succession));
    CV_TRY(environment_add(made, CV_ENV_MIN_WORKERS,
                           has_least ? cv_decimal_of(options->min_workers).text : NULL));
    CV_TRY(environment_add(made, CV_ENV_CONTROL, self->workers_control));
    CV_TRY(environment_add(made, CV_ENV_RUN, plan->folder->path));
    CV_TRY(environment_add(made, CV_ENV_RESTARTED, plan->is_restart ? "1" : "0"));
    CV_TRY(environment_add(made, CV_ENV_MODEL, options->model_file));
    return plan->shows_transport ? environment_add(made, "OMPI_MCA_pml_base_verbose", "10")
                                 : COVEY_OK;
}

/* A guest may come from any host. */
static bool is_open_to_hosts(const launch_options *options)
{
    return spans_hosts(options) || options->engine == ENGINE_TORCH;
}

static covey_status write_orders(const attempt *self)
{
    const launch_options *options = self->plan.options;
    char here[CV_PATH_MAX];
    mode_t file_mask = umask(0);
    umask(file_mask);
    orders given = {.head = {.launcher = self->keepers.contact,
                             .patience = (int)fmax(options->timeout, LEAST_PATIENCE),
                             .relays_output = has_far_keepers(options),
                             .outlives_worker = uses_mpi(options) && options->workers > 1 &&
                                                !recovers_in_place(options),
                             .file_mask = file_mask},
                    .working_folder =
                        is_open_to_hosts(options) && getcwd(here, sizeof here) ? here : "",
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

static void become_job(attempt *self)
{
    char program[CV_PATH_MAX];
    char hostfile[32];
    char *words[] = {program, "keeper", self->workers_control, NULL};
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
    CV_TRY(output_open(&self->output, has_far_keepers(options)));
    CV_TRY(keepers_listen((int)plan->processes, is_open_to_hosts(options), &self->output,
                          &self->keepers));
    self->keepers.holds_start = plan->is_users;
    if (plan->succession)
        self->keepers.request = CV_REQUEST_WAIT;
    CV_TRY(make_control_folder(self));
    CV_TRY(make_environment(self, &self->keepers.environment));
    CV_TRY(write_orders(self));
    if (spans_hosts(options) && uses_mpi(options))
        CV_TRY(write_hostfile(self));
    if (uses_mpi(options))
        session_folder_make(&self->session_files);
    if (plan->processes == 0)
        return COVEY_OK;
    pid_t child = child_start();
    if (child < 0)
        return cv_fail_errno(COVEY_ERR_IO, "cannot start the workers");
    if (child == 0)
        become_job(self);
    pipes_detach(&self->output.pipes);
    self->child = child;
    return COVEY_OK;
}

static bool is_running(attempt *self)
{
    return self->plan.processes == 0 || child_is_running(self->child, &self->outcome);
}

/* Once all keepers are there, they are in order of rank. */
static covey_status start_in_places(attempt *self)
{
    keepers *all = &self->keepers;
    keeper_link **links;
    size_t count = 0;
    CV_TRY(CV_NEW(links, all->links.count));
    for (size_t i = 0; i < all->links.count; i++)
        if (all->links.data[i].rank >= 0)
            links[count++] = &all->links.data[i];
    all->holds_start = false;
    covey_status status = places_start_together(all, links, count);
    free(links);
    return status;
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
    const keepers *all = &self->keepers;
    if (all->holds_start && all->expected && all->reports.connected >= all->expected &&
        !all->is_dismissing)
        cv_failure_keep(&self->keepers.trouble, start_in_places(self));
    return was_running;
}

/* The keepers get a moment to end their workers, since only they know what else those started. */
static void kill_job(attempt *self)
{
    if (self->child && is_running(self))
        kill(self->child, SIGKILL);
    for (double began = cv_now(); self->keepers.links.count && cv_now() - began < KEEPER_SECONDS;
         cv_sleep(0.002))
        attempt_follow(self, 0);
    child_discard(&self->child, 0);
    children_await_discarded();
}

void attempt_end(attempt *self)
{
    keepers_dismiss(&self->keepers);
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
