#include "launch/monitor.h"

#include "console.h"

#include "base/clock.h"
#include "elastic/events.h"

#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <unistd.h>

#define LIVE_INTERVAL 0.1
#define LOG_INTERVAL 5.0

/* Drops half a line that a crash of the machine left, which would spoil the next event. */
covey_status monitor_open(monitor *self, const launch_options *options, const char *folder)
{
    *self =
        (monitor){.options = options, .folder = folder, .checkpoint = -1, .shown_at = -INFINITY};
    CV_TRY(cv_path(self->path, "%s/" CV_EVENTS_FILE, folder));
    if (!cv_path_exists(self->path))
        return COVEY_OK;
    cv_mapping log;
    CV_TRY(cv_mapping_open(self->path, &log));
    const char *last = memrchr(log.data, '\n', log.bytes);
    self->read = last ? (uint64_t)(last + 1 - log.data) : 0;
    bool torn = self->read < log.bytes;
    cv_mapping_close(&log);
    if (torn && truncate(self->path, (off_t)self->read) != 0)
        return cv_fail_errno(COVEY_ERR_IO, "%s: cannot write", self->path);
    return COVEY_OK;
}

void monitor_begin_attempt(monitor *self)
{
    self->workers = self->options->workers;
    self->is_up = false;
    self->done = false;
    self->stopped = false;
}

static void print_progress(monitor *self)
{
    const launch_options *options = self->options;
    char speed[96] = "";

    if (self->step > self->first_step && self->step_time > self->first_time) {
        double rate =
            (double)(self->step - self->first_step) / (self->step_time - self->first_time);
        long left = (long)fmin((double)(options->steps - self->step) / rate, 1e12);
        snprintf(speed, sizeof speed, "  %.0f samples/s  %ld:%02ld:%02ld left",
                 rate * options->samples_per_step, left / 3600, left / 60 % 60, left % 60);
    }

    char line[256];
    snprintf(line, sizeof line, "step %" PRId64 "/%" PRId64 "  loss %.4f%s  %" PRId64 " worker%s%s",
             self->step, options->steps, self->loss, self->validation, self->workers,
             self->workers == 1 ? "" : "s", speed);
    show_progress(line);
    self->shown_step = self->step;
    self->shown_at = cv_now();
}

static void on_group(monitor *self, const json_t *event, int64_t step)
{
    const char *how = json_string_value(json_object_get(event, "how"));
    self->workers = (int64_t)json_array_size(json_object_get(event, "workers"));
    self->started = true;
    self->is_up = true;
    self->step = step;
    self->shown_step = step;
    self->first_time = NAN;
    if (how)
        say("%s at step %" PRId64 " with %" PRId64 " worker%s",
            strcmp(how, "restart") == 0 ? "restarted" : "lost a worker; recovered in place", step,
            self->workers, self->workers == 1 ? "" : "s");
    else if (step > 0)
        say("resuming from step %" PRId64, step);
}

static void on_validation(monitor *self, const json_t *event)
{
    double score;
    const char *name = cv_event_score(event, &score);
    if (name && strcmp(name, "accuracy") == 0)
        snprintf(self->validation, sizeof self->validation, "  val %.1f%%", 100 * score);
    else if (name)
        snprintf(self->validation, sizeof self->validation, "  val %.24s %.4g", name, score);
}

static covey_status on_event(void *context, const json_t *event)
{
    monitor *self = context;
    const char *name = json_string_value(json_object_get(event, "event"));
    const char *message = json_string_value(json_object_get(event, "message"));
    int64_t step = json_integer_value(json_object_get(event, "step"));
    if (strcmp(name, "start") == 0 || strcmp(name, "recover") == 0) {
        on_group(self, event, step);
    } else if (strcmp(name, "step") == 0) {
        self->step = step;
        self->highest_step = CV_MAX(self->highest_step, step);
        self->loss = json_number_value(json_object_get(event, "loss"));
        self->step_time = json_number_value(json_object_get(event, "time"));
        if (isnan(self->first_time)) {
            self->first_step = step;
            self->first_time = self->step_time;
        }
    } else if (strcmp(name, "validation") == 0) {
        on_validation(self, event);
    } else if (strcmp(name, "checkpoint") == 0) {
        self->checkpoint = step;
    } else if (strcmp(name, "warning") == 0 && message) {
        say("warning: %s", message);
    }
    self->done |= strcmp(name, "done") == 0;
    self->stopped |= strcmp(name, "stop") == 0;
    return COVEY_OK;
}

void monitor_log(monitor *self, const char *event, json_t *fields)
{
    cv_failure reason = {0};
    cv_failure_keep(&reason, COVEY_ERR_RESTART);
    json_object_set_new(fields, "step", json_integer(self->step));
    cv_event_write(self->folder, event, fields);
    cv_failure_raise(&reason);
}

void monitor_replace_log(monitor *self)
{
    cv_mapping log = {0};
    if (cv_mapping_open(self->path, &log) == COVEY_OK)
        cv_file_replace(self->path, log.data, log.bytes);
    cv_mapping_close(&log);
}

void monitor_poll(monitor *self)
{
    cv_events_read(self->folder, &self->read, on_event, self);
    double interval = console_is_live() ? LIVE_INTERVAL : LOG_INTERVAL;
    if (self->options->is_trainer && self->step != self->shown_step &&
        (self->done || cv_now() - self->shown_at >= interval))
        print_progress(self);
}
