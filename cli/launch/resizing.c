#include "launch/resizing.h"

#include "console.h"
#include "launch/mpirun.h"

#include "io/io.h"

static covey_status check_resize(launch_options options, int64_t workers, bool is_stopping)
{
    options.workers = workers;
    if (is_stopping)
        return cv_fail(COVEY_ERR_ARGUMENT, "the run is stopping");
    if (workers < options.min_workers)
        return cv_fail(COVEY_ERR_ARGUMENT, "the run has --min-workers %" PRId64,
                       options.min_workers);
    CV_TRY(check_mpi(&options));
    return options.check_workers ? options.check_workers(options.context, workers) : COVEY_OK;
}

static void answer_resize(const resizing *self, int64_t workers, const char *refusal)
{
    monitor_log(self->events, "resize",
                json_pack("{sI sI so*}", "from", (json_int_t)self->events->workers, "to",
                          (json_int_t)workers, "refused", refusal ? cv_json_text(refusal) : NULL));
}

void resizing_take_request(resizing *self, bool is_stopping)
{
    char path[CV_PATH_MAX];
    char taken[CV_PATH_MAX];
    json_t *request = NULL;
    if (self->asked ||
        cv_path(path, "%s/" RESIZE_FILE, self->job->plan.folder->handle) != COVEY_OK ||
        cv_path(taken, "%s/" RESIZE_FILE, self->job->control) != COVEY_OK ||
        rename(path, taken) != 0 || cv_json_read(taken, &request) != COVEY_OK)
        return;
    json_int_t workers = json_integer_value(json_object_get(request, "workers"));
    json_decref(request);
    if (workers < 1 || workers > MAX_WORKERS)
        return;
    if (check_resize(*self->events->options, workers, is_stopping) != COVEY_OK) {
        answer_resize(self, workers, covey_last_error());
        return;
    }
    answer_resize(self, workers, NULL);
    if (workers == self->events->workers) {
        self->settled = workers;
        return;
    }
    self->asked = workers;
    say("resizing to %" PRId64 " worker%s after this step", self->asked, workers == 1 ? "" : "s");
    keepers_request(&self->job->keepers, CV_REQUEST_RESIZE);
}

void resizing_follow(resizing *self)
{
    if (!self->asked || self->job->keepers.request != CV_REQUEST_NONE)
        return;
    say("not resizing, since the step could not be saved");
    answer_resize(self, self->asked, "its step could not be saved, so it goes on as it is");
    self->asked = 0;
}
