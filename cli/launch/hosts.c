#include "launch/hosts.h"

#include <limits.h>
#include <unistd.h>

const char *own_host_name(void)
{
    static char name[HOST_NAME_MAX + 1];
    gethostname(name, sizeof name - 1);
    return name;
}

covey_status hosts_add(host_list *hosts, const char *name, int64_t slots, const char *extras)
{
    host added = {.slots = slots};
    CV_TRY(CV_ARENA_COPY(&hosts->arena, added.name, name));
    CV_TRY(CV_ARENA_COPY(&hosts->arena, added.extras, extras));
    return CV_PUSH(*hosts, added);
}

void hosts_free(host_list *hosts)
{
    free(hosts->data);
    cv_arena_free(&hosts->arena);
}

void hosts_place(host_list *hosts, int64_t workers)
{
    int64_t alive = 0;
    int64_t open_ended = 0;
    for (host *at = hosts->data; at < hosts->data + hosts->count; at++) {
        at->workers = at->is_lost ? 0 : CV_MIN(at->slots, workers);
        workers -= at->workers;
        alive += !at->is_lost;
        open_ended += !at->is_lost && at->slots == 0;
    }
    int64_t takers = open_ended ? open_ended : alive;
    for (host *at = hosts->data; takers && at < hosts->data + hosts->count; at++) {
        if (at->is_lost || (open_ended && at->slots))
            continue;
        int64_t share = (workers + takers - 1) / takers;
        at->workers += share;
        workers -= share;
        takers--;
    }
    for (host *at = hosts->data; at < hosts->data + hosts->count; at++)
        at->has_served |= at->workers > 0;
}

int64_t hosts_workers_left(const host_list *hosts, int64_t wanted)
{
    int64_t room = 0;
    for (const host *at = hosts->data; at < hosts->data + hosts->count; at++)
        room += at->is_lost ? 0 : CV_MAX(at->workers, at->slots);
    return CV_MIN(room, wanted);
}

covey_status hosts_write(const host_list *hosts, bool for_open_mpi, int fd)
{
    for (const host *at = hosts->data; at < hosts->data + hosts->count; at++)
        if (at->workers && dprintf(fd, "%s%s%" PRId64 "%s\n", at->name,
                                   for_open_mpi ? " slots=" : ":", at->workers, at->extras) < 0)
            return cv_fail_errno(COVEY_ERR_IO, "cannot write the list of hosts");
    return COVEY_OK;
}
