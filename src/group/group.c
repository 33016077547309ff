/* Creating, recovering and ending a group. */
#include "group/group.h"

#include "control/control.h"
#include "group/internal.h"
#include "group/parcels.h"

#define DEFAULT_TIMEOUT 600.0

static covey_status take_place(covey_group *group, int rank, int workers)
{
    if (rank < 0 || rank >= workers)
        return cv_fail(COVEY_ERR_ARGUMENT, "a backend gives rank %d among %d workers", rank,
                       workers);
    group->rank = rank;
    group->workers = workers;
    return COVEY_OK;
}

covey_status covey_group_recover(covey_group *group)
{
    const covey_backend *backend = &group->backend;
    while (group->failure == COVEY_ERR_WORKER_LOST && group->open)
        cv_group_wait(group, group->open);
    if (group->failure != COVEY_ERR_WORKER_LOST)
        return cv_group_check(group);
    covey_status status;
    do {
        int rank = group->rank;
        int workers = group->workers;
        group->failure = COVEY_OK;
        group->membership.generation++;
        status = cv_group_note(group,
                               backend->shrink(backend->context, group->timeout, &rank, &workers));
        CV_THEN(status, take_place(group, rank, workers));
        CV_THEN(status, cv_group_learn_members(group));
    } while (status == COVEY_ERR_WORKER_LOST);
    return status;
}

bool cv_group_is_elastic(const covey_group *group)
{
    return group->backend.shrink != NULL;
}

covey_status cv_group_reopen(covey_group *group)
{
    group->failure = COVEY_ERR_WORKER_LOST;
    return cv_fail(COVEY_ERR_WORKER_LOST, "workers are joining, so the group is formed anew");
}

void cv_group_mark_newcomer(covey_group *group)
{
    group->is_newcomer = true;
}

void cv_group_apply(covey_group *group)
{
    if (!group->is_newcomer)
        return;
    group->is_newcomer = false;
    group->agreed_rank = CV_NO_RANK;
    group->agreed_workers = 0;
    group->failure = COVEY_ERR_WORKER_LOST;
}

bool cv_group_is_newcomer(const covey_group *group)
{
    return group->is_newcomer;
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
    return take_place(group, backend->rank, backend->workers);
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

    group->membership.generation = 1;
    group->agreed_rank = CV_NO_RANK;
    covey_status status = cv_group_learn_members(group);
    CV_TRY(status == COVEY_ERR_WORKER_LOST ? covey_group_recover(group) : status);
    int on_this_host = 1;
    for (int peer = 0; peer < group->workers; peer++)
        on_this_host += peer != group->rank && cv_share_host(&group->membership, peer, group->rank);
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
    if (!group->backend.finish)
        return COVEY_OK;
    cv_control_set_busy(false);
    return cv_group_note(group, group->backend.finish(group->backend.context));
}

void covey_group_destroy(covey_group *group)
{
    if (!group)
        return;
    cv_gpu_link_destroy(group->gpu_link);
    cv_pool_destroy(group->pool);
    if (group->backend.destroy)
        group->backend.destroy(group->backend.context);
    free(group->membership.members.data);
    free(group->membership.left.data);
    free(group->membership.joined.data);
    free(group->sends.data);
    free(group->receives.data);
    cv_parcels_free(group);
    free(group->offers.data);
    free(group->scratch.data);
    free(group->counts.data);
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

const cv_membership *cv_group_membership(const covey_group *group)
{
    return &group->membership;
}

cv_traffic cv_group_traffic(const covey_group *group)
{
    return (cv_traffic){.bytes = group->bytes_sent, .messages = group->messages_sent};
}
