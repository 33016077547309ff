#include "inspect/history.h"

#include "launch/folder.h"

#include "checkpoint/checkpoint.h"
#include "elastic/elastic.h"
#include "train/train.h"

#include <math.h>

#define RATE_SECONDS 30.0

typedef struct reader {
    history *found;
    double latest;     /* the latest event's Unix time */
    uint64_t read;     /* bytes of the log */
    uint64_t group_at; /* where the latest group's line ends */
    int64_t step;
    int64_t workers;
    json_t *group;
    const char *ending; /* of the latest command, by its events */
    bool is_resizing;
    int64_t in_place;
    int64_t restarts;
    int64_t resizes;
} reader;

duration duration_of(double seconds)
{
    duration shown;
    long whole = (long)fmin(fmax(seconds, 0), 1e12);
    if (seconds < 60)
        snprintf(shown.text, sizeof shown.text, "%.3g s", seconds);
    else
        snprintf(shown.text, sizeof shown.text, "%ld:%02ld:%02ld", whole / 3600, whole / 60 % 60,
                 whole % 60);
    return shown;
}

CV_PRINTF(3, 4)
static covey_status add_incident(reader *self, incident_kind kind, const char *format, ...)
{
    char text[CV_ERROR_MAX];
    CV_FORMAT(text, format); // NOLINT(clang-analyzer-valist.Uninitialized)
    incident added = {.kind = kind, .time = self->found->seconds, .step = self->step};
    CV_TRY(CV_ARENA_COPY(&self->found->arena, added.text, text));
    return CV_PUSH(self->found->incidents, added);
}

covey_status series_add(series *line, double x, double y)
{
    return CV_PUSH(*line, ((point){.x = x, .y = y}));
}

static covey_status set_workers(reader *self, int64_t workers)
{
    history *found = self->found;
    CV_TRY(series_add(&found->steps, found->seconds, NAN));
    CV_TRY(series_add(&found->workers, found->seconds, (double)self->workers));
    self->workers = workers;
    return series_add(&found->workers, found->seconds, (double)workers);
}

static void forget_after(series *line, int64_t step)
{
    while (line->count && line->data[line->count - 1].x > (double)step)
        line->count--;
}

static covey_status on_group(reader *self, const json_t *event)
{
    const char *how = cv_json_get_text(event, "how");
    json_decref(self->group);
    self->group = json_incref(json_object_get(event, "workers"));
    long long workers = (long long)json_array_size(self->group);
    const char *ending = workers == 1 ? "" : "s";
    bool was_resizing = self->is_resizing;
    self->ending = NULL;
    self->group_at = self->read;
    forget_after(&self->found->losses, self->step);
    forget_after(&self->found->scores, self->step);
    CV_TRY(set_workers(self, workers));
    if (strcmp(how, "in_place") == 0) {
        self->in_place++;
        return add_incident(self, INCIDENT_FAULT, "a worker was lost; recovered in place with %lld",
                            workers);
    }
    self->is_resizing = false;
    self->resizes += how[0] && was_resizing;
    self->restarts += how[0] && !was_resizing;
    const char *verb = how[0] ? (was_resizing ? "resized to" : "restarted with")
                              : (self->step ? "resumed with" : "started with");
    return add_incident(self, INCIDENT_CHANGE, "%s %lld worker%s", verb, workers, ending);
}

static covey_status on_step(reader *self, const json_t *event)
{
    history *found = self->found;
    const json_t *loss = json_object_get(event, "loss");
    CV_TRY(series_add(&found->steps, found->seconds, (double)self->step));
    forget_after(&found->losses, self->step - 1);
    return json_is_number(loss)
               ? series_add(&found->losses, (double)self->step, json_number_value(loss))
               : COVEY_OK;
}

