/* `covey resize` leaves a request for the launcher, and follows the run's events for the answer. */
#include "commands.h"
#include "console.h"
#include "flags.h"
#include "launch/folder.h"
#include "launch/hosts.h"
#include "signals.h"

#include "elastic/elastic.h"
#include "io/io.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define POLL_SECONDS 0.1

typedef struct request {
    const char *folder;
    int64_t workers;
    double timeout;
    bool is_accepted;
    bool has_lost_host;
    bool is_done;
} request;

static covey_status on_event(void *context, const json_t *event)
{
    request *self = context;
    const char *name = cv_json_get_text(event, "event");
    const char *refusal = json_string_value(json_object_get(event, "refused"));
    int64_t workers = (int64_t)json_array_size(json_object_get(event, "workers"));
    if (self->is_done)
        return COVEY_OK;
    if (strcmp(name, "resize") == 0 && cv_json_get_integer(event, "to") == self->workers) {
        if (refusal)
            return cv_fail(COVEY_ERR_ARGUMENT, "%s cannot be resized: %s", self->folder, refusal);
        self->is_accepted = true;
        self->is_done = cv_json_get_integer(event, "from") == self->workers;
        workers = self->workers;
    } else if (self->is_accepted && strcmp(name, "recover") == 0) {
        self->is_done = workers == self->workers || self->has_lost_host;
    } else if (self->is_accepted && strcmp(name, "host_lost") == 0) {
        self->has_lost_host = true;
    } else if (self->is_accepted && strcmp(name, "fault") == 0) {
        say("warning: a fault came first, so the run goes on from its last checkpoint");
    }
    if (self->is_done && workers != self->workers)
        return cv_fail(COVEY_ERR_IO,
                       "%s goes on with %" PRId64 " workers and not %" PRId64
                       ", since a host does not answer",
                       self->folder, workers, self->workers);
    if (self->is_done)
        printf("%" PRId64 " worker%s at step %" PRId64 "\n", workers, workers == 1 ? "" : "s",
               cv_json_get_integer(event, "step"));
    return COVEY_OK;
}

static covey_status await_answer(request *self, const char *path, uint64_t offset)
{
    for (double began = cv_now();; cv_sleep(POLL_SECONDS)) {
        bool is_live = run_is_live(self->folder, &(uint64_t){0});
        CV_TRY(cv_events_read(self->folder, &offset, on_event, self));
        if (self->is_done)
            return COVEY_OK;
        if (is_live && cv_now() - began < self->timeout && !stop_was_asked())
            continue;
        bool is_withdrawn = !self->is_accepted && unlink(path) == 0;
        if (!is_live)
            return cv_fail(COVEY_ERR_IO, "%s: the run ended before it was resized", self->folder);
        return cv_fail(COVEY_ERR_IO, "%s: no new group is up after %.3g seconds; %s", self->folder,
                       cv_now() - began,
                       is_withdrawn ? "the request is withdrawn"
                                    : "`covey status` will show when it is");
    }
}

static covey_status resize(request *self)
{
    char path[CV_PATH_MAX];
    struct stat log;
    if (!run_is_live(self->folder, &(uint64_t){0}))
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "%s: no run is live there; a stopped one resumes with any -n", self->folder);
    /* The lock is held until this process ends. */
    int lock = open(self->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return cv_fail(COVEY_ERR_ARGUMENT, "%s: another resize is under way", self->folder);
    watch_signals();
    CV_TRY(cv_path(path, "%s/" CV_EVENTS_FILE, self->folder));
    uint64_t offset = stat(path, &log) == 0 ? (uint64_t)log.st_size : 0;
    CV_TRY(cv_path(path, "%s/" RESIZE_FILE, self->folder));
    CV_TRY(cv_json_write(path, json_pack("{sI}", "workers", (json_int_t)self->workers)));
    return await_answer(self, path, offset);
}

int resize_command(char **words)
{
    request self = {.timeout = 300};
    const flag flags[] = {
        {"RUN", NULL, FLAG_TEXT, &self.folder, "a live run's folder"},
        {"WORKERS", NULL, FLAG_INTEGER, &self.workers, "how many it is to have", 1, MAX_WORKERS},
        {"--timeout", "SECONDS", FLAG_NUMBER, &self.timeout, "wait this long for them (300)", 0.1,
         1e8},
        {0}};
    syntax form = {"resize",
                   "Has a live run go on with another number of workers, and waits until it does.",
                   {flags}};
    covey_status status = parse_flags(&form, words);
    return conclude(status == COVEY_OK ? resize(&self) : status);
}
