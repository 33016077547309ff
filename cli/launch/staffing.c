#include "launch/staffing.h"

#include "console.h"
#include "launch/cause.h"
#include "launch/places.h"
#include "launch/remote.h"
#include "launch/resource_limits.h"

#include <sys/wait.h>

#define GUEST_SECONDS 5.0

static bool is_own(const seat *one)
{
    return !one->is_guest && !one->is_retired && one->state != SEAT_REMOVED;
}

/* Only a discovery script's slots are a limit. A member on a silent host stays while it works. */
static bool must_go(const seats *all, const seat *one)
{
    const host *place = seat_host(all, one);
    if (!place)
        return false;
    if (place->is_lost)
        return place->is_withdrawn || one->state != SEAT_MEMBER;
    return all->need->options->discovery_script && one->state == SEAT_MEMBER &&
           place->members > place->slots;
}

static void retire(seats *all, seat *one, int64_t *own, int64_t *members)
{
    host *place = seat_host(all, one);
    bool is_member = one->state == SEAT_MEMBER;
    if (place) {
        place->workers--;
        place->members -= is_member;
    }
    *own -= 1;
    *members -= is_member;
    seat_retire(all, one);
}

/* The youngest go first. */
covey_status staffing_match(seats *all, int64_t spares)
{
    int64_t wanted = all->need->workers;
    int64_t own = 0;
    int64_t members = 0;
    for (size_t i = 0; i < all->need->hosts.count; i++)
        all->need->hosts.data[i].members = 0;
    FOR_EACH_SEAT (one, all) {
        bool is_member = is_own(one) && one->state == SEAT_MEMBER;
        own += is_own(one);
        members += is_member;
        if (is_member && seat_host(all, one))
            seat_host(all, one)->members++;
    }
    for (size_t i = all->count; i-- > 0;)
        if (is_own(&all->data[i]) && must_go(all, &all->data[i]))
            retire(all, &all->data[i], &own, &members);
    for (size_t i = all->count; i-- > 0;) {
        seat *one = &all->data[i];
        if (is_own(one) &&
            (one->state == SEAT_MEMBER ? members > wanted
                                       : own - members > CV_MAX(wanted - members, 0) + spares))
            retire(all, one, &own, &members);
    }
    for (; own < wanted + spares; own++)
        CV_TRY(seats_add(all));
    return COVEY_OK;
}

void staffing_reopen(seats *all)
{
    FOR_EACH_SEAT (one, all)
        if (one->state == SEAT_ABANDONED)
            seat_enter(one, SEAT_EMPTY);
}

static bool has_other_host(const host_list *hosts, const host *one)
{
    for (const host *at = hosts->data; at < hosts->data + hosts->count; at++)
        if (at != one && !at->is_lost)
            return true;
    return false;
}

static covey_status miss_keeper(seats *all, seat *one, bool was_killed, bool is_founding)
{
    host *place = seat_host(all, one);
    backoff_note(&one->pause, 0, !was_killed);
    seat_vacate(all, one);
    if (was_killed || (place && place->is_lost))
        return COVEY_OK;
    if (place && !is_local(place->name) && has_other_host(&all->need->hosts, place)) {
        place->is_lost = true;
        demand_note_lost(all->need, place);
        return COVEY_OK;
    }
    cv_set_error("no worker could be started on %s", place ? place->name : own_host_name());
    add_start_cause(all->job);
    if (!is_founding)
        say("%s; the others train on", covey_last_error());
    return is_founding ? COVEY_ERR_RESTART : COVEY_OK;
}

covey_status staffing_call(seats *all, bool is_founding)
{
    FOR_EACH_SEAT (one, all) {
        int outcome = 0;
        if (one->state == SEAT_EMPTY && backoff_is_due(&one->pause)) {
            allow_open_files((int64_t)all->count);
            CV_TRY(seat_call(all, one));
        } else if (one->state == SEAT_CALLED && (!child_is_running(one->starter, &outcome) ||
                                                 cv_now() - one->since > START_SECONDS)) {
            output_serve(&all->job->output);
            CV_TRY(miss_keeper(all, one, WIFSIGNALED(outcome), is_founding));
        }
    }
    return COVEY_OK;
}