static covey_status on_validation(history *found, const json_t *event)
{
    point score = {.x = (double)cv_json_get_integer(event, "step")};
    const char *name = cv_event_score(event, &score.y);
    if (!name)
        return COVEY_OK;
    snprintf(found->score_name, sizeof found->score_name, "%s", name);
    forget_after(&found->scores, cv_json_get_integer(event, "step") - 1);
    return CV_PUSH(found->scores, score);
}

static covey_status on_end(reader *self, const char *ending)
{
    CV_TRY(set_workers(self, 0));
    if (self->is_resizing && strcmp(ending, "stopped") == 0)
        return COVEY_OK;
    self->ending = ending;
    return add_incident(self, INCIDENT_CHANGE, "%s", ending);
}

static covey_status on_event(void *context, const json_t *event)
{
    reader *self = context;
    history *found = self->found;
    const char *name = cv_json_get_text(event, "event");
    double time = fmin(json_number_value(json_object_get(event, "time")), 1e12);
    bool is_start = strcmp(name, "start") == 0;
    /* The hosts' clocks may differ a little. */
    found->seconds += is_start || self->latest == 0 ? 0 : fmax(time - self->latest, 0);
    self->latest = is_start ? time : fmax(time, self->latest);
    bool is_group = is_start || strcmp(name, "recover") == 0;
    if (is_group || strcmp(name, "step") == 0) {
        self->step = CV_MAX(cv_json_get_integer(event, "step"), 0);
        return is_group ? on_group(self, event) : on_step(self, event);
    }
    if (strcmp(name, "validation") == 0)
        return on_validation(found, event);
    if (strcmp(name, "checkpoint") == 0)
        return series_add(&found->checkpoints, found->seconds,
                          (double)cv_json_get_integer(event, "step"));
    if (strcmp(name, "stop") == 0 || strcmp(name, "done") == 0)
        return on_end(self, name[0] == 's' ? "stopped" : "done");
    if (strcmp(name, "warning") == 0)
        return add_incident(self, INCIDENT_WARNING, "%s", cv_json_get_text(event, "message"));
    if (strcmp(name, "host_lost") == 0)
        return add_incident(self, INCIDENT_FAULT, "the host %s was dropped",
                            cv_json_get_text(event, "host"));
    if (strcmp(name, "resize") == 0)
        self->is_resizing = !cv_json_get_text(event, "refused")[0] &&
                            cv_json_get_integer(event, "from") != cv_json_get_integer(event, "to");
    if (strcmp(name, "fault") != 0)
        return COVEY_OK;
    self->is_resizing = false;
    CV_TRY(set_workers(self, 0));
    return add_incident(self, INCIDENT_FAULT, "%s", cv_json_get_text(event, "message"));
}

/* NULL if the file is absent or damaged. */
static json_t *object_in(const char *folder, const char *name)
{
    char path[CV_PATH_MAX];
    json_t *value = NULL;
    if (cv_path(path, "%s/%s", folder, name) == COVEY_OK &&
        cv_json_read(path, &value) == COVEY_OK && json_is_object(value))
        return value;
    json_decref(value);
    return NULL;
}

static json_t *newest_checkpoint(const char *folder)
{
    char path[CV_PATH_MAX];
    cv_int64s steps = {0};
    bool has_one = cv_path(path, "%s/" CV_CHECKPOINTS_FOLDER, folder) == COVEY_OK &&
                   cv_checkpoint_list(path, &steps) == COVEY_OK && steps.count;
    json_t *step = has_one ? json_integer(steps.data[0]) : NULL;
    free(steps.data);
    return step;
}

static json_t *last_of(const series *line)
{
    return line->count ? json_real(line->data[line->count - 1].y) : NULL;
}

/* Steps a second, lately; 0 if that is not known. */
static double recent_rate(const series *steps)
{
    size_t first = steps->count;
    while (first > 0 && !isnan(steps->data[first - 1].y) &&
           (steps->count - first < 2 ||
            steps->data[steps->count - 1].x - steps->data[first - 1].x < RATE_SECONDS))
        first--;
    if (steps->count - first < 2)
        return 0;
    point from = steps->data[first];
    point to = steps->data[steps->count - 1];
    return to.x > from.x ? (to.y - from.y) / (to.x - from.x) : 0;
}

