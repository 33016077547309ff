/* Moves a batch through pinned memory and the group's own backend, a chunk of each message at a
 * time. */
#include "control/control.h"
#include "group/cuda/transports.h"

#include <assert.h>

#define MESSAGES_PER_PEER 2

static size_t chunk_of(const covey_message *message, size_t at, size_t chunk_bytes)
{
    return at < message->bytes ? CV_MIN(message->bytes - at, chunk_bytes) : 0;
}

static size_t longest(const cv_messages *messages)
{
    size_t bytes = 0;
    for (size_t i = 0; i < messages->count; i++)
        bytes = CV_MAX(bytes, messages->data[i].bytes);
    return bytes;
}

/* Returns only the group's failures. A worker whose GPU has failed goes on passing messages, so
 * that nobody is left waiting. */
static covey_status move_chunks(covey_group *group, size_t at, size_t chunk_bytes)
{
    cv_gpu_link *link = group->gpu_link;
    char *incoming = link->pinned + CV_GPU_PINNED_BYTES;
    for (size_t i = 0; i < link->sends.count; i++) {
        const covey_message *message = &link->sends.data[i];
        size_t bytes = chunk_of(message, at, chunk_bytes);
        char *chunk = link->pinned + i * chunk_bytes;
        if (bytes)
            cv_gpu_copy(link->queue, chunk, (char *)message->data + at, bytes);
        cv_group_send(group, message->peer, chunk, bytes);
    }
    for (size_t i = 0; i < link->receives.count; i++)
        cv_group_receive(group, link->receives.data[i].peer, incoming + i * chunk_bytes,
                         chunk_of(&link->receives.data[i], at, chunk_bytes));
    /* This also waits until the chunks before have left the receiving half. */
    cv_gpu_wait(link->queue);
    CV_TRY(cv_group_transfer(group));
    for (size_t i = 0; i < link->receives.count; i++) {
        const covey_message *message = &link->receives.data[i];
        size_t bytes = chunk_of(message, at, chunk_bytes);
        if (bytes)
            cv_gpu_copy(link->queue, (char *)message->data + at, incoming + i * chunk_bytes, bytes);
    }
    return COVEY_OK;
}

covey_status cv_pinned_transfer(covey_group *group)
{
    cv_gpu_link *link = group->gpu_link;
    size_t most = MESSAGES_PER_PEER * (size_t)CV_MAX(group->workers - 1, 1);
    assert(link->sends.count <= most && link->receives.count <= most);
    size_t chunk_bytes = CV_GPU_PINNED_BYTES / most;
    size_t end = CV_MAX(longest(&link->sends), longest(&link->receives));
    for (size_t at = 0; at < end; at += chunk_bytes) {
        CV_TRY(move_chunks(group, at, chunk_bytes));
        if (at > 0)
            cv_control_report_progress();
    }
    return cv_group_share_failure(group, cv_gpu_wait(link->queue));
}
