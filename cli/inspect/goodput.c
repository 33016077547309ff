#include "inspect/goodput.h"

#include "launch/hosts.h"

#include <math.h>

#define MOST_LEFT_OUT 0.1

static void add(progress *sum, progress more)
{
    sum->steps += more.steps;
    sum->seconds += more.seconds;
}

/* The steps are negative if the run has gone back to a checkpoint. */
static void close_span(goodput *self, double seconds, int64_t step, bool is_calm)
{
    progress made = {.steps = (double)(step - self->step), .seconds = seconds - self->began_at};
    span_sums *sums = &self->by_count.data[self->count];
    add(&sums->all, made);
    if (is_calm)
        add(&sums->calm, made);
}

static covey_status open_span(goodput *self, position now, span_kind kind)
{
    size_t count = (size_t)CV_MIN(CV_MAX(now.workers, now.wanted), MAX_WORKERS);
    while (self->by_count.count <= count)
        CV_TRY(CV_PUSH(self->by_count, (span_sums){0}));
    self->kind = kind;
    self->count = count;
    self->step = now.step;
    self->began_at = now.seconds;
    return COVEY_OK;
}

covey_status goodput_on_start(goodput *self, position now)
{
    /* The command before may have made steps that it never saved. */
    if (now.step < self->step)
        close_span(self, self->began_at, now.step, false);
    return open_span(self, now, SPAN_WARM_UP);
}

covey_status goodput_on_recover(goodput *self, position now)
{
    if (self->kind != SPAN_NONE)
        close_span(self, now.seconds, now.step, false);
    return open_span(self, now, SPAN_DISTURBED);
}

covey_status goodput_on_step(goodput *self, position now)
{
    if (self->kind == SPAN_CALM || self->kind == SPAN_DISTURBED)
        close_span(self, now.seconds, now.step, self->kind == SPAN_CALM && now.step >= self->step);
    return open_span(self, now, now.workers >= now.wanted ? SPAN_CALM : SPAN_DISTURBED);
}

void goodput_on_fault(goodput *self, double seconds)
{
    self->fault_at = seconds;
    if (self->kind != SPAN_NONE)
        self->kind = SPAN_DISTURBED;
}

void goodput_on_pause(goodput *self)
{
    self->kind = SPAN_NONE;
}

double goodput_finish(goodput *self)
{
    if (self->kind != SPAN_NONE && self->fault_at > self->began_at)
        close_span(self, self->fault_at, self->step, false);
    self->kind = SPAN_NONE;
    progress known = {0};
    double seconds = 0;
    double possible = 0;
    for (size_t count = 0; count < self->by_count.count; count++) {
        const span_sums *sums = &self->by_count.data[count];
        seconds += sums->all.seconds;
        if (sums->calm.steps <= 0 || sums->calm.seconds <= 0)
            continue;
        add(&known, sums->all);
        possible += sums->calm.steps * (sums->all.seconds / sums->calm.seconds);
    }
    if (possible <= 0 || seconds - known.seconds > MOST_LEFT_OUT * seconds)
        return NAN;
    /* Fewer workers are faster where they share too few cores. */
    return known.steps > 0 ? fmin(known.steps / possible, 1) : 0;
}

void goodput_free(goodput *self)
{
    free(self->by_count.data);
}
