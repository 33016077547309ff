#include "launch/crew.h"

#include "console.h"
#include "launch/cause.h"
#include "launch/staffing.h"
#include "signals.h"

/* The survivors of a loss at the very start get this long to show that they can do without it. */
#define SHOWING_SECONDS 20.0

static bool admits_outsiders(const crew *self)
{
    return self->run->events.is_up && !self->is_closed && !self->is_fixed && !stop_was_asked();
}

/* The thread's error text says what has become of the worker. */
static void lose(crew *self, seat *one, bool is_own_fault)
{
    monitor *events = &self->run->events;
    reports *found = &self->present->job.keepers.reports;
    bool was_member = one->state == SEAT_MEMBER;
    double trained = was_member ? cv_now() - one->since : 0;
    backoff_note(&one->pause, trained, is_own_fault);
    if (!was_member && !one->is_retired)
        say("a new worker %s; the others train on", covey_last_error());
    if (was_member) {
        snprintf(self->loss, sizeof self->loss, "a worker %.1000s", covey_last_error());
        if (!self->group.has_loss)
            backoff_note(&self->run->need.regrowth, trained, is_own_fault);
        self->lost_at = cv_now();
        self->was_own_fault = is_own_fault;
        self->group.has_loss = true;
        found->was_struck |= !is_own_fault && !found->own_faults && !found->failed;
    }
    if (was_member && is_own_fault && (!self->faults || self->faulty != self->group.generation)) {
        if (seats_in(&self->all, SEAT_MEMBER) > 1)
            say("%s", self->loss);
        self->faults = events->highest_step > self->step_at_faults ? 1 : self->faults + 1;
        self->faulty = self->group.generation;
        self->step_at_faults = events->highest_step;
    }
    seat_vacate(&self->all, one);
    if (was_member && one->state == SEAT_EMPTY && self->run->options.no_replace)
        seat_enter(one, SEAT_ABANDONED);
    if (was_member)
        roster_halt(&self->group);
}

/* A worker that was added to a healthy group, and fails, is likelier to be at fault than the
 * program. Returns whether its end is none of the attempt's business. */
static bool hear_end(crew *self, seat *one, const keeper_link *link, cv_message_kind kind,
                     int number)
{
    bool is_member = one->state == SEAT_MEMBER;
    bool has_company = seats_in(&self->all, SEAT_MEMBER) > 1;
    bool is_expendable = !one->is_founder && has_company && !self->is_closed && !self->is_fixed;
    if (kind == CV_MESSAGE_EXITED && is_member && (number == 0 || !is_expendable)) {
        seat_vacate(&self->all, one);
        if (one->state == SEAT_EMPTY)
            seat_enter(one, SEAT_FINISHED);
        return false;
    }
    if (kind == CV_MESSAGE_EXITED)
        cv_set_error("on %s exited with code %d", link->greeting.host, number);
    else if (kind == CV_MESSAGE_KILLED)
        cv_set_error("on %s died (%s)", link->greeting.host,
                     number ? strsignal(number) : "killed under its wrapper");
    else
        cv_set_error("on %s died (lost with its keeper)", link->greeting.host);
    lose(self, one, kind == CV_MESSAGE_EXITED || link->is_own_fault);
    return !is_member || kind == CV_MESSAGE_EXITED;
}

static bool hear(void *context, keeper_link *link, cv_message_kind kind, const char *text)
{
    crew *self = context;
    if (kind == CV_MESSAGE_HELLO) {
        staffing_welcome(&self->all, link);
        return true;
    }
    seat *one = seats_find(&self->all, link->rank);
    if (!one)
        return kind != CV_MESSAGE_OUT && kind != CV_MESSAGE_ERR;
    bool is_member = one->state == SEAT_MEMBER;
    switch (kind) {
    case CV_MESSAGE_READY:
        one->store_port = (int)strtol(text, NULL, 10);
        self->is_elastic = true;
        return true;
    case CV_MESSAGE_STANDING:
        roster_take_standing(&self->group, one, text);
        return true;
    case CV_MESSAGE_CLOSED:
    case CV_MESSAGE_FIXED:
        *(kind == CV_MESSAGE_FIXED ? &self->is_fixed : &self->is_closed) |= is_member;
        return true;
    case CV_MESSAGE_NOTICE:
        if (is_member)
            keeper_request(link, CV_REQUEST_LEAVE);
        else
            seat_vacate(&self->all, one);
        return true;
    case CV_MESSAGE_EXITED:
    case CV_MESSAGE_KILLED:
    case CV_MESSAGE_VANISHED:
        return hear_end(self, one, link, kind, (int)strtol(text, NULL, 10));
    case CV_MESSAGE_ERROR:
        if (!is_member)
            say("%s", text);
        return !is_member;
    case CV_MESSAGE_PROGRESS:
        one->since = is_member ? one->since : cv_now();
        return !is_member;
    case CV_MESSAGE_RESTART:
        return !is_member;
    default:
        return false;
    }
}

