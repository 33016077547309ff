#include "launch/roster.h"

#include "io/io.h"

static void tell_members(const roster *self, cv_message_kind kind, const char *text)
{
    FOR_EACH_SEAT (one, self->all) {
        keeper_link *link = one->state == SEAT_MEMBER ? seat_link(self->all, one) : NULL;
        if (link)
            channel_send(&link->channel, kind, text);
    }
}

void roster_halt(roster *self)
{
    if (self->is_halted || self->generation == 0)
        return;
    self->is_halted = true;
    tell_members(self, CV_MESSAGE_HALT, cv_decimal_of((int64_t)self->generation).text);
}

void roster_take_standing(roster *self, seat *from, const char *text)
{
    uint64_t words[4];
    for (size_t i = 0; i < CV_COUNT(words); i++)
        words[i] = strtoull(text, (char **)&text, 10);
    if (words[0] != self->generation || from->state != SEAT_MEMBER)
        return;
    from->has_reported = true;
    if (words[1] > self->agreements) {
        self->agreements = words[1];
        self->flags = words[2];
    }
    if (words[3])
        roster_halt(self);
}

static bool is_ready(const seat *one)
{
    return one->store_port != 0;
}

static bool has_reported(const seat *one)
{
    return one->has_reported;
}

/* A member of which that is not true, or NULL. */
static seat *find_exception(const roster *self, bool (*holds)(const seat *one))
{
    FOR_EACH_SEAT (one, self->all)
        if (one->state == SEAT_MEMBER && !holds(one))
            return one;
    return NULL;
}

static bool is_unready(const seat *one)
{
    return !is_ready(one);
}

bool roster_has_ready_member(const roster *self)
{
    return find_exception(self, is_unready) != NULL;
}

seat *roster_find_straggler(const roster *self)
{
    bool (*is_done)(const seat *) = self->is_settled || !self->generation ? is_ready : has_reported;
    FOR_EACH_SEAT (one, self->all)
        if (one->state == SEAT_MEMBER && is_done(one))
            return find_exception(self, is_done);
    return NULL;
}

/* A new group's first act is an agreement. */
seat *roster_find_unreachable(const roster *self)
{
    bool has_old = false;
    seat *found = NULL;
    if (!self->is_settled || self->agreements > 0 || self->has_loss)
        return NULL;
    FOR_EACH_SEAT (one, self->all) {
        has_old |= one->state == SEAT_MEMBER && !one->is_new;
        found = one->state == SEAT_MEMBER && one->is_new ? one : found;
    }
    return has_old ? found : NULL;
}

/* Counts the outsiders for which the group has room, the launcher's own first. */
static int64_t take_outsiders(roster *self, bool admits)
{
    const demand *need = self->all->need;
    int64_t own_room = need->workers;
    int64_t room = need->options->max_workers ? need->options->max_workers : MAX_WORKERS;
    int64_t taken = 0;
    FOR_EACH_SEAT (one, self->all) {
        bool stays = one->state == SEAT_MEMBER && !one->is_retired;
        room -= stays;
        own_room -= stays && !one->is_guest;
    }
    for (int takes_guests = 0; takes_guests < 2; takes_guests++) {
        FOR_EACH_SEAT (one, self->all) {
            if (one->state != SEAT_OUTSIDER || !is_ready(one) || one->is_guest != takes_guests ||
                taken >= (takes_guests ? room : CV_MIN(room, own_room)))
                continue;
            taken++;
            if (!admits)
                continue;
            seat_enter(one, SEAT_MEMBER);
            one->is_new = true;
            one->seniority = ++self->admitted;
        }
    }
    return taken;
}

static int by_seniority(const void *a, const void *b)
{
    return cv_compare_uint64(&((const seat *)a)->seniority, &((const seat *)b)->seniority);
}

/* A member on the launcher's host takes the address by which one from elsewhere has come. */
static const channel *find_far_member(const roster *self)
{
    const channel *found = NULL;
    FOR_EACH_SEAT (one, self->all)
        if (one->state == SEAT_MEMBER && (!found || !is_on_network(found)))
            found = &seat_link(self->all, one)->channel;
    return found;
}

static void issue(roster *self)
{
    char prefix[RANDOM_NAME_BYTES] = "covey";
    size_t workers = seats_in(self->all, SEAT_MEMBER);
    const channel *far = find_far_member(self);
    const channel *first = NULL;
    int rank = 0;
    int port = 0;
    random_name(prefix);
    *self =
        (roster){.all = self->all, .generation = self->generation + 1, .admitted = self->admitted};
    /* Requests travel ahead of the places, so no worker sees this one in the new group. */
    if (self->all->job->keepers.request == CV_REQUEST_ADMIT)
        keepers_request(&self->all->job->keepers, CV_REQUEST_NONE);
    qsort(self->all->data, self->all->count, sizeof(seat), by_seniority);
    FOR_EACH_SEAT (one, self->all) {
        if (one->state != SEAT_MEMBER)
            continue;
        char own[ADDRESS_BYTES];
        char store[ADDRESS_BYTES];
        char text[2 * ADDRESS_BYTES + 128];
        channel *to = &seat_link(self->all, one)->channel;
        first = first ? first : to;
        port = port ? port : one->store_port;
        find_address(to, far, own);
        find_address(first, to, store);
        snprintf(text, sizeof text, "%" PRIu64 " %d %zu %s %s %d %s", self->generation, rank++,
                 workers, own, store, port, prefix);
        channel_send(to, CV_MESSAGE_ROSTER, text);
        one->has_reported = false;
        one->store_port = 0;
    }
}

bool roster_follow(roster *self, int64_t least, bool admits_outsiders)
{
    int64_t outsiders = admits_outsiders ? take_outsiders(self, false) : 0;
    if (self->generation && !self->is_halted)
        return outsiders > 0;
    if (self->is_halted && !self->is_settled && !find_exception(self, has_reported)) {
        char text[72];
        snprintf(text, sizeof text, "%" PRIu64 " %" PRIu64 " %" PRIu64, self->generation,
                 self->agreements, self->flags);
        tell_members(self, CV_MESSAGE_OUTCOME, text);
        self->is_settled = true;
    }
    if (find_exception(self, is_ready) || roster_find_unreachable(self))
        return false;
    int64_t members = (int64_t)seats_in(self->all, SEAT_MEMBER);
    if (members + outsiders < least) {
        self->short_since = self->short_since != 0 || members == 0 ? self->short_since : cv_now();
        return false;
    }
    FOR_EACH_SEAT (one, self->all)
        one->is_new = false;
    if (outsiders)
        take_outsiders(self, true);
    issue(self);
    return false;
}
