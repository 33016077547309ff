/* Deals out a host's GPUs, and chooses the transport between them. */
#include "group/cuda/link.h"

#include "control/control.h"
#include "group/cuda/transports.h"

#include <assert.h>

covey_status cv_group_choose_gpu(covey_group *group, cv_gpu_choice *choice)
{
    const cv_membership *record = &group->membership;
    int gpus = 0;
    covey_status status = cv_gpu_count(&gpus);
    if (status != COVEY_OK && record->hosts > 1)
        cv_set_error("%s: %s", record->members.data[group->rank].host, covey_last_error());
    CV_TRY(cv_group_share_failure(group, status));
    int before = 0;
    int on_host = 0;
    for (int peer = 0; peer < group->workers; peer++) {
        on_host += cv_share_host(record, peer, group->rank);
        before += peer < group->rank && cv_share_host(record, peer, group->rank);
    }
    gpus = CV_MAX(gpus, 1);
    choice->gpu = before % gpus;
    choice->sharers = (on_host - choice->gpu + gpus - 1) / gpus;
    return COVEY_OK;
}

/* What a worker's environment asks for. The highest value in the group applies to all. */
typedef enum wish {
    WISH_NONE,
    WISH_NCCL,
    WISH_PINNED
} wish;

typedef struct offer {
    unsigned char uuid[16];
    wish wish;
} offer;

void cv_gpu_link_destroy(cv_gpu_link *link)
{
    if (!link)
        return;
    cv_nccl_abort(link);
    cv_gpu_queue_destroy(link->queue);
    free(link->sends.data);
    free(link->receives.data);
    free(link->watches.data);
    free(link);
}

static covey_status set_up(cv_gpu_link *link, int gpu)
{
    const cv_nccl *(*open)(void);
    CV_TRY(cv_gpu_find("covey_gpu_nccl", &open));
    link->nccl = open();
    CV_TRY(
        cv_gpu_queue_create((cv_gpu_queue_options){.gpu = gpu, .is_urgent = true}, &link->queue));
    return CV_GPU_NEW(link->queue, CV_GPU_PINNED, link->pinned, 2 * CV_GPU_PINNED_BYTES);
}

/* A communicator belongs to one GPU, so a worker that turns to another needs a new link. */
static covey_status provide_link(covey_group *group, int gpu, cv_gpu_link **unused)
{
    cv_gpu_link *link;
    if (group->gpu_link && cv_gpu_of(group->gpu_link->queue) == gpu)
        return COVEY_OK;
    CV_TRY(CV_NEW(link, 1));
    covey_status status = set_up(link, gpu);
    *unused = status == COVEY_OK ? group->gpu_link : link;
    if (status == COVEY_OK)
        group->gpu_link = link;
    return status;
}

static covey_status make_offer(cv_gpu_link *link, offer *mine)
{
    cv_gpu_info info;
    const char *text = getenv(CV_ENV_GPU_TRANSPORT);
    CV_TRY(cv_gpu_describe(link->queue, &info));
    memcpy(mine->uuid, info.uuid, sizeof mine->uuid);
    if (!text || !*text)
        mine->wish = WISH_NONE;
    else if (strcmp(text, "nccl") == 0)
        mine->wish = WISH_NCCL;
    else if (strcmp(text, "pinned") == 0)
        mine->wish = WISH_PINNED;
    else
        return cv_fail(COVEY_ERR_ARGUMENT, CV_ENV_GPU_TRANSPORT " is \"%s\"; use nccl or pinned",
                       text);
    return COVEY_OK;
}

static int by_uuid(const void *a, const void *b)
{
    return memcmp(((const offer *)a)->uuid, ((const offer *)b)->uuid, sizeof((offer *)a)->uuid);
}