/* A keeper's fence is a folder that it has made, which shows that it may write in the run folder.
 */
void staffing_welcome(seats *all, keeper_link *link)
{
    char fence[CV_PATH_MAX];
    seat guest = {.state = SEAT_CALLED, .host = NO_HOST, .is_guest = true, .ticket = link->rank};
    if (link->greeting.rank < 0 && CV_PUSH(*all, guest) == COVEY_OK)
        allow_open_files((int64_t)all->count);
    seat *one = seats_find(all, link->rank);
    if (!one || one->state != SEAT_CALLED) {
        keeper_dismiss(link);
        return;
    }
    cv_folder_refresh(all->job->plan.folder->handle);
    memcpy(one->fence, link->greeting.fence, sizeof one->fence);
    if (cv_path(fence, "%s-%s", all->job->control, one->fence) == COVEY_OK &&
        cv_path_exists(fence)) {
        seat_enter(one, SEAT_WAITING);
        return;
    }
    say("a worker on %s is turned away, since it cannot write in the run folder",
        link->greeting.host);
    backoff_note(&one->pause, 0, true);
    seat_vacate(all, one);
}

bool staffing_is_complete(const seats *all, double waited)
{
    int64_t own = 0;
    int64_t guests = 0;
    FOR_EACH_SEAT (one, all) {
        own += one->state == SEAT_WAITING && !one->is_guest;
        guests += one->state == SEAT_WAITING && one->is_guest;
    }
    return own > 0 && own >= all->need->workers &&
           (guests >= all->need->guests || waited > GUEST_SECONDS);
}

static int64_t most_workers(const seats *all)
{
    return all->need->options->max_workers ? all->need->options->max_workers : MAX_WORKERS;
}

static int by_host(const void *a, const void *b)
{
    const seat *one = a;
    const seat *other = b;
    if (one->is_guest != other->is_guest)
        return one->is_guest - other->is_guest;
    return one->host != other->host ? one->host - other->host : one->ticket - other->ticket;
}

covey_status staffing_start_founders(seats *all, uint64_t *admitted)
{
    keeper_link **links;
    CV_TRY(CV_NEW(links, all->count));
    qsort(all->data, all->count, sizeof(seat), by_host);
    FOR_EACH_SEAT (one, all) {
        if (one->state != SEAT_WAITING || (int64_t)*admitted == most_workers(all))
            continue;
        links[(*admitted)++] = seat_link(all, one);
        one->seniority = *admitted;
        one->is_founder = true;
        seat_enter(one, SEAT_MEMBER);
    }
    covey_status status = places_start_together(&all->job->keepers, links, *admitted);
    free(links);
    return status;
}

covey_status staffing_start_newcomers(seats *all)
{
    FOR_EACH_SEAT (one, all) {
        if (one->state != SEAT_WAITING)
            continue;
        CV_TRY(places_start_newcomer(&all->job->keepers, seat_link(all, one)));
        seat_enter(one, SEAT_OUTSIDER);
    }
    return COVEY_OK;
}

bool staffing_could_grow(const seats *all)
{
    int64_t members = (int64_t)seats_in(all, SEAT_MEMBER);
    bool is_short = members - staffing_guests(all) < all->need->workers;
    return (is_short && !all->need->options->no_replace) ||
           (seats_in(all, SEAT_WAITING) > 0 && members < most_workers(all));
}

int64_t staffing_guests(const seats *all)
{
    int64_t count = 0;
    FOR_EACH_SEAT (one, all)
        count += one->is_guest && one->state == SEAT_MEMBER;
    return count;
}
