/* A group's life, and the one path by which its messages reach the backend. */
#include "group/internal.h"

#include "base/base.h"
#include "control/control.h"
#include "group/cuda/link.h"
#include "io/io.h"

#include <unistd.h>

#define DEFAULT_TIMEOUT 600.0

/* Notes a backend's failure, so that later calls fail at once and the launcher learns of it. */
static covey_status check(covey_group *group, covey_status status)
{
    if (status == COVEY_OK)
        return COVEY_OK;
    if (status == COVEY_ERR_WORKER_LOST && !group->backend.shrink)
        status = COVEY_ERR_RESTART;
    if (status == COVEY_ERR_RESTART)
        cv_control_ask_restart();
    group->failure = status;
    const char *cause = group->backend.error ? group->backend.error(group->backend.context) : NULL;
    return cv_fail(status, "worker %d of %d cannot reach its group: %s", group->rank,
                   group->workers, cause ? cause : "the backend failed");
}

covey_status cv_group_check(const covey_group *group)
{
    if (group->failure == COVEY_OK)
        return COVEY_OK;
    return cv_fail(group->failure, "worker %d: the group has failed and not recovered",
                   group->rank);
}

static void queue(covey_group *group, cv_messages *list, int peer, void *data, size_t bytes)
{
    covey_message message = {peer, data, bytes};
    if (bytes && CV_PUSH(*list, message) != COVEY_OK)
        group->failure = COVEY_ERR_MEMORY;
}

void cv_group_send(covey_group *group, int peer, const void *data, size_t bytes)
{
    queue(group, &group->sends, peer, (void *)data, bytes);
    group->bytes_sent += bytes;
    group->messages_sent += bytes > 0;
}

void cv_group_receive(covey_group *group, int peer, void *data, size_t bytes)
{
    queue(group, &group->receives, peer, data, bytes);
}

covey_status cv_group_start(covey_group *group, int tag, cv_transfer *transfer)
{
    const covey_backend *backend = &group->backend;
    size_t sends = group->sends.count;
    size_t receives = group->receives.count;
    group->sends.count = 0;
    group->receives.count = 0;
    CV_TRY(cv_group_check(group));
    if (sends + receives == 0)
        return COVEY_OK;
    CV_TRY(check(group, backend->start(backend->context, tag, group->sends.data, sends,
                                       group->receives.data, receives, &transfer->batch)));
    transfer->is_open = true;
    transfer->next = group->open;
    group->open = transfer;
    return COVEY_OK;
}

static void close_transfer(covey_group *group, cv_transfer *transfer)
{
    cv_transfer **link = &group->open;
    while (*link != transfer)
        link = &(*link)->next;
    *link = transfer->next;
    transfer->is_open = false;
}

covey_status cv_group_wait(covey_group *group, cv_transfer *transfer)
{
    if (!transfer->is_open)
        return COVEY_OK;
    close_transfer(group, transfer);
    /* A group that is beyond repair is not waited for twice, and stays beyond repair. */
    bool hopeless = group->failure == COVEY_ERR_RESTART;
    covey_status status =
        group->backend.wait(group->backend.context, transfer->batch, hopeless ? 0 : group->timeout);
    return hopeless ? COVEY_ERR_RESTART : check(group, status);
}

covey_status cv_group_test(covey_group *group, cv_transfer *transfer)
{
    if (!transfer->is_open || group->failure != COVEY_OK)
        return cv_group_check(group);
    bool done = false;
    covey_status status = group->backend.test(group->backend.context, transfer->batch, &done);
    if (status != COVEY_OK || done)
        close_transfer(group, transfer);
    return check(group, status);
}

covey_status cv_group_transfer(covey_group *group)
{
    CV_TRY(cv_group_start(group, CV_COLLECTIVE_TAG, &group->blocking));
    return cv_group_wait(group, &group->blocking);
}

covey_status covey_group_agree(covey_group *group, uint32_t *flags)
{
    CV_TRY(cv_group_check(group));
    return check(group, group->backend.agree(group->backend.context, group->timeout, flags));
}

static covey_status learn_members(covey_group *group)
{
    cv_member self = {.pid = getpid()};
    gethostname(self.host, sizeof self.host - 1);
    CV_TRY(covey_group_allgather(group, &self, sizeof self, group->members));
    cv_names names = {0};
    covey_status status = COVEY_OK;
    for (int w = 0; status == COVEY_OK && w < group->workers; w++) {
        uint32_t number = 0;
        status = cv_names_add(&names, group->members[w].host, &number);
        group->members[w].host_number = (int)number;
    }
    group->hosts = (int)names.offsets.count;
    cv_names_free(&names);
    return status;
}

covey_status covey_group_recover(covey_group *group)
{
    while (group->failure == COVEY_ERR_WORKER_LOST && group->open)
        cv_group_wait(group, group->open);
    if (group->failure != COVEY_ERR_WORKER_LOST)
        return cv_group_check(group);
    covey_status status;
    do {
        group->failure = COVEY_OK;
        group->generation++;
        status = check(group, group->backend.shrink(group->backend.context, group->timeout,
                                                    &group->rank, &group->workers));
        CV_THEN(status, learn_members(group));
    } while (status == COVEY_ERR_WORKER_LOST);
    return status;
}