/* NCCL refuses two workers on one GPU. */
static wish common_wish(offer *offers, int workers)
{
    wish highest = WISH_NONE;
    bool shares = false;
    qsort(offers, (size_t)workers, sizeof *offers, by_uuid);
    for (int w = 0; w < workers; w++) {
        highest = CV_MAX(highest, offers[w].wish);
        shares |= w > 0 && by_uuid(&offers[w - 1], &offers[w]) == 0;
    }
    return highest == WISH_NONE && shares ? WISH_PINNED : highest;
}

static covey_status gather_wishes(covey_group *group, wish *common)
{
    offer mine = {0};
    offer *offers = NULL;
    covey_status status = CV_NEW(offers, (size_t)group->workers);
    CV_THEN(status, make_offer(group->gpu_link, &mine));
    status = cv_group_share_failure(group, status);
    CV_THEN(status, covey_group_allgather(group, &mine, sizeof mine, offers));
    if (status == COVEY_OK && offers)
        *common = common_wish(offers, group->workers);
    free(offers);
    return status;
}

/* Whether to go on through pinned memory after NCCL has failed. */
static bool may_fall_back(const covey_group *group)
{
    return group->failure == COVEY_OK && !group->gpu_link->needs_nccl;
}

static covey_status choose_transport(covey_group *group)
{
    cv_gpu_link *link = group->gpu_link;
    wish common = WISH_NONE;
    link->generation = 0;
    cv_nccl_abort(link);
    CV_TRY(gather_wishes(group, &common));
    link->needs_nccl = common == WISH_NCCL;
    covey_status status = common == WISH_PINNED ? COVEY_OK : cv_nccl_form(group);
    if (status != COVEY_OK && !may_fall_back(group))
        return status;
    link->generation = group->membership.generation;
    cv_control_report_progress();
    return COVEY_OK;
}

/* Collective: whether any worker's link is new, or from before a failure. */
static covey_status find_outdated_links(covey_group *group, covey_status status, bool *must_choose)
{
    size_t workers = (size_t)group->workers;
    CV_THEN(status, CV_RESERVE(group->gpu_link->watches, workers));
    CV_TRY(CV_RESERVE(group->counts, workers));
    size_t *is_outdated = group->counts.data;
    for (size_t peer = 0; status == COVEY_OK && peer < workers; peer++)
        is_outdated[peer] = group->gpu_link->generation != group->membership.generation;
    CV_TRY(cv_group_swap_counts(group, status, 0, is_outdated, is_outdated));
    for (size_t peer = 0; peer < workers; peer++)
        *must_choose |= is_outdated[peer] != 0;
    return COVEY_OK;
}

covey_status cv_group_connect_gpus(covey_group *group, covey_status status, cv_gpu_queue *queue)
{
    cv_gpu_link *unused = NULL;
    bool must_choose = false;
    CV_TRY(cv_group_check(group));
    CV_THEN(status, provide_link(group, cv_gpu_of(queue), &unused));
    status = find_outdated_links(group, status, &must_choose);
    /* Aborting a communicator can wait for the other workers, who only now know to abort theirs. */
    cv_gpu_link_destroy(unused);
    return status == COVEY_OK && must_choose ? choose_transport(group) : status;
}

/* Moves the batch out of the group's list, which the transports need for their own messages. */
static void take_messages(cv_messages *from, cv_messages *to)
{
    cv_messages spare = *to;
    *to = *from;
    *from = spare;
    from->count = 0;
}

covey_status cv_group_transfer_on_gpu(covey_group *group, cv_gpu_queue *queue)
{
    cv_gpu_link *link = group->gpu_link;
    assert(link);
    take_messages(&group->sends, &link->sends);
    take_messages(&group->receives, &link->receives);
    CV_TRY(cv_group_check(group));
    cv_gpu_follow(link->queue, queue);
    if (link->communicator) {
        covey_status status = cv_nccl_transfer(group);
        if (status == COVEY_OK)
            return COVEY_OK;
        if (!may_fall_back(group)) {
            link->generation = 0;
            return status;
        }
    }
    return cv_pinned_transfer(group);
}