void crew_open(crew *self, launch *run, shift *present)
{
    *self = (crew){.run = run,
                   .present = present,
                   .all = {.job = &present->job, .need = &run->need},
                   .group = {.all = &self->all},
                   .opened_at = cv_now()};
    present->job.keepers.hear = hear;
    present->job.keepers.hearer = self;
}

static covey_status found(crew *self)
{
    CV_TRY(staffing_match(&self->all, 0));
    CV_TRY(staffing_call(&self->all, true));
    if (!staffing_is_complete(&self->all, cv_now() - self->opened_at))
        return COVEY_OK;
    self->is_founded = true;
    self->present->version = self->run->need.version;
    CV_TRY(staffing_start_founders(&self->all, &self->group.admitted));
    self->run->events.workers = (int64_t)self->group.admitted;
    return COVEY_OK;
}

/* A newcomer cannot follow the program, so the members make way for a new start. */
static bool needs_new_start(crew *self)
{
    const demand *need = &self->run->need;
    crew_drop_outsiders(self);
    return self->present->version != need->version ||
           (staffing_could_grow(&self->all) && backoff_is_due(&need->regrowth));
}

static void drop_hung_newcomers(crew *self)
{
    double allowed = fmax(self->run->options.timeout, START_SECONDS);
    FOR_EACH_SEAT (one, &self->all) {
        if (one->state != SEAT_OUTSIDER || one->store_port || cv_now() - one->since <= allowed)
            continue;
        cv_set_error("made no progress in %g seconds (see --timeout)", allowed);
        lose(self, one, true);
    }
}

/* A worker that has exited with 0 while another needs a group had not finished, and is a loss. */
static void revoke_successes(crew *self)
{
    reports *found = &self->present->job.keepers.reports;
    if (!found->succeeded || !roster_has_ready_member(&self->group))
        return;
    found->succeeded = 0;
    self->group.has_loss = true;
    snprintf(self->loss, sizeof self->loss, "a worker exited with code 0 while the others trained");
    say("%s", self->loss);
    FOR_EACH_SEAT (one, &self->all) {
        if (one->state != SEAT_FINISHED)
            continue;
        backoff_note(&one->pause, 0, true);
        seat_enter(one, self->run->options.no_replace ? SEAT_ABANDONED : SEAT_EMPTY);
    }
}

static covey_status keep_staffed(crew *self)
{
    demand *need = &self->run->need;
    drop_hung_newcomers(self);
    if (self->present->version != need->version)
        staffing_reopen(&self->all);
    self->present->version = need->version;
    CV_TRY(staffing_match(&self->all, need->options->spares));
    CV_TRY(staffing_call(&self->all, false));
    return staffing_start_newcomers(&self->all);
}

static void follow_group(crew *self)
{
    keepers *all = &self->present->job.keepers;
    cv_run_request request = CV_REQUEST_NONE;
    for (seat *one; (one = roster_find_unreachable(&self->group));) {
        cv_set_error("on %s could not connect to the others",
                     seat_link(&self->all, one)->greeting.host);
        lose(self, one, true);
        self->group.has_loss = false;
    }
    int64_t least = stop_was_asked() ? 1 : least_workers(&self->run->options);
    bool was_short = crew_is_waiting(self);
    if (!(self->is_fixed && self->group.generation) &&
        roster_follow(&self->group, least, admits_outsiders(self)))
        request = CV_REQUEST_ADMIT;
    if (crew_is_waiting(self) && !was_short)
        say("waiting until there are %" PRId64 " workers, as --min-np asks", least);
    if (self->run->events.is_up && (self->is_closed || self->is_fixed) && needs_new_start(self))
        request = CV_REQUEST_RESIZE;
    if (all->request != request && !stop_was_asked())
        keepers_request(all, request);
}

