/* `covey join` keeps some workers of this host in a live run. It starts their keepers, which find
 * the launcher through the run folder. */
#include "commands.h"
#include "console.h"
#include "flags.h"
#include "launch/backoff.h"
#include "launch/children.h"
#include "launch/folder.h"
#include "launch/hosts.h"
#include "launch/orders.h"
#include "launch/remote.h"
#include "launch/verdict.h"
#include "signals.h"

#include "io/io.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#define POLL_SECONDS 0.02
/* Between two looks at the run folder, which are needed only while a worker is missing. */
#define LOOK_SECONDS 0.2

typedef struct guest {
    pid_t keeper;
    double started_at;
    backoff pause;
    int faults; /* in a row */
    bool has_finished;
} guest;

typedef struct party {
    const char *given;
    char folder[CV_PATH_MAX];
    char control[CV_PATH_MAX]; /* empty between two attempts */
    int64_t count;
    guest *guests;
    double looked_at;
} party;

/* A text of the launcher's record, into a buffer of CV_ERROR_MAX bytes. */
static const char *read_record(const party *self, const char *name, char *text)
{
    char path[CV_PATH_MAX];
    json_t *record = NULL;
    if (cv_path(path, "%s/" LAUNCH_FILE, self->folder) == COVEY_OK)
        cv_json_read(path, &record);
    snprintf(text, CV_ERROR_MAX, "%s", cv_json_get_text(record, name));
    json_decref(record);
    return text;
}

static covey_status note_control_folder(void *context, const char *name)
{
    party *self = context;
    char path[CV_PATH_MAX];
    if (strncmp(name, CONTROL_PREFIX, strlen(CONTROL_PREFIX)) != 0 ||
        strlen(name) != strlen(CONTROL_PREFIX "XXXXXX"))
        return COVEY_OK;
    CV_TRY(cv_path(path, "%s/%s", self->folder, name));
    if (access(path, R_OK | X_OK) != 0 && cv_path_exists(path))
        return cv_fail(COVEY_ERR_ARGUMENT, "%s: only the user who started the run can join it",
                       self->given);
    if (orders_are_written(path))
        memcpy(self->control, path, sizeof path);
    return COVEY_OK;
}

/* The record of an earlier command stays until the launcher has written its own. */
static covey_status look(party *self)
{
    char text[CV_ERROR_MAX];
    self->looked_at = cv_now();
    self->control[0] = '\0';
    cv_folder_refresh(self->folder);
    CV_TRY(cv_folder_list(self->folder, note_control_folder, self));
    if (self->control[0] && strcmp(read_record(self, "engine", text), "torch") != 0)
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "%s: only a run with --engine torch can be joined; use `covey resize`",
                       self->given);
    return COVEY_OK;
}

static covey_status start(const party *self, guest *one)
{
    pid_t keeper = child_start();
    if (keeper < 0)
        return cv_fail_errno(COVEY_ERR_IO, "cannot start a worker");
    if (keeper == 0)
        _exit(
            conclude(become_covey_on(NULL, (const char *[]){"keeper", self->control, "-1", NULL})));
    if (one == self->guests && one->started_at == 0)
        say("starting %" PRId64 " worker%s for %s", self->count, self->count == 1 ? "" : "s",
            self->given);
    one->keeper = keeper;
    one->started_at = cv_now();
    return COVEY_OK;
}

/* A keeper that the launcher has dismissed exits as a stopped program does. */
static covey_status note_end(guest *one, int outcome)
{
    double seconds = cv_now() - one->started_at;
    bool is_fault = WIFEXITED(outcome) && outcome != 0 && WEXITSTATUS(outcome) != EXIT_STOPPED;
    child_discard(&one->keeper, 0);
    backoff_note(&one->pause, seconds, is_fault);
    one->has_finished = outcome == 0;
    one->faults = is_fault && seconds < BACKOFF_PROVEN_AFTER_FAULT ? one->faults + 1 : 0;
    if (one->faults < MAX_FRUITLESS_TRIES)
        return COVEY_OK;
    return cv_fail(
        COVEY_ERR_IO,
        "a worker failed %d times in a row, last with code %d; what it printed is in the "
        "output of the run's own command",
        one->faults, WEXITSTATUS(outcome));
}

