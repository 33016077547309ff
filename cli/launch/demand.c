#include "launch/demand.h"

#include "console.h"
#include "launch/children.h"
#include "launch/probe.h"
#include "signals.h"

#define POLL_SECONDS 0.01
/* The pauses between probes start at 4 seconds. */
#define FIRST_PROBE_FAILURES 5

int64_t demand_slots(const demand *self)
{
    int64_t slots = 0;
    for (size_t i = 0; i < self->hosts.count; i++)
        slots += self->hosts.data[i].is_lost ? 0 : self->hosts.data[i].slots;
    return slots;
}

static bool is_silent(const host *one)
{
    return one->is_lost && !one->is_withdrawn;
}

static int64_t workers_to_be_had(const demand *self)
{
    bool has_lost = false;
    if (self->script.script)
        return CV_MIN(demand_slots(self), self->wanted);
    for (size_t i = 0; i < self->hosts.count; i++)
        has_lost |= self->hosts.data[i].is_lost;
    return has_lost ? CV_MAX(hosts_workers_left(&self->hosts, self->wanted), 1) : self->wanted;
}

/* A script that fails at first is likely to be wrong, and one that fails later to be unlucky. */
static covey_status ask_script_first(demand *self)
{
    while (!self->script.has_answered && !stop_was_asked()) {
        CV_TRY(discovery_follow(&self->script, &self->hosts, &(bool){false}));
        cv_sleep(POLL_SECONDS);
    }
    return COVEY_OK;
}

covey_status demand_open(demand *self, const launch_options *options, monitor *events)
{
    *self = (demand){
        .options = options,
        .events = events,
        .wanted = options->workers,
        .script = {.script = options->discovery_script, .default_slots = options->slots_per_host}};
    covey_status status;
    if (options->discovery_script) {
        self->wanted = options->max_workers ? options->max_workers : MAX_WORKERS;
        status = ask_script_first(self);
    } else {
        status = hosts_find(options->hostfile, options->host_words, &self->hosts);
    }
    /* One worker stays on this host, so it can do without an allocation that cannot be read. */
    if (status != COVEY_OK && !may_leave_host(options)) {
        self->hosts.count = 0;
        status = COVEY_OK;
    }
    self->workers = workers_to_be_had(self);
    return status;
}

void demand_close(demand *self)
{
    discovery_close(&self->script);
    child_discard(&self->probe, 0);
    children_await_discarded();
    hosts_free(&self->hosts);
}

static void follow_script(demand *self)
{
    bool has_taken_away = false;
    bool was_running = self->script.child != 0;
    covey_status status = discovery_follow(&self->script, &self->hosts, &has_taken_away);
    if (status != COVEY_OK && !self->has_warned)
        say("warning: %s; the hosts stay as they are", covey_last_error());
    if (status != COVEY_OK || !was_running || self->script.child) {
        self->has_warned |= status != COVEY_OK;
        return;
    }
    self->has_warned = false;
    int64_t workers = workers_to_be_had(self);
    self->version += has_taken_away || workers != self->workers;
    if (workers == self->workers)
        return;
    say("the hosts have changed, and now have room for %" PRId64 " worker%s", workers,
        workers == 1 ? "" : "s");
    json_int_t guests = self->guests;
    monitor_log(self->events, "resize",
                json_pack("{sI sI}", "from", guests + self->workers, "to", guests + workers));
    self->workers = workers;
}

static void take_probe(demand *self, int outcome)
{
    host *one = &self->hosts.data[self->probed];
    child_discard(&self->probe, 0);
    if (outcome != 0 || !is_silent(one)) {
        backoff_note(&self->probing, 0, true);
        return;
    }
    say("the host %s answers again", one->name);
    one->is_lost = false;
    /* Without slots, its share is as large as another host's. */
    for (size_t i = 0; i < self->hosts.count; i++)
        one->workers = CV_MAX(one->workers, one->slots ? 0 : self->hosts.data[i].workers);
    int64_t workers = workers_to_be_had(self);
    self->version += workers > self->workers;
    self->workers = CV_MAX(self->workers, workers);
}

/* They are tried in turn, for as long as the run is short of workers. */
static void follow_lost_hosts(demand *self)
{
    int outcome = 0;
    if (self->probe && !child_is_running(self->probe, &outcome))
        take_probe(self, outcome);
    if (self->probe || self->options->no_replace || self->workers >= self->wanted ||
        !backoff_is_due(&self->probing))
        return;
    for (size_t i = 0; i < self->hosts.count && !self->probe; i++) {
        self->probed = (self->probed + 1) % self->hosts.count;
        const host *one = &self->hosts.data[self->probed];
        pid_t probe = is_silent(one) ? probe_start(self->options, self->events->folder, *one) : 0;
        self->probe = CV_MAX(probe, 0);
    }
}

void demand_follow(demand *self)
{
    if (self->script.script)
        follow_script(self);
    follow_lost_hosts(self);
    children_tidy();
}

covey_status demand_await(demand *self, int64_t least)
{
    if (self->workers < least)
        say("waiting for hosts: they have room for %" PRId64 " of %" PRId64 " workers",
            self->workers, least);
    for (double began = cv_now(); self->workers < least && !stop_was_asked();) {
        if (cv_now() - began > self->options->elastic_timeout)
            return cv_fail(COVEY_ERR_IO,
                           "the hosts have room for %" PRId64 " of the %" PRId64
                           " workers that the run needs, after %g seconds (see --elastic-timeout)",
                           self->workers, least, self->options->elastic_timeout);
        cv_sleep(POLL_SECONDS);
        demand_follow(self);
    }
    return COVEY_OK;
}

void demand_note_lost(demand *self, const host *lost)
{
    say("the host %s does not answer, and is dropped", lost->name);
    monitor_log(self->events, "host_lost", json_pack("{ss}", "host", lost->name));
    self->workers = workers_to_be_had(self);
    self->probing = (backoff){.failures = FIRST_PROBE_FAILURES};
    backoff_note(&self->probing, 0, true);
}
