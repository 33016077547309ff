/* `covey check` says what it finds, a line for each thing, and then tries the whole of it out. */
#include "check/findings.h"
#include "commands.h"
#include "console.h"
#include "launch/mpirun.h"
#include "launch/probe.h"
#include "launch/resource_limits.h"
#include "signals.h"

#include "io/io.h"

#include <sys/file.h>

#define NAME_WIDTH 15
/* Starts the lines in which another host describes itself, among whatever ssh prints. */
#define MARK "covey check: "

typedef struct checker {
    launch_options options;
    host_list hosts;
    run_folder folder;
    int failures;
} checker;

/* Returns whether it passed. On a failure it shows the thread's error text. */
static bool show(const char *name, covey_status status, const char *text)
{
    print_labelled(name, NAME_WIDTH, status == COVEY_OK ? "" : "FAILED: ",
                   status == COVEY_OK ? text : covey_last_error());
    fflush(stdout);
    return status == COVEY_OK;
}

static void check_this_host(checker *self)
{
    const struct {
        const char *name;
        finder *find;
        covey_status (*judge)(const launch_options *options);
    } things[] = {{"Covey", find_build},           {"MPI", find_mpi, check_mpi},
                  {"CPU", find_processor},         {"CPU kernels", find_kernels},
                  {"XGBoost", find_xgboost},       {"GPUs", find_gpus},
                  {"open files", find_open_files}, {"shared memory", find_shared_memory}};
    for (size_t i = 0; i < CV_COUNT(things); i++) {
        char text[FINDING_BYTES];
        covey_status status = things[i].find(text);
        if (things[i].judge)
            CV_THEN(status, things[i].judge(&self->options));
        self->failures += !show(things[i].name, status, text);
    }
    self->failures += !show("limits", check_limits(self->options.workers), "high enough");
}

static covey_status take_folder(checker *self, const char *parent, char *text)
{
    char path[CV_PATH_MAX];
    char name[RANDOM_NAME_BYTES];
    CV_TRY(random_name(name));
    CV_TRY(cv_path(path, "%s/%s", parent ? parent : ".", name));
    if (run_folder_take(parent ? path : NULL, self->hosts.count > 0, &self->folder) != COVEY_OK)
        return cv_fail(COVEY_ERR_IO, "%s; name a folder that you can write in with --out",
                       covey_last_error());
    CV_TRY(cv_path_parent(self->folder.path, path));
    snprintf(text, FINDING_BYTES, "in %.800s%s", path,
             flock(self->folder.lock, LOCK_EX | LOCK_NB) == 0
                 ? ""
                 : ", which has no locks, so a second command on a run is not refused");
    return COVEY_OK;
}

static covey_status read_finding(const char *output, const char *name, char *text)
{
    char start[64];
    snprintf(start, sizeof start, MARK "%s ", name);
    const char *line = strstr(output, start);
    if (!line)
        return cv_fail(COVEY_ERR_MISMATCH, "it did not give its %s; install the same Covey there",
                       name);
    line += strlen(start);
    snprintf(text, FINDING_BYTES, "%.*s", (int)strcspn(line, "\r\n"), line);
    return COVEY_OK;
}

static covey_status compare_host(const char *output, char *text)
{
    char own[FINDING_BYTES];
    char build[FINDING_BYTES];
    char processor[FINDING_BYTES];
    char gpus[FINDING_BYTES];
    CV_TRY(read_finding(output, "build", build));
    CV_TRY(read_finding(output, "processor", processor));
    CV_TRY(read_finding(output, "GPUs", gpus));
    CV_TRY(find_build(own));
    if (strcmp(own, build) != 0)
        return cv_fail(COVEY_ERR_MISMATCH,
                       "it has Covey %s, and this host has %s; install the same one there, or "
                       "put the installation on a file system that the hosts share",
                       build, own);
    CV_TRY(find_processor(own));
    snprintf(text, FINDING_BYTES,
             "has the same build, and sees the run folder; %.200s%s; GPUs: %.500s", processor,
             strcmp(own, processor) == 0 ? "" : " (not this host's CPU)", gpus);
    return COVEY_OK;
}

static bool check_other_host(const launch_options *options, const run_folder *folder, host one)
{
    attempt job;
    char program[CV_PATH_MAX];
    char text[FINDING_BYTES] = "";
    if (own_program(program) != COVEY_OK)
        return show(one.name, COVEY_ERR_IO, text);
    cv_decimal workers = cv_decimal_of(CV_MAX(one.workers, 1));
    char *words[] = {program, "check-worker", workers.text, NULL};
    covey_status status = probe_host(options, folder, one, words, OUTPUT_KEPT, &job);
    if (status != COVEY_OK && !job.keepers.reports.connected &&
        !strstr(output_kept(&job.output), "covey: "))
        cv_set_error(
            "%s; mpirun must reach the host without a password, and find Covey there at %s",
            covey_last_error(), program);
    CV_THEN(status, compare_host(output_kept(&job.output), text));
    attempt_free(&job);
    return show(one.name, status, text);
}

