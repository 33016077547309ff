#include "inspect/roster.h"

#include "io/io.h"

#define MOST_CHANGES 100

CV_PRINTF(2, 3) static group_news news(bool is_fault, const char *format, ...)
{
    group_news told = {.is_fault = is_fault};
    CV_FORMAT(told.text, format); // NOLINT(clang-analyzer-valist.Uninitialized)
    return told;
}

static const char *plural(int64_t count)
{
    return count == 1 ? "" : "s";
}

static group_news plain_news(const roster *self, const char *verb)
{
    return news(false, "%s %" PRId64 " worker%s", verb, self->workers, plural(self->workers));
}

static group_news moved_news(const roster *self, int64_t moved, const char *verb)
{
    if (moved > 1)
        return news(false, "%" PRId64 " workers %s; now %" PRId64, moved, verb, self->workers);
    return news(false, "a worker %s; now %" PRId64, verb, self->workers);
}

static group_news finish_resize(roster *self)
{
    self->is_resizing = false;
    self->resizes++;
    return plain_news(self, "resized to");
}

static bool has_resized(const roster *self)
{
    return self->is_resizing && self->workers == self->wanted;
}

void roster_on_command(roster *self, int64_t wanted)
{
    roster_on_fault(self);
    self->is_wanted_known = wanted > 0;
    self->wanted = wanted > 0 ? wanted : self->wanted;
}

static group_news on_start(roster *self, int64_t step)
{
    self->wanted = self->is_wanted_known ? self->wanted : self->workers;
    self->is_resizing = false;
    return plain_news(self, step > 0 ? "resumed with" : "started with");
}

static group_news on_join(roster *self, int64_t added)
{
    self->joins++;
    if (has_resized(self))
        return finish_resize(self);
    if (added > 0 || self->handover != HANDOVER_NONE)
        return moved_news(self, added, "joined");
    /* A group that a join has not made larger has lost a worker in the same event. */
    self->in_place++;
    return news(true, "a worker was lost, and another took its place; now %" PRId64, self->workers);
}

static group_news on_leave(roster *self, int64_t gone)
{
    self->leaves++;
    return has_resized(self) ? finish_resize(self) : moved_news(self, gone, "left");
}

static group_news on_restart(roster *self, int64_t gone)
{
    if (self->handover == HANDOVER_LEAVE)
        return on_leave(self, gone);
    if (self->is_resizing)
        return finish_resize(self);
    /* A handover that no request explains is still no fault. */
    if (self->handover == HANDOVER_RESIZE)
        return gone > 0 ? on_leave(self, gone) : on_join(self, -gone);
    self->restarts++;
    return plain_news(self, "restarted with");
}

static group_news on_recover(roster *self, const char *how, int64_t added)
{
    if (strcmp(how, "join") == 0)
        return on_join(self, added);
    if (strcmp(how, "leave") == 0)
        return on_leave(self, -added);
    if (strcmp(how, "in_place") != 0)
        return on_restart(self, -added);
    self->in_place++;
    return news(true, "a worker was lost; recovered in place with %" PRId64, self->workers);
}

group_news roster_on_group(roster *self, const json_t *event)
{
    const char *how = cv_json_get_text(event, "how");
    int64_t before = self->workers;
    self->workers = (int64_t)json_array_size(json_object_get(event, "workers"));
    self->wanted = self->wanted ? self->wanted : self->workers;
    self->most = CV_MAX(self->most, self->workers);
    if (self->workers && (self->least == 0 || self->workers < self->least))
        self->least = self->workers;
    group_news told = how[0] ? on_recover(self, how, self->workers - before)
                             : on_start(self, cv_json_get_integer(event, "step"));
    self->handover = HANDOVER_NONE;
    self->is_wanted_known = false;
    return told;
}

void roster_on_resize(roster *self, const json_t *event)
{
    int64_t to = cv_json_get_integer(event, "to");
    if (to < 1)
        return;
    if (!cv_json_get_text(event, "refused")[0]) {
        self->wanted_before = self->wanted;
        self->wanted = to;
        self->is_resizing = to != self->workers;
    } else if (self->is_resizing && to == self->wanted) {
        /* It was accepted, and is called off. */
        self->wanted = self->wanted_before;
        self->is_resizing = false;
    }
}

bool roster_on_stop(roster *self, const json_t *event)
{
    const char *reason = cv_json_get_text(event, "reason");
    self->handover = strcmp(reason, "leave") == 0    ? HANDOVER_LEAVE
                     : strcmp(reason, "resize") == 0 ? HANDOVER_RESIZE
                                                     : HANDOVER_NONE;
    /* Older logs give no reason for the stop of a resize. */
    return self->handover != HANDOVER_NONE || self->is_resizing;
}

void roster_on_fault(roster *self)
{
    self->is_resizing = false;
    self->handover = HANDOVER_NONE;
}

static double mean_of(const series *workers)
{
    double area = 0;
    for (size_t i = 1; i < workers->count; i++)
        area += workers->data[i - 1].y * (workers->data[i].x - workers->data[i - 1].x);
    return area / workers->data[workers->count - 1].x;
}

json_t *roster_summarize(const roster *self, const series *workers, int64_t now)
{
    if (self->most == 0)
        return NULL;
    json_t *changes = json_array();
    json_int_t left_out = 0;
    for (size_t i = workers->count - 1; i > 0; i--) {
        point at = workers->data[i];
        if (at.y == workers->data[i - 1].y)
            continue;
        if (json_array_size(changes) < MOST_CHANGES)
            json_array_insert_new(changes, 0, json_pack("[fI]", at.x, (json_int_t)at.y));
        else
            left_out++;
    }
    bool has_time = workers->data[workers->count - 1].x > 0;
    return json_pack("{sI sI sI sI sf so sI}", "now", (json_int_t)now, "wanted",
                     (json_int_t)self->wanted, "least", (json_int_t)self->least, "most",
                     (json_int_t)self->most, "mean",
                     has_time ? mean_of(workers) : (double)self->workers, "changes", changes,
                     "changes_left_out", left_out);
}
