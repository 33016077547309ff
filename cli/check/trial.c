/* The last part of `covey check`: a short training in which a worker is killed. */
#include "check/findings.h"
#include "commands.h"
#include "console.h"
#include "inspect/history.h"
#include "signals.h"

#include "graph/graph.h"
#include "train/train.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define POLL_SECONDS 0.01
/* About a second on two workers. A step takes longer on more. */
#define WORKER_STEPS 2000
#define LEAST_STEPS 200

typedef struct trial {
    const launch_options *options;
    char graph[CV_PATH_MAX];
    char run[CV_PATH_MAX];
    cv_decimal steps;
    bool kills;
} trial;

/* The run's record has its outcome, so what it prints is dropped. */
static void become_command(trial *self)
{
    cv_decimal workers = cv_decimal_of(self->kills ? self->options->workers : 1);
    char timeout[32];
    snprintf(timeout, sizeof timeout, "%g", self->options->timeout);
    char *hostfile = self->kills ? (char *)self->options->hostfile : NULL;
    char *recovery = self->options->recovery == RECOVERY_AUTO ? "auto" : "restart";
    char *words[] = {"sage",       self->graph, "--fanout",
                     "5,5",        "--hidden",  "16",
                     "--batch",    "64",        "--threads",
                     "1",          "--steps",   self->steps.text,
                     "--out",      self->run,   "-n",
                     workers.text, "--timeout", timeout,
                     "--recovery", recovery,    hostfile ? "--hostfile" : NULL,
                     hostfile,     NULL};
    int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    dup2(nowhere, STDOUT_FILENO);
    dup2(nowhere, STDERR_FILENO);
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    _exit(train_gnn(words, self->kills));
}

static covey_status train(trial *self, history *found)
{
    int outcome = 0;
    fflush(NULL);
    pid_t child = fork();
    if (child < 0)
        return cv_fail_errno(COVEY_ERR_IO, "cannot start a process");
    if (child == 0)
        become_command(self);
    for (; waitpid(child, &outcome, WNOHANG) == 0; cv_sleep(POLL_SECONDS))
        if (stop_was_asked())
            kill(child, SIGTERM);
    if (stop_was_asked())
        return cv_fail(COVEY_STOPPED, "stopped");
    CV_TRY(history_read(self->run, found));
    const char *message = json_string_value(json_object_get(found->summary, "message"));
    if (outcome == 0)
        return COVEY_OK;
    return cv_fail(COVEY_ERR_IO, "%s; mend that, and check again",
                   message ? message : "the training command was killed");
}

typedef struct outcome {
    uint64_t model;
    json_int_t in_place;
    json_int_t restarts;
} outcome;

static covey_status run_once(trial *self, const char *folder, bool kills, outcome *result)
{
    char model[CV_PATH_MAX];
    history found = {0};
    self->kills = kills;
    CV_TRY(cv_path(self->run, "%s/%s-%s", folder, kills ? "killed" : "calm", self->steps.text));
    CV_TRY(cv_path(model, "%s/" CV_MODEL_FILE, self->run));
    covey_status status = train(self, &found);
    const json_t *recoveries = json_object_get(found.summary, "recoveries");
    result->in_place = cv_json_get_integer(recoveries, "in_place");
    result->restarts = cv_json_get_integer(recoveries, "restart");
    history_free(&found);
    return status == COVEY_OK ? checksum_file(model, &result->model) : status;
}

covey_status run_trial(const launch_options *options, const char *folder, char *text)
{
    trial self = {.options = options};
    outcome killed = {0};
    outcome calm;
    cv_generate_options graph = {
        .nodes = 2000, .edges = 20000, .features = 8, .classes = 4, .parts = 8};
    CV_TRY(cv_path(self.graph, "%s/graph", folder));
    CV_TRY(cv_graph_generate(&graph, self.graph));
    /* On a busy host, the run may be over before the kill. */
    int64_t steps = CV_MAX(WORKER_STEPS / options->workers, LEAST_STEPS);
    for (int tries = 0; tries < 3 && killed.in_place + killed.restarts == 0; tries++, steps *= 4) {
        self.steps = cv_decimal_of(steps);
        CV_TRY(run_once(&self, folder, true, &killed));
    }
    if (killed.in_place + killed.restarts == 0)
        return cv_fail(COVEY_ERR_IO, "the run ended before a worker could be killed; check again "
                                     "when the host is less busy");
    CV_TRY(run_once(&self, folder, false, &calm));
    if (calm.model != killed.model)
        return cv_fail(COVEY_ERR_IO, "the run recovered, but its model differs from one worker's; "
                                     "give all hosts the same CPU model and the same installation");
    snprintf(text, FINDING_BYTES,
             "%s steps on %" PRId64 " worker%s; a killed one was recovered %s, and the model "
             "equals one worker's",
             self.steps.text, options->workers, options->workers == 1 ? "" : "s",
             killed.restarts ? "by restart" : "in place");
    return COVEY_OK;
}
