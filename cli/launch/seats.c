#include "launch/seats.h"

#include "console.h"
#include "launch/remote.h"

#include "io/io.h"

#include <unistd.h>

/* A keeper gets this long to end its worker, since only it knows what else that has started. */
#define KEEPER_SECONDS 1.0

static bool has_keeper(const seat *one)
{
    return one->state >= SEAT_CALLED && one->state <= SEAT_MEMBER;
}

seat *seats_find(const seats *self, int ticket)
{
    FOR_EACH_SEAT (one, self)
        if (has_keeper(one) && one->ticket == ticket)
            return one;
    return NULL;
}

size_t seats_in(const seats *self, seat_state state)
{
    size_t count = 0;
    FOR_EACH_SEAT (one, self)
        count += one->state == state;
    return count;
}

keeper_link *seat_link(const seats *self, const seat *one)
{
    return has_keeper(one) ? keepers_find(&self->job->keepers, one->ticket) : NULL;
}

host *seat_host(const seats *self, const seat *one)
{
    return one->host == NO_HOST ? NULL : &self->need->hosts.data[one->host];
}

void seat_enter(seat *one, seat_state state)
{
    one->state = state;
    one->since = cv_now();
}

/* As hosts_place does: a free slot in order, and else in turn. */
static int choose_host(const host_list *hosts)
{
    int best = NO_HOST;
    int64_t least = INT64_MAX;
    for (size_t i = 0; i < hosts->count; i++) {
        const host *one = &hosts->data[i];
        int64_t load = one->workers - one->slots + (one->slots ? MAX_WORKERS : 0);
        if (one->workers < one->slots)
            load = 0;
        else
            load++;
        if (!one->is_lost && load < least) {
            least = load;
            best = (int)i;
        }
    }
    return best;
}

covey_status seats_add(seats *self)
{
    launch_options options = *self->need->options;
    options.workers = self->need->wanted;
    seat added = {.host = spans_hosts(&options) ? choose_host(options.hosts) : NO_HOST};
    host *chosen = seat_host(self, &added);
    if (!chosen && (spans_hosts(&options) || options.discovery_script))
        return COVEY_OK;
    if (chosen) {
        chosen->workers++;
        chosen->has_served = true;
    }
    return CV_PUSH(*self, added);
}

covey_status seat_call(seats *self, seat *one)
{
    const host *place = seat_host(self, one);
    one->ticket = self->job->keepers.tickets++;
    pid_t starter = child_start();
    if (starter < 0)
        return cv_fail_errno(COVEY_ERR_IO, "cannot start a worker");
    if (starter == 0) {
        cv_decimal ticket = cv_decimal_of(one->ticket);
        const char *words[] = {"keeper", self->job->workers_control, ticket.text, NULL};
        output_attach(&self->job->output);
        _exit(conclude(become_covey_on(place ? place->name : NULL, words)));
    }
    one->starter = starter;
    seat_enter(one, SEAT_CALLED);
    return COVEY_OK;
}

void seat_vacate(seats *self, seat *one)
{
    char fence[CV_PATH_MAX];
    keeper_link *link = seat_link(self, one);
    if (one->fence[0] && cv_path(fence, "%s-%s", self->job->control, one->fence) == COVEY_OK)
        control_folder_remove(fence);
    if (link)
        keeper_dismiss(link);
    child_discard(&one->starter, link ? KEEPER_SECONDS : 0);
    seat_state state = one->is_guest || one->is_retired ? SEAT_REMOVED : SEAT_EMPTY;
    *one = (seat){.host = one->host, .pause = one->pause};
    seat_enter(one, state);
}

void seat_retire(seats *self, seat *one)
{
    keeper_link *link = seat_link(self, one);
    one->is_retired = true;
    if (one->state == SEAT_MEMBER && link)
        keeper_request(link, CV_REQUEST_LEAVE);
    else
        seat_vacate(self, one);
}

void seats_tidy(seats *self)
{
    size_t kept = 0;
    for (size_t i = 0; i < self->need->hosts.count; i++)
        self->need->hosts.data[i].workers = 0;
    FOR_EACH_SEAT (one, self) {
        if (one->state == SEAT_REMOVED)
            continue;
        if (one->host != NO_HOST && !one->is_retired)
            seat_host(self, one)->workers++;
        self->data[kept++] = *one;
    }
    self->count = kept;
}

void seats_close(seats *self)
{
    FOR_EACH_SEAT (one, self)
        seat_vacate(self, one);
    free(self->data);
    self->data = NULL;
    self->count = self->capacity = 0;
}
