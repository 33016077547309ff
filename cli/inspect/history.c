#include "inspect/history.h"

#include "inspect/goodput.h"
#include "inspect/roster.h"
#include "launch/folder.h"

#include "checkpoint/checkpoint.h"
#include "elastic/elastic.h"
#include "train/train.h"

#include <math.h>

#define RATE_SECONDS 30.0

typedef struct reader {
    history *found;
    json_t *launch;    /* NULL without one */
    bool is_launched;  /* the events have reached the command that `launch` tells of */
    double latest;     /* the latest event's Unix time */
    uint64_t read;     /* bytes of the log */
    uint64_t group_at; /* where the latest group's line ends */
    int64_t step;
    int64_t workers;
    json_t *group;
    const char *ending; /* of the latest command, by its events */
    roster roster;
    goodput goodput;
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

static covey_status set_workers(reader *self, int64_t workers)
{
    history *found = self->found;
    self->workers = workers;
    CV_TRY(series_add_thinned(&found->steps, found->seconds, NAN));
    return series_jump(&found->workers, found->seconds, (double)workers);
}

static covey_status note_wanted(reader *self)
{
    return series_jump(&self->found->wanted, self->found->seconds, (double)self->roster.wanted);
}

static position position_of(const reader *self)
{
    return (position){.seconds = self->found->seconds,
                      .step = self->step,
                      .workers = self->roster.workers,
                      .wanted = self->roster.wanted};
}

static void on_launch(reader *self)
{
    self->is_launched = true;
    roster_on_command(&self->roster, cv_json_get_integer(self->launch, "workers"));
    goodput_on_pause(&self->goodput);
}

static covey_status on_group(reader *self, const json_t *event, bool is_start)
{
    group_news news = roster_on_group(&self->roster, event);
    json_decref(self->group);
    self->group = json_incref(json_object_get(event, "workers"));
    self->ending = NULL;
    self->group_at = self->read;
    series_forget_after(&self->found->losses, (double)self->step);
    series_forget_after(&self->found->scores, (double)self->step);
    CV_TRY(set_workers(self, self->roster.workers));
    CV_TRY(note_wanted(self));
    CV_TRY(is_start ? goodput_on_start(&self->goodput, position_of(self))
                    : goodput_on_recover(&self->goodput, position_of(self)));
    return add_incident(self, news.is_fault ? INCIDENT_FAULT : INCIDENT_CHANGE, "%s", news.text);
}

static covey_status on_step(reader *self, const json_t *event)
{
    history *found = self->found;
    const json_t *loss = json_object_get(event, "loss");
    CV_TRY(goodput_on_step(&self->goodput, position_of(self)));
    CV_TRY(series_add_thinned(&found->steps, found->seconds, (double)self->step));
    series_forget_after(&found->losses, (double)self->step - 1);
    return json_is_number(loss)
               ? series_add_thinned(&found->losses, (double)self->step, json_number_value(loss))
               : COVEY_OK;
}

static covey_status on_validation(history *found, const json_t *event)
{
    point score = {.x = (double)cv_json_get_integer(event, "step")};
    const char *name = cv_event_score(event, &score.y);
    if (!name)
        return COVEY_OK;
    snprintf(found->score_name, sizeof found->score_name, "%s", name);
    series_forget_after(&found->scores, score.x - 1);
    return series_add_thinned(&found->scores, score.x, score.y);
}

static covey_status on_end(reader *self, const char *ending)
{
    CV_TRY(set_workers(self, 0));
    self->ending = ending;
    return add_incident(self, INCIDENT_CHANGE, "%s", ending);
}

static covey_status on_fault(reader *self, const json_t *event)
{
    roster_on_fault(&self->roster);
    goodput_on_fault(&self->goodput, self->found->seconds);
    CV_TRY(set_workers(self, 0));
    return add_incident(self, INCIDENT_FAULT, "%s", cv_json_get_text(event, "message"));
}

static void advance_time(reader *self, const json_t *event, const char *name)
{
    double time = fmax(fmin(json_number_value(json_object_get(event, "time")), 1e12), 0);
    /* A command may log a warning or a fault before its workers start. */
    bool is_launch = self->launch && !self->is_launched &&
                     time >= json_number_value(json_object_get(self->launch, "time"));
    /* That first event is a step only if the workers' clocks are behind the launcher's. */
    bool follows_pause = strcmp(name, "start") == 0 || (is_launch && strcmp(name, "step") != 0);
    if (is_launch)
        on_launch(self);
    /* The hosts' clocks may differ a little. */
    self->found->seconds += follows_pause || self->latest == 0 ? 0 : fmax(time - self->latest, 0);
    self->latest = follows_pause ? time : fmax(time, self->latest);
}

static covey_status on_event(void *context, const json_t *event)
{
    reader *self = context;
    history *found = self->found;
    const char *name = cv_json_get_text(event, "event");
    bool is_start = strcmp(name, "start") == 0;
    advance_time(self, event, name);
    bool is_group = is_start || strcmp(name, "recover") == 0;
    if (is_group || strcmp(name, "step") == 0) {
        self->step = CV_MAX(cv_json_get_integer(event, "step"), 0);
        return is_group ? on_group(self, event, is_start) : on_step(self, event);
    }
    if (strcmp(name, "validation") == 0)
        return on_validation(found, event);
    if (strcmp(name, "checkpoint") == 0)
        return series_add_thinned(&found->checkpoints, found->seconds,
                                  (double)cv_json_get_integer(event, "step"));
    if (strcmp(name, "stop") == 0)
        return roster_on_stop(&self->roster, event) ? set_workers(self, 0)
                                                    : on_end(self, "stopped");
    if (strcmp(name, "done") == 0)
        return on_end(self, "done");
    if (strcmp(name, "warning") == 0)
        return add_incident(self, INCIDENT_WARNING, "%s", cv_json_get_text(event, "message"));
    if (strcmp(name, "host_lost") == 0)
        return add_incident(self, INCIDENT_FAULT, "the host %s was dropped",
                            cv_json_get_text(event, "host"));
    if (strcmp(name, "resize") == 0) {
        roster_on_resize(&self->roster, event);
        return note_wanted(self);
    }
    return strcmp(name, "fault") == 0 ? on_fault(self, event) : COVEY_OK;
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

static void summarize_workers(reader *self, bool is_live)
{
    json_t *summary = self->found->summary;
    json_t *counts =
        roster_summarize(&self->roster, &self->found->workers, is_live ? self->workers : 0);
    double share = goodput_finish(&self->goodput);
    json_object_set_new(summary, "joins", json_integer(self->roster.joins));
    json_object_set_new(summary, "leaves", json_integer(self->roster.leaves));
    json_object_set_new(summary, "goodput", isnan(share) ? json_null() : json_real(share));
    if (counts)
        json_object_set_new(summary, "worker_counts", counts);
    if (is_live && self->workers) {
        json_object_set(summary, "workers", self->group);
        json_object_set_new(summary, "seconds_since_event",
                            json_real(fmax(cv_unix_time() - self->latest, 0)));
    }
}

static covey_status summarize(reader *self, const char *folder, bool is_live)
{
    history *found = self->found;
    const json_t *launch = self->launch;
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
                  (json_int_t)self->roster.in_place, "restart", (json_int_t)self->roster.restarts,
                  "resizes", (json_int_t)self->roster.resizes, "metrics",
                  strcmp(state, "done") == 0 ? object_in(folder, CV_METRICS_FILE) : NULL);
    if (found->scores.count)
        json_object_set_new(summary, "validation",
                            json_pack("{so so}", "name", cv_json_text(found->score_name), "value",
                                      last_of(&found->scores)));
    summarize_workers(self, is_live);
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
    reader self = {.found = found, .launch = object_in(folder, LAUNCH_FILE)};
    covey_status status = cv_events_read(folder, &self.read, on_event, &self);
    if (self.group_at <= earlier && self.workers)
        CV_THEN(status, set_workers(&self, 0));
    CV_THEN(status, series_add(&found->workers, found->seconds, (double)self.workers));
    CV_THEN(status, note_wanted(&self));
    if (self.launch && !self.is_launched)
        on_launch(&self);
    CV_THEN(status, summarize(&self, folder, is_live));
    goodput_free(&self.goodput);
    json_decref(self.launch);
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
    free(found->wanted.data);
    free(found->checkpoints.data);
    free(found->incidents.data);
    cv_arena_free(&found->arena);
}
