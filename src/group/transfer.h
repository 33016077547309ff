/* Batches of messages between workers. Every message of a group takes this path to its backend. */
#ifndef CV_GROUP_TRANSFER_H
#define CV_GROUP_TRANSFER_H

#include <covey/group.h>

/* Fails if the group has failed and not recovered. */
covey_status cv_group_check(const covey_group *group);

/* Notes a backend's failure, so that later calls fail at once and the launcher learns of it. */
covey_status cv_group_note(covey_group *group, covey_status status);

/* These two add to the next batch, and pass over empty messages. */
void cv_group_send(covey_group *group, int peer, const void *data, size_t bytes);
void cv_group_receive(covey_group *group, int peer, void *data, size_t bytes);

/* Collective between the workers that have messages for each other: runs the batch that
 * cv_group_send and cv_group_receive have made. */
covey_status cv_group_transfer(covey_group *group);

/* The same, unless `status` is a failure to make the batch whole. It is then dropped. */
covey_status cv_group_transfer_unless(covey_group *group, covey_status status);

/* A batch under way. It starts zeroed. */
typedef struct cv_transfer {
    void *batch;
    bool is_open;
    /* Set before the start of a batch that a peer may answer much later, or never. No recovery
     * waits for it, so if the group fails elsewhere, it must be left alone with its buffers. */
    bool is_loose;
    struct cv_transfer *next;
} cv_transfer;

/* Batches that other collectives may come between need a tag of their own. All workers take their
 * tags in the same order, and renew one before each use. A newcomer has not taken the tags that the
 * others have, so once a group has grown, each generation hands them out in order of first use. */
#define CV_COLLECTIVE_TAG 0
typedef struct cv_tag {
    int value;
    uint64_t generation;
} cv_tag;
cv_tag cv_group_take_tag(covey_group *group);
void cv_group_renew_tag(covey_group *group, cv_tag *tag);

/* The halves of cv_group_transfer, for batches that overlap other work. Every batch that was
 * started must be waited for, even after a failure, before its buffers are used again; a recovery
 * waits for any that are left. */
covey_status cv_group_start(covey_group *group, int tag, cv_transfer *transfer);
covey_status cv_group_wait(covey_group *group, cv_transfer *transfer);
/* Moves a batch along without blocking, and closes it if it has ended. */
covey_status cv_group_test(covey_group *group, cv_transfer *transfer);

#endif