/* A run that has no launcher holds no lock, so nothing says whether it is alive. */
static const char *state_of(const reader *self, const json_t *launch, bool is_live)
{
    /* A user's program need not log anything. */
    bool is_mute = self->group_at == 0 && strcmp(cv_json_get_text(launch, "command"), "run") == 0;
    if (is_live)
        return self->workers || is_mute ? "running" : "starting";
    if (launch)
        return cv_json_get_text(launch, "outcome")[0] ? cv_json_get_text(launch, "outcome")
                                                      : "interrupted";
    return self->ending ? self->ending : "unfinished";
}

static covey_status summarize(reader *self, const char *folder, bool is_live)
{
    history *found = self->found;
    json_t *launch = object_in(folder, LAUNCH_FILE);
    const char *state = state_of(self, launch, is_live);
    long long steps = cv_json_get_integer(launch, "steps");
    double rate = is_live ? recent_rate(&found->steps) : 0;
    found->samples_per_step = json_number_value(json_object_get(launch, "samples_per_step"));
    json_t *summary = found->summary =
        json_pack("{ss sO* sO* sI so* so* so* sf s{sI sI} sI so*}", "state", state, "message",
                  is_live ? NULL : json_object_get(launch, "message"), "command",
                  json_object_get(launch, "command"), "step", (json_int_t)self->step, "steps",
                  steps ? json_integer(steps) : NULL, "loss", last_of(&found->losses), "checkpoint",
                  newest_checkpoint(folder), "seconds", found->seconds, "recoveries", "in_place",
                  (json_int_t)self->in_place, "restart", (json_int_t)self->restarts, "resizes",
                  (json_int_t)self->resizes, "metrics",
                  strcmp(state, "done") == 0 ? object_in(folder, CV_METRICS_FILE) : NULL);
    json_decref(launch);
    if (found->scores.count)
        json_object_set_new(summary, "validation",
                            json_pack("{so so}", "name", cv_json_text(found->score_name), "value",
                                      last_of(&found->scores)));
    if (is_live && self->workers) {
        json_object_set(summary, "workers", self->group);
        json_object_set_new(summary, "seconds_since_event",
                            json_real(fmax(cv_unix_time() - self->latest, 0)));
    }
    if (rate > 0 && steps >= self->step)
        json_object_set_new(summary, "seconds_left",
                            json_real((double)(steps - self->step) / rate));
    return summary ? COVEY_OK : cv_fail(COVEY_ERR_MEMORY, "out of memory for a run's summary");
}

covey_status history_read(const char *folder, history *found)
{
    char log[CV_PATH_MAX];
    char launch[CV_PATH_MAX];
    uint64_t earlier;
    bool is_live = run_is_live(folder, &earlier);
    CV_TRY(cv_path(log, "%s/" CV_EVENTS_FILE, folder));
    CV_TRY(cv_path(launch, "%s/" LAUNCH_FILE, folder));
    if (!is_live && !cv_path_exists(log) && !cv_path_exists(launch))
        return cv_fail(COVEY_ERR_INPUT, "%s: not a run folder, since it has no " CV_EVENTS_FILE,
                       folder);
    reader self = {.found = found};
    covey_status status = cv_events_read(folder, &self.read, on_event, &self);
    if (self.group_at <= earlier && self.workers)
        CV_THEN(status, set_workers(&self, 0));
    CV_THEN(status, summarize(&self, folder, is_live));
    CV_THEN(status, series_add(&found->workers, found->seconds, (double)self.workers));
    json_decref(self.group);
    return status;
}

void history_free(history *found)
{
    json_decref(found->summary);
    free(found->losses.data);
    free(found->scores.data);
    free(found->steps.data);
    free(found->workers.data);
    free(found->checkpoints.data);
    free(found->incidents.data);
    cv_arena_free(&found->arena);
}