static covey_status outcome_of_run(const party *self)
{
    char text[CV_ERROR_MAX];
    if (strcmp(read_record(self, "outcome", text), "done") == 0)
        return COVEY_OK;
    if (strcmp(text, "stopped") == 0)
        return cv_fail(COVEY_STOPPED, "%s: the run was stopped", self->given);
    return cv_fail(COVEY_ERR_IO, "%s: the run has ended without success: %s", self->given,
                   read_record(self, "message", text)[0] ? text : "its command was killed");
}

static covey_status take_part(party *self)
{
    for (; !stop_was_asked(); cv_sleep(POLL_SECONDS)) {
        bool is_short = false;
        for (guest *one = self->guests; one < self->guests + self->count; one++) {
            int outcome = 0;
            if (one->keeper && !child_is_running(one->keeper, &outcome))
                CV_TRY(note_end(one, outcome));
            is_short |= !one->keeper;
        }
        children_tidy();
        if (!is_short || cv_now() - self->looked_at < LOOK_SECONDS)
            continue;
        if (!run_is_live(self->folder, &(uint64_t){0}))
            return outcome_of_run(self);
        CV_TRY(look(self));
        for (guest *one = self->guests; self->control[0] && one < self->guests + self->count; one++)
            if (!one->keeper && !one->has_finished && backoff_is_due(&one->pause))
                CV_TRY(start(self, one));
    }
    return COVEY_OK;
}

/* Each worker leaves at its next commit, if that comes in time. */
static void leave(party *self)
{
    double began = cv_now();
    if (stop_was_asked())
        say("leaving at the next commit; a second signal leaves at once");
    for (guest *one = self->guests; one < self->guests + self->count; one++)
        if (child_is_running(one->keeper, &(int){0}))
            kill(one->keeper, SIGTERM);
    for (guest *one = self->guests; one < self->guests + self->count; one++) {
        while (child_is_running(one->keeper, &(int){0}) &&
               cv_now() < (stop_was_asked() ? stop_deadline() : began + STOP_SECONDS))
            cv_sleep(POLL_SECONDS);
        child_discard(&one->keeper, 0);
    }
    children_await_discarded();
}

static covey_status join(party *self)
{
    if (!realpath(self->given, self->folder) || !run_is_live(self->folder, &(uint64_t){0}))
        return cv_fail(COVEY_ERR_ARGUMENT, "%s: no run is live there", self->given);
    if (access(self->folder, W_OK) != 0)
        return cv_fail_errno(COVEY_ERR_ARGUMENT,
                             "%s: only those who can write in the run folder can join",
                             self->given);
    CV_TRY(CV_NEW(self->guests, (size_t)self->count));
    watch_signals();
    cv_failure outcome = cv_failure_of(take_part(self));
    leave(self);
    free(self->guests);
    return cv_failure_raise(&outcome);
}

int join_command(char **words)
{
    party self = {.count = 1, .looked_at = -INFINITY};
    const flag flags[] = {
        {"RUN", NULL, FLAG_TEXT, &self.given, "the folder of a live run with --engine torch"},
        {"-n", "WORKERS", FLAG_INTEGER, &self.count, "how many to add (1)", 1, MAX_WORKERS},
        {0}};
    syntax form = {"join",
                   "Adds workers on this host to a live run, and keeps them in it until it ends.\n"
                   "On SIGTERM they leave at their next commit.",
                   {flags}};
    covey_status status = parse_flags(&form, words);
    return conclude(status == COVEY_OK ? join(&self) : status);
}
