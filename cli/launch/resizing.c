#include "launch/resizing.h"

#include "console.h"
#include "launch/mpirun.h"
#include "launch/probe.h"
#include "signals.h"

#include "io/io.h"

static covey_status check_resize(const demand *need, int64_t workers)
{
    launch_options options = *need->options;
    options.workers = workers;
    if (stop_was_asked())
        return cv_fail(COVEY_ERR_ARGUMENT, "the run is stopping");
    if (workers < options.min_workers)
        return cv_fail(COVEY_ERR_ARGUMENT, "the run has %s %" PRId64,
                       options.model_file ? "--min-workers" : "--min-np", options.min_workers);
    if (options.max_workers && workers > options.max_workers)
        return cv_fail(COVEY_ERR_ARGUMENT, "the run has --max-np %" PRId64, options.max_workers);
    if (workers <= need->guests)
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "`covey join` has added %" PRId64
                       " of its workers, and a resize keeps those",
                       need->guests);
    if (options.discovery_script && workers - need->guests > demand_slots(need))
        return cv_fail(COVEY_ERR_ARGUMENT, "the discovery script's hosts have %" PRId64 " slots",
                       demand_slots(need));
    CV_TRY(check_mpi(&options));
    return options.check_workers ? options.check_workers(options.context, workers) : COVEY_OK;
}

static void answer_resize(monitor *events, int64_t workers, const char *refusal)
{
    monitor_log(events, "resize",
                json_pack("{sI sI so*}", "from", (json_int_t)events->workers, "to",
                          (json_int_t)workers, "refused", refusal ? cv_json_text(refusal) : NULL));
}

static void accept_resize(resizing *self, int64_t workers)
{
    demand *need = self->need;
    bool is_change = workers != need->events->workers;
    self->asked = is_change ? workers : 0;
    self->wanted_before = need->wanted;
    self->workers_before = need->workers;
    need->wanted = need->workers = workers - need->guests;
    if (!is_change)
        return;
    need->version++;
    say("resizing to %" PRId64 " worker%s", workers, workers == 1 ? "" : "s");
    if (!need->options->discovery_script)
        probe_hosts(need->options, need->events->folder, true);
}

void resizing_take_request(resizing *self, const attempt *job)
{
    char path[CV_PATH_MAX];
    char taken[CV_PATH_MAX];
    json_t *request = NULL;
    if (self->asked == self->need->events->workers)
        self->asked = 0;
    if (cv_path(path, "%s/" RESIZE_FILE, job->plan.folder->handle) != COVEY_OK ||
        cv_path(taken, "%s/" RESIZE_FILE, job->control) != COVEY_OK || rename(path, taken) != 0 ||
        cv_json_read(taken, &request) != COVEY_OK)
        return;
    json_int_t workers = json_integer_value(json_object_get(request, "workers"));
    json_decref(request);
    if (workers < 1 || workers > MAX_WORKERS)
        return;
    bool is_allowed = check_resize(self->need, workers) == COVEY_OK;
    answer_resize(self->need->events, workers, is_allowed ? NULL : covey_last_error());
    if (is_allowed)
        accept_resize(self, workers);
}

bool resizing_undo(resizing *self)
{
    if (!self->asked)
        return false;
    say("not resizing, since the step could not be saved");
    answer_resize(self->need->events, self->asked,
                  "its step could not be saved, so it goes on as it is");
    self->need->wanted = self->wanted_before;
    self->need->workers = self->workers_before;
    self->asked = 0;
    return true;
}