static verdict judge_crew(crew *self)
{
    const reports *found = &self->present->job.keepers.reports;
    const launch_options *options = &self->run->options;
    bool has_loss = self->group.has_loss;
    if (self->faults >= MAX_FRUITLESS_TRIES)
        return cv_fail(VERDICT_FAILED, "%s; giving up after %d such faults without progress",
                       self->loss, self->faults);
    if (crew_is_waiting(self) && !stop_was_asked() &&
        (!admits_outsiders(self) || options->no_replace))
        return cv_fail(VERDICT_RESTART, "fewer workers are left than --min-np asks for");
    if (crew_is_waiting(self) && cv_now() - self->group.short_since > options->elastic_timeout)
        return cv_fail(VERDICT_RESTART, "the workers waited %g seconds for more (see --min-np)",
                       options->elastic_timeout);
    bool is_stuck = self->is_fixed || options->recovery == RECOVERY_RESTART ||
                    (!self->is_elastic && cv_now() - self->lost_at > SHOWING_SECONDS);
    if (has_loss && is_stuck)
        return cv_fail(VERDICT_RESTART, "%s", self->loss);
    if (crew_is_running(self))
        return VERDICT_NONE;
    if (found->succeeded && !has_loss)
        return VERDICT_DONE;
    /* A spare can go on from the checkpoint sooner than a new start could. */
    bool has_heir = admits_outsiders(self) && seats_in(&self->all, SEAT_OUTSIDER) > 0;
    if (has_heir && !found->succeeded && !self->was_own_fault)
        return VERDICT_NONE;
    return cv_fail(VERDICT_RESTART, "%s", self->loss);
}

verdict crew_follow(crew *self)
{
    covey_status status = COVEY_OK;
    seats_tidy(&self->all);
    if (!self->is_founded)
        status = found(self);
    else if (admits_outsiders(self))
        status = keep_staffed(self);
    if (status != COVEY_OK)
        return status == COVEY_ERR_RESTART ? VERDICT_RESTART : VERDICT_FAILED;
    if (!self->is_founded)
        return self->run->need.workers < least_workers(&self->run->options) ? VERDICT_RESIZE
                                                                            : VERDICT_NONE;
    revoke_successes(self);
    verdict result = judge_crew(self);
    if (result == VERDICT_NONE)
        follow_group(self);
    self->run->need.guests = staffing_guests(&self->all);
    return result;
}

bool crew_is_running(const crew *self)
{
    return seats_in(&self->all, SEAT_MEMBER) > 0;
}

bool crew_is_waiting(const crew *self)
{
    return self->group.short_since != 0;
}

/* A halt ends the waits of those that are not hung, who then come forward. */
bool crew_drop_hung(crew *self)
{
    if (self->is_fixed || !self->is_elastic || seats_in(&self->all, SEAT_MEMBER) < 2)
        return false;
    if (self->group.generation && !self->group.is_halted) {
        roster_halt(&self->group);
        return true;
    }
    bool has_dropped = false;
    for (seat *one; (one = roster_find_straggler(&self->group)); has_dropped = true) {
        cv_set_error("on %s made no progress in %g seconds (see --timeout), and is dropped",
                     seat_link(&self->all, one)->greeting.host, self->run->options.timeout);
        lose(self, one, true);
    }
    return has_dropped;
}

void crew_drop_outsiders(crew *self)
{
    FOR_EACH_SEAT (one, &self->all)
        if (one->state == SEAT_OUTSIDER ||
            (!one->is_guest && (one->state == SEAT_CALLED || one->state == SEAT_WAITING)))
            seat_vacate(&self->all, one);
}

void crew_close(crew *self)
{
    self->run->need.guests = 0;
    FOR_EACH_SEAT (one, &self->all)
        self->run->need.guests += one->is_guest;
    self->present->job.keepers.hear = NULL;
    seats_close(&self->all);
}
