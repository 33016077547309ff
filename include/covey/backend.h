/* The function table through which a group moves bytes. Covey has a single-process table and an
 * MPI one; a caller may bring its own. One thread at a time calls a table. */
#ifndef COVEY_BACKEND_H
#define COVEY_BACKEND_H

#include <covey/status.h>

/* Between two workers, messages with equal tags match in the order they were started, and the
 * receiver knows the size, unless the backend has `takes_shorter`. Covey never passes an empty
 * message or one to the worker itself. */
typedef struct covey_message {
    int peer;
    void *data;
    size_t bytes;
} covey_message;

#define COVEY_MAX_TAG 32767

/* An entry fails with COVEY_ERR_WORKER_LOST when a peer is gone, and with COVEY_ERR_RESTART when
 * its `seconds` pass or the transport is beyond repair. A backend that can shrink must make sure
 * that after one worker has failed, the calls of all the others fail too. */
typedef struct covey_backend {
    size_t size; /* sizeof(covey_backend) */
    void *context;
    int rank;
    int workers;

    /* Starts a batch. The lists are the caller's again at once, the buffers when the batch ends. */
    covey_status (*start)(void *context, int tag, const covey_message *sends, size_t send_count,
                          const covey_message *receives, size_t receive_count, void **batch);
    /* Makes progress without blocking. The batch ends when `done` is set or the call fails. */
    covey_status (*test)(void *context, void *batch, bool *done);
    /* Blocks until the batch ends. */
    covey_status (*wait)(void *context, void *batch, double seconds);
    /* ORs `flags` over all workers. With shrink, it succeeds on all survivors or on none. */
    covey_status (*agree)(void *context, double seconds, uint32_t *flags);

    /* Optional: after a loss, forms a group of the survivors, in their old order, and of any
     * newcomers after them. */
    covey_status (*shrink)(void *context, double seconds, int *rank, int *workers);
    /* Optional: the collective half of a clean shutdown. */
    covey_status (*finish)(void *context);
    /* Optional: frees `context` without waiting for any peer. */
    void (*destroy)(void *context);
    /* Optional: the cause of the latest failure. */
    const char *(*error)(void *context);
    /* Whether a receive may name more bytes than its message has, up to 1 GiB. Covey then sends a
     * buffer's size in the same message as the buffer. All workers' tables must say the same. */
    bool takes_shorter;
} covey_backend;

#endif
