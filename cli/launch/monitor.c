#include "launch/monitor.h"

#include "console.h"

#include "elastic/elastic.h"

#include <errno.h>
#include <math.h>
#include <unistd.h>

#define LIVE_INTERVAL 0.1
#define LOG_INTERVAL 5.0
#define MOST_UNWRITTEN_BYTES ((size_t)64 << 20)

/* Drops half a line that a crash of the machine left, which would spoil the next event. */
static covey_status mend_log(const run_folder *folder)
{
    char path[CV_PATH_MAX];
    cv_mapping log;
    CV_TRY(cv_path(path, "%s/" CV_EVENTS_FILE, folder->path));
    if (!cv_path_exists(path))
        return COVEY_OK;
    CV_TRY(cv_mapping_open(path, &log));
    const char *last = memrchr(log.data, '\n', log.bytes);
    size_t whole = last ? (size_t)(last + 1 - log.data) : 0;
    bool is_torn = whole < log.bytes;
    cv_mapping_close(&log);
    if (is_torn && truncate(path, (off_t)whole) != 0)
        return cv_fail_errno(COVEY_ERR_IO, "%s: cannot write", path);
    return COVEY_OK;
}

static void add_line(monitor *self, const char *line)
{
    cv_bytes *text = &self->unwritten;
    size_t length = strlen(line);
    if (text->count > MOST_UNWRITTEN_BYTES || cv_bytes_append(text, line, length + 1) != COVEY_OK)
        return;
    text->data[text->count - 1] = '\n';
}

/* The file is opened for each write, since closing it is what shows the lines to other hosts on
 * NFS. It also lets the user rotate the log. */
void monitor_flush(monitor *self)
{
    cv_bytes *text = &self->unwritten;
    if (text->count == 0)
        return;
    cv_failure before = cv_failure_of(COVEY_ERR_IO);
    bool is_written =
        run_folder_append(self->folder, CV_EVENTS_FILE, text->data, text->count) == COVEY_OK;
    if (is_written)
        text->count = 0;
    else if (!self->has_warned && (errno == ENOSPC || errno == EDQUOT))
        say("warning: %s: the disk is full; training goes on, and saves nothing until there is "
            "room",
            self->folder->path);
    else if (!self->has_warned)
        say("warning: %s", covey_last_error());
    self->has_warned |= !is_written;
    cv_failure_raise(&before);
}

void monitor_close(monitor *self)
{
    monitor_flush(self);
    free(self->unwritten.data);
}

covey_status monitor_open(monitor *self, const launch_options *options, const run_folder *folder)
{
    *self =
        (monitor){.options = options, .folder = folder, .checkpoint = -1, .shown_at = -INFINITY};
    return mend_log(folder);
}

void monitor_begin_attempt(monitor *self, int64_t workers)
{
    self->workers = workers;
    self->makes_way = false;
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

static const char *words_for(const char *how)
{
    if (strcmp(how, "join") == 0)
        return "took in new workers; going on";
    if (strcmp(how, "leave") == 0)
        return "let workers go; going on";
    return strcmp(how, "restart") == 0 ? "restarted" : "lost a worker; recovered in place";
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
        say("%s at step %" PRId64 " with %" PRId64 " worker%s", words_for(how), step, self->workers,
            self->workers == 1 ? "" : "s");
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
    self->makes_way |= strcmp(name, "stop") == 0 && json_object_get(event, "reason");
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

void monitor_take(monitor *self, const char *line)
{
    json_t *event = json_loads(line, 0, NULL);
    const char *name = json_string_value(json_object_get(event, "event"));
    if (name) {
        add_line(self, line);
        on_event(self, name, event);
        if (is_urgent(name))
            monitor_flush(self);
    }
    json_decref(event);
}

void monitor_log(monitor *self, const char *event, json_t *fields)
{
    json_object_set_new(fields, "step", json_integer(self->step));
    char *line = cv_event_line(event, fields);
    if (line)
        add_line(self, line);
    free(line);
    monitor_flush(self);
}

void monitor_show(monitor *self)
{
    double interval = console_is_live() ? LIVE_INTERVAL : LOG_INTERVAL;
    if (self->options->model_file && self->step != self->shown_step &&
        (self->done || cv_now() - self->shown_at >= interval))
        print_progress(self);
}