/* MPI may end the process when it cannot start, and the launcher has to know that it was MPI. */
static covey_status choose_backend(covey_backend *backend)
{
    cv_control_send(CV_MESSAGE_JOINING, "");
    covey_status status = cv_backend_choose(backend);
    if (status != COVEY_ERR_RESTART)
        cv_control_send(CV_MESSAGE_JOINED, "");
    return status;
}

static covey_status adopt_backend(covey_group *group, const covey_backend *given)
{
    covey_backend *backend = &group->backend;
    CV_TRY(given ? cv_options_read(given, sizeof *backend, backend) : choose_backend(backend));
    if (!backend->start || !backend->test || !backend->wait || !backend->agree)
        return cv_fail(COVEY_ERR_ARGUMENT, "a backend needs start, test, wait and agree");
    if (backend->rank < 0 || backend->rank >= backend->workers)
        return cv_fail(COVEY_ERR_ARGUMENT, "a backend gives rank %d among %d workers",
                       backend->rank, backend->workers);
    group->rank = backend->rank;
    group->workers = backend->workers;
    return COVEY_OK;
}

static covey_status set_up(covey_group *group, const covey_group_options *options)
{
    CV_TRY(adopt_backend(group, options->backend));
    if (options->threads < 0 || options->threads > COVEY_MAX_THREADS || !(options->timeout >= 0))
        return cv_fail(COVEY_ERR_ARGUMENT,
                       "a group takes 0 to %d threads and a timeout of 0 or more",
                       COVEY_MAX_THREADS);
    const char *launcher_timeout = getenv(CV_ENV_TIMEOUT);
    group->timeout = options->timeout;
    if (group->timeout == 0)
        group->timeout = launcher_timeout ? (double)strtol(launcher_timeout, NULL, 10) : 0;
    if (group->timeout <= 0)
        group->timeout = DEFAULT_TIMEOUT;

    CV_TRY(CV_NEW(group->members, (size_t)group->workers));
    covey_status status = learn_members(group);
    CV_TRY(status == COVEY_ERR_WORKER_LOST ? covey_group_recover(group) : status);
    int on_this_host = 1;
    for (int w = 0; w < group->workers; w++)
        on_this_host += w != group->rank && cv_group_shares_host(group, w);
    int share = cv_cpu_cores() / on_this_host;
    group->threads =
        options->threads ? options->threads : CV_MIN(CV_MAX(share, 1), COVEY_MAX_THREADS);
    return cv_pool_create(group->threads, &group->pool);
}

covey_status covey_group_create(const covey_group_options *given, covey_group **result)
{
    covey_group_options options = COVEY_GROUP_OPTIONS_INIT;
    CV_TRY(cv_options_read(given, sizeof options, &options));
    covey_group *group;
    CV_TRY(CV_NEW(group, 1));
    covey_status status = set_up(group, &options);
    if (status == COVEY_OK)
        *result = group;
    else
        covey_group_destroy(group);
    return status;
}

covey_status covey_group_finish(covey_group *group)
{
    CV_TRY(cv_group_check(group));
    if (group->backend.finish)
        cv_control_set_busy(false);
    return group->backend.finish ? check(group, group->backend.finish(group->backend.context))
                                 : COVEY_OK;
}

void covey_group_destroy(covey_group *group)
{
    if (!group)
        return;
    cv_gpu_link_destroy(group->gpu_link);
    cv_pool_destroy(group->pool);
    if (group->backend.destroy)
        group->backend.destroy(group->backend.context);
    free(group->members);
    free(group->sends.data);
    free(group->receives.data);
    free(group->scratch.data);
    free(group->tree.data);
    free(group);
}

int covey_group_rank(const covey_group *group)
{
    return group->rank;
}

int covey_group_workers(const covey_group *group)
{
    return group->workers;
}

int cv_group_threads(const covey_group *group)
{
    return group->threads;
}

cv_pool *cv_group_pool(const covey_group *group)
{
    return group->pool;
}

double cv_group_timeout(const covey_group *group)
{
    return group->timeout;
}

covey_status cv_group_failure(const covey_group *group)
{
    return group->failure;
}

uint64_t cv_group_generation(const covey_group *group)
{
    return group->generation;
}

const cv_member *cv_group_members(const covey_group *group)
{
    return group->members;
}

int cv_group_hosts(const covey_group *group)
{
    return group->hosts;
}

cv_traffic cv_group_traffic(const covey_group *group)
{
    return (cv_traffic){.bytes = group->bytes_sent, .messages = group->messages_sent};
}

int cv_group_take_tag(covey_group *group)
{
    return 1 + (int)(group->tags_taken++ % COVEY_MAX_TAG);
}
