#include "group/transfer.h"

#include "control/control.h"
#include "group/internal.h"

#include <assert.h>

covey_status cv_group_note(covey_group *group, covey_status status)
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
    assert(peer >= 0 && peer < group->workers && peer != group->rank);
    covey_message message = {.peer = peer, .data = data, .bytes = bytes};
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

static covey_status start_batch(covey_group *group, int tag, cv_transfer *transfer)
{
    assert(!transfer->is_open);
    const covey_backend *backend = &group->backend;
    size_t sends = group->sends.count;
    size_t receives = group->receives.count;
    group->sends.count = 0;
    group->receives.count = 0;
    CV_TRY(cv_group_check(group));
    if (sends + receives == 0)
        return COVEY_OK;
    CV_TRY(cv_group_note(group, backend->start(backend->context, tag, group->sends.data, sends,
                                               group->receives.data, receives, &transfer->batch)));
    transfer->is_open = true;
    return COVEY_OK;
}

covey_status cv_group_start(covey_group *group, int tag, cv_transfer *transfer)
{
    CV_TRY(start_batch(group, tag, transfer));
    if (!transfer->is_open || transfer->is_loose)
        return COVEY_OK;
    transfer->next = group->open;
    group->open = transfer;
    return COVEY_OK;
}

static void close_transfer(covey_group *group, cv_transfer *transfer)
{
    transfer->is_open = false;
    if (transfer->is_loose)
        return;
    cv_transfer **link = &group->open;
    while (*link != transfer)
        link = &(*link)->next;
    *link = transfer->next;
}

covey_status cv_group_wait(covey_group *group, cv_transfer *transfer)
{
    if (!transfer->is_open)
        return COVEY_OK;
    close_transfer(group, transfer);
    /* Once only a restart can help, the batch is released without waiting for it. */
    bool must_restart = group->failure == COVEY_ERR_RESTART;
    covey_status status = group->backend.wait(group->backend.context, transfer->batch,
                                              must_restart ? 0 : group->timeout);
    return must_restart ? COVEY_ERR_RESTART : cv_group_note(group, status);
}

covey_status cv_group_transfer(covey_group *group)
{
    /* It ends here, so no recovery needs to know of it. */
    cv_transfer transfer = {.is_loose = true};
    CV_TRY(start_batch(group, CV_COLLECTIVE_TAG, &transfer));
    return cv_group_wait(group, &transfer);
}

covey_status cv_group_transfer_unless(covey_group *group, covey_status status)
{
    if (status == COVEY_OK)
        return cv_group_transfer(group);
    group->sends.count = group->receives.count = 0;
    return status;
}

covey_status cv_group_test(covey_group *group, cv_transfer *transfer)
{
    if (!transfer->is_open || group->failure != COVEY_OK)
        return cv_group_check(group);
    bool done = false;
    covey_status status = group->backend.test(group->backend.context, transfer->batch, &done);
    if (status != COVEY_OK || done)
        close_transfer(group, transfer);
    return cv_group_note(group, status);
}

covey_status covey_group_agree(covey_group *group, uint32_t *flags)
{
    CV_TRY(cv_group_check(group));
    return cv_group_note(group,
                         group->backend.agree(group->backend.context, group->timeout, flags));
}

static cv_tag next_tag(covey_group *group)
{
    return (cv_tag){1 + (int)(group->tags_taken++ % COVEY_MAX_TAG), group->membership.generation};
}

cv_tag cv_group_take_tag(covey_group *group)
{
    return group->has_grown ? (cv_tag){0} : next_tag(group);
}

void cv_group_renew_tag(covey_group *group, cv_tag *tag)
{
    if (group->has_grown && tag->generation != group->membership.generation)
        *tag = next_tag(group);
}
