/* Forms NCCL's communicator and runs batches on it, without ever waiting for a lost worker.
 *
 * NCCL may not notice that a peer is gone, but the group's own backend does. So while NCCL is at
 * work, a worker awaits two bytes from each peer through that backend. The first is the peer's
 * verdict on its own work. The second releases the worker, and is sent only once all verdicts are
 * in. A worker that is stuck has given no verdict, so it still awaits something from every peer,
 * and learns of any loss or failure. It then aborts the communicator. */
#include "base/base.h"
#include "control/control.h"
#include "group/cuda/transports.h"

#include <sched.h>

/* Work that ends within this time never looks at the group. */
#define SPIN_SECONDS 2e-3
#define NAP_SECONDS 50e-6

void cv_nccl_abort(cv_gpu_link *link)
{
    if (!link->communicator)
        return;
    cv_gpu_flush(link->queue); /* selects the GPU */
    link->nccl->abort(link->communicator);
    link->communicator = NULL;
    cv_gpu_wait(link->queue);
}

static covey_status check(const covey_group *group, cv_gpu_error error)
{
    if (!error)
        return COVEY_OK;
    return cv_fail(COVEY_ERR_IO, "worker %d cannot use NCCL: %s", group->rank, error);
}

static covey_status open_watches(covey_group *group)
{
    for (int peer = 0; peer < group->workers; peer++) {
        cv_nccl_watch *watch = &group->gpu_link->watches.data[peer];
        *watch = (cv_nccl_watch){0};
        if (peer == group->rank)
            continue;
        cv_group_receive(group, peer, &watch->has_failed, 1);
        CV_TRY(cv_group_start(group, CV_COLLECTIVE_TAG, &watch->verdict));
        cv_group_receive(group, peer, &watch->released, 1);
        CV_TRY(cv_group_start(group, CV_COLLECTIVE_TAG, &watch->release));
    }
    return COVEY_OK;
}

static covey_status look_at_peers(covey_group *group, bool *has_failed)
{
    for (int peer = 0; peer < group->workers; peer++) {
        cv_nccl_watch *watch = &group->gpu_link->watches.data[peer];
        CV_TRY(cv_group_test(group, watch->verdict.is_open ? &watch->verdict : &watch->release));
        *has_failed |= !watch->verdict.is_open && watch->has_failed;
    }
    return COVEY_OK;
}

/* Also ends, with success, when a peer reports a failure. */
static covey_status await_nccl(covey_group *group, bool *is_done)
{
    cv_gpu_link *link = group->gpu_link;
    double began = cv_now();
    for (bool peer_has_failed = false; !peer_has_failed;) {
        CV_TRY(check(group, link->nccl->test(link->communicator, is_done)));
        if (*is_done)
            CV_TRY(cv_gpu_test(link->queue, is_done));
        double waited = cv_now() - began;
        if (*is_done)
            break;
        if (waited < SPIN_SECONDS) {
            sched_yield();
            continue;
        }
        if (waited > group->timeout || cv_control_request() == CV_REQUEST_GIVE_UP)
            return cv_fail(COVEY_ERR_IO, "worker %d has waited %.0f seconds for NCCL in vain",
                           group->rank, waited);
        CV_TRY(look_at_peers(group, &peer_has_failed));
        cv_sleep(NAP_SECONDS);
    }
    return COVEY_OK;
}

static covey_status tell_peers(covey_group *group, char byte)
{
    for (int peer = 0; peer < group->workers; peer++)
        if (peer != group->rank)
            cv_group_send(group, peer, &byte, 1);
    return cv_group_transfer(group);
}

/* If the group fails here, its recovery ends the receives that are still open. */
static covey_status close_watches(covey_group *group, bool *has_failed)
{
    cv_nccl_watch *watches = group->gpu_link->watches.data;
    CV_TRY(tell_peers(group, *has_failed));
    for (int peer = 0; peer < group->workers; peer++) {
        CV_TRY(cv_group_wait(group, &watches[peer].verdict));
        *has_failed |= watches[peer].has_failed;
    }
    CV_TRY(tell_peers(group, 0));
    for (int peer = 0; peer < group->workers; peer++)
        CV_TRY(cv_group_wait(group, &watches[peer].release));
    return COVEY_OK;
}

/* Waits for the work whose start returned `status`. An abort may wait for those of the host's
 * other workers, so it comes only once they all know of the failure. */
static covey_status finish(covey_group *group, covey_status status)
{
    cv_failure own = {0};
    bool is_done = false;
    cv_failure_keep(&own, status);
    covey_status shared = open_watches(group);
    if (shared == COVEY_OK && status == COVEY_OK)
        cv_failure_keep(&own, await_nccl(group, &is_done));
    bool has_failed = own.status != COVEY_OK || !is_done;
    if (shared == COVEY_OK)
        shared =
            group->failure == COVEY_OK ? close_watches(group, &has_failed) : cv_failure_raise(&own);
    if (shared == COVEY_OK && !has_failed)
        return COVEY_OK;
    cv_nccl_abort(group->gpu_link);
    CV_TRY(shared);
    return cv_group_share_failure(group, cv_failure_raise(&own));
}

covey_status cv_nccl_form(covey_group *group)
{
    cv_gpu_link *link = group->gpu_link;
    cv_nccl_id id = {0};
    covey_status status = cv_gpu_flush(link->queue);
    CV_THEN(status, check(group, link->nccl->load()));
    if (group->rank == 0)
        CV_THEN(status, check(group, link->nccl->make_id(&id)));
    CV_TRY(cv_group_share_failure(group, status));
    CV_TRY(covey_group_broadcast(group, 0, sizeof id, &id));
    cv_gpu_error error = link->nccl->form(&id, group->rank, group->workers, &link->communicator);
    return finish(group, check(group, error));
}

covey_status cv_nccl_transfer(covey_group *group)
{
    cv_gpu_link *link = group->gpu_link;
    cv_nccl_batch batch = {.sends = link->sends.data,
                           .send_count = link->sends.count,
                           .receives = link->receives.data,
                           .receive_count = link->receives.count};
    covey_status status = cv_gpu_flush(link->queue);
    if (status == COVEY_OK && batch.send_count + batch.receive_count > 0)
        status =
            check(group, link->nccl->start(link->communicator, cv_gpu_stream(link->queue), &batch));
    return finish(group, status);
}
