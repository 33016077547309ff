#include "launch/handover.h"

#include "console.h"
#include "launch/cause.h"
#include "signals.h"

void handover_cancel(handover *self)
{
    if (!self->next)
        return;
    cv_failure before = cv_failure_of(COVEY_ERR_RESTART);
    attempt_end(&self->next->job);
    shift_free(self->next);
    self->next = NULL;
    cv_failure_raise(&before);
}

static bool is_asked_for(const handover *self)
{
    return self->present->version != self->run->need.version;
}

static bool fits(const handover *self)
{
    const demand *need = &self->run->need;
    return self->next->version == need->version && self->next->options.workers == need->workers;
}

/* The thread's error text says why. */
static void give_up_next(handover *self, bool is_own_fault)
{
    self->is_hopeless = is_own_fault && is_asked_for(self);
    say("the new workers did not start: %s; %s", covey_last_error(),
        self->is_hopeless ? "stopping the present ones first" : "the present ones train on");
    backoff_note(&self->run->need.regrowth, 0, is_own_fault);
    handover_cancel(self);
}

static void follow_next(handover *self)
{
    attempt *job = &self->next->job;
    const reports *found = &job->keepers.reports;
    bool is_running = attempt_follow(job, 0);
    double allowed = fmax(self->next->options.timeout, START_SECONDS);
    if (found->progress != self->progress || found->is_ready || output_is_held(&job->output))
        self->moved_at = cv_now();
    self->progress = found->progress;
    if (found->killed)
        cv_set_error("one died (%s)", manner_of_death(found));
    else if (found->error[0])
        cv_set_error("%s", found->error);
    else if (found->failed || found->succeeded)
        cv_set_error("one exited with code %d", found->code);
    else if (found->vanished || !is_running)
        cv_set_error("they ended");
    else if (cv_now() - self->moved_at > allowed)
        cv_set_error("no progress in %g seconds", allowed);
    else
        return;
    if (failed_to_start(job))
        add_start_cause(job);
    give_up_next(self, !was_struck(job, found->is_ready));
}

static void note_losses(handover *self)
{
    const reports *found = &self->present->job.keepers.reports;
    if (self->up_at == 0)
        self->up_at = cv_now();
    /* Those that one new group will replace count as one failure. */
    if (self->losses == 0 && found->killed + found->vanished > 0)
        backoff_note(&self->run->need.regrowth, cv_now() - self->up_at, found->own_faults > 0);
    self->losses = found->killed + found->vanished;
}

static void start_next(handover *self)
{
    launch *run = self->run;
    self->progress = 0;
    const char *succession = run->need.workers < run->events.workers ? "leave" : "join";
    if (shift_start(run, succession, &self->next) != COVEY_OK)
        give_up_next(self, true);
    self->moved_at = cv_now();
}

void handover_follow(handover *self)
{
    launch *run = self->run;
    const demand *need = &run->need;
    keepers *present = &self->present->job.keepers;
    if (!run->events.is_up || stop_was_asked())
        return;
    note_losses(self);
    bool is_short = !run->options.no_replace && run->events.workers < need->workers;
    bool must_stop_first =
        is_asked_for(self) && (self->is_hopeless || need->workers < least_workers(&run->options));
    if (self->next && !(fits(self) && (is_asked_for(self) || is_short)))
        handover_cancel(self);
    if (self->next)
        follow_next(self);
    else if (is_asked_for(self) ? !must_stop_first && backoff_is_due(&need->regrowth)
                                : is_short && backoff_is_due(&need->regrowth))
        start_next(self);
    bool may_stop = must_stop_first || (self->next && self->next->job.keepers.reports.is_ready);
    cv_run_request request = may_stop ? CV_REQUEST_RESIZE : CV_REQUEST_NONE;
    if (present->request != request)
        keepers_request(present, request);
}

shift *handover_finish(handover *self)
{
    if (self->next)
        follow_next(self);
    shift *next = self->next;
    if (!next || !fits(self) || inputs_check(&self->present->data) != COVEY_OK ||
        inputs_check(&next->data) != COVEY_OK)
        return NULL;
    keepers_request(&next->job.keepers, CV_REQUEST_NONE);
    self->next = NULL;
    return next;
}
