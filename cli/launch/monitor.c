#include "launch/monitor.h"

#include "console.h"

#include "base/base.h"
#include "elastic/elastic.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#define LIVE_INTERVAL 0.1
#define LOG_INTERVAL 5.0

covey_status monitor_open(monitor *self, const launch_options *options, const run_folder *folder)
{
    *self = (monitor){.options = options, .checkpoint = -1, .shown_at = -INFINITY};
    return event_log_open(folder, &self->log);
}

void monitor_begin_attempt(monitor *self)
{
    self->workers = self->options->workers;
    self->sound_step = INT64_MAX;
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
    self->sound_step = self->is_up ? self->sound_step : step;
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

static void on_event(monitor *self, const char *name, const json_t *event)
{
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
}

/* These are rare, and `status` and `resize` may be waiting for them. */
static bool is_urgent(const char *name)
{
    const char *const names[] = {"start", "recover", "checkpoint", "stop", "done"};
    for (size_t i = 0; i < CV_COUNT(names); i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return false;
}

void monitor_take(void *context, const char *line)
{
    monitor *self = context;
    json_t *event = json_loads(line, 0, NULL);
    const char *name = json_string_value(json_object_get(event, "event"));
    if (name) {
        event_log_add(&self->log, line);
        on_event(self, name, event);
        if (is_urgent(name))
            event_log_flush(&self->log);
    }
    json_decref(event);
}

void monitor_log(monitor *self, const char *event, json_t *fields)
{
    json_object_set_new(fields, "step", json_integer(self->step));
    char *line = cv_event_line(event, fields);
    if (line)
        event_log_add(&self->log, line);
    free(line);
    event_log_flush(&self->log);
}

void monitor_show(monitor *self)
{
    double interval = console_is_live() ? LIVE_INTERVAL : LOG_INTERVAL;
    if (self->options->model_file && self->step != self->shown_step &&
        (self->done || cv_now() - self->shown_at >= interval))
        print_progress(self);
}