static covey_status check_other_hosts(checker *self)
{
    bool *has_failed;
    CV_TRY(CV_NEW(has_failed, self->hosts.count + 1));
    hosts_place(&self->hosts, self->options.workers);
    test_hosts(&self->options, &self->folder, check_other_host, false, has_failed);
    for (size_t i = 0; i < self->hosts.count; i++)
        self->failures += has_failed[i];
    free(has_failed);
    return COVEY_OK;
}

static covey_status find_transport(checker *self, char *text)
{
    launch_options *options = &self->options;
    if (!uses_mpi(options)) {
        snprintf(text, FINDING_BYTES, "none is needed by one worker");
        return COVEY_OK;
    }
    if (probe_transport(options, &self->folder, options->transport) != COVEY_OK)
        return cv_fail(COVEY_ERR_IO, "%s; correct MPI's settings, such as the OMPI_MCA_ variables",
                       covey_last_error());
    const char *chosen = getenv("OMPI_MCA_btl");
    const char *own = spans_hosts(options) ? "the network that MPI finds" : "shared memory";
    bool has_routes = strcmp(options->transport, RECOVERING_TRANSPORT) == 0;
    snprintf(text, FINDING_BYTES, "pml %s%s%.200s; it recovers %s", options->transport,
             has_routes ? " over " : "", has_routes ? (chosen ? chosen : own) : "",
             recovers_in_place(options) ? "in place" : "by restart");
    return COVEY_OK;
}

/* Each part needs those before it. */
static covey_status check_all(checker *self, const char *parent)
{
    char text[FINDING_BYTES] = "";
    check_this_host(self);
    if (!self->failures)
        self->failures += !show("run folder", take_folder(self, parent, text), text);
    if (!self->failures)
        CV_TRY(check_other_hosts(self));
    if (!self->failures && !stop_was_asked())
        self->failures += !show("transport", find_transport(self, text), text);
    if (!self->failures && !stop_was_asked())
        self->failures +=
            !show("training", run_trial(&self->options, self->folder.path, text), text);
    if (stop_was_asked())
        return cv_fail(COVEY_STOPPED, "stopped before the check was complete");
    if (self->failures)
        return cv_fail(COVEY_ERR_IO, "the check failed; each line with FAILED says what to do");
    printf("All is well.\n");
    return COVEY_OK;
}

int check_command(char **words)
{
    checker self = {.options = {.command = "check", .timeout = 20, .hosts = &self.hosts},
                    .folder = RUN_FOLDER_INIT};
    const char *parent = NULL;
    flag launch[LAUNCH_FLAGS];
    launch_flags(&self.options, launch);
    launch[0].help = "worker processes (2, or one for each host)";
    const flag flags[] = {{"--out", "FOLDER", FLAG_TEXT, &parent,
                           "where your runs will go (with hosts, the working folder)"},
                          {0}};
    syntax form = {"check",
                   "Says what Covey finds here and on each host, and then trains for a second and\n"
                   "kills a worker. It leaves no files. --timeout is 20 unless given.",
                   {launch, flags}};
    covey_status status = parse_flags(&form, words);
    CV_THEN(status, hosts_find(self.options.hostfile, NULL, &self.hosts));
    if (!self.options.workers)
        self.options.workers = CV_MAX((int64_t)self.hosts.count, 2);
    watch_signals();
    CV_THEN(status, check_all(&self, parent));
    int code = conclude(status);
    run_folder_release(&self.folder, true);
    hosts_free(&self.hosts);
    return code;
}

int check_worker_command(char **words)
{
    const struct {
        const char *name;
        finder *find;
    } things[] = {{"build", find_build},
                  {"processor", find_processor},
                  {"GPUs", find_gpus},
                  {"kernels", find_kernels},
                  {"XGBoost", find_xgboost}};
    covey_status status = check_limits(words[0] ? strtoll(words[0], NULL, 10) : 1);
    for (size_t i = 0; status == COVEY_OK && i < CV_COUNT(things); i++) {
        char text[FINDING_BYTES];
        status = things[i].find(text);
        if (status == COVEY_OK)
            printf(MARK "%s %s\n", things[i].name, text);
    }
    if (status != COVEY_OK)
        report_error();
    return exit_code_of(status);
}
