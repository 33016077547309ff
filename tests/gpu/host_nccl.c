/* The stand-in's NCCL, over local sockets. Like NCCL between two GPUs of a host, it never notices
 * that a peer is gone, and waits until it is aborted. It ends the process if it is misused. */
#include "group/cuda/nccl_calls.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define MOST_WORKERS 16
#define MOST_MESSAGES 64
#define NONE (-1)

/* What is left of each message. */
typedef struct pending {
    covey_message messages[MOST_MESSAGES];
    size_t count;
} pending;

typedef struct communicator {
    cv_nccl_id id;
    int rank;
    int workers;
    int listeners[MOST_WORKERS]; /* by sender */
    int from[MOST_WORKERS];
    int to[MOST_WORKERS];
    bool is_ready;
    pending sends;
    pending receives;
} communicator;

static cv_gpu_error load(void)
{
    return NULL;
}

static cv_gpu_error make_id(cv_nccl_id *id)
{
    static int made;
    snprintf(id->bytes, sizeof id->bytes, "covey-nccl-%d-%d", (int)getpid(), made++);
    return NULL;
}

/* Binds or connects a new socket, at a name that leaves no file behind. */
static int open_socket(const communicator *self, int sender, int receiver, bool listens)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "%.60s-%d-%d", self->id.bytes,
             sender, receiver);
    int made = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (made < 0)
        abort();
    if (listens ? bind(made, (struct sockaddr *)&address, sizeof address) == 0 && !listen(made, 1)
                : connect(made, (struct sockaddr *)&address, sizeof address) == 0)
        return made;
    close(made);
    return NONE;
}

static cv_gpu_error form(const cv_nccl_id *id, int rank, int workers, void **result)
{
    communicator *self = malloc(sizeof *self);
    if (!self || workers > MOST_WORKERS)
        abort();
    *self = (communicator){.id = *id, .rank = rank, .workers = workers};
    for (int peer = 0; peer < workers; peer++) {
        self->listeners[peer] = open_socket(self, peer, rank, true);
        self->from[peer] = NONE;
        self->to[peer] = NONE;
    }
    *result = self;
    return NULL;
}

static void keep(pending *kept, const covey_message *messages, size_t count)
{
    if (count > MOST_MESSAGES)
        abort();
    for (kept->count = 0; kept->count < count; kept->count++)
        kept->messages[kept->count] = messages[kept->count];
}

static cv_gpu_error start(void *opaque, void *stream, const cv_nccl_batch *batch)
{
    communicator *self = opaque;
    if (!self->is_ready)
        abort();
    self->is_ready = false;
    keep(&self->sends, batch->sends, batch->send_count);
    keep(&self->receives, batch->receives, batch->receive_count);
    return covey_gpu_runtime()->stream_wait(stream);
}

/* Returns whether all are through. Messages to or from one peer go in order. */
static bool advance(pending *list, const int *sockets, bool sends)
{
    bool is_busy[MOST_WORKERS] = {0};
    bool is_through = true;
    for (size_t i = 0; i < list->count; i++) {
        covey_message *message = &list->messages[i];
        int socket = sockets[message->peer];
        while (message->bytes && !is_busy[message->peer]) {
            ssize_t moved = sends ? send(socket, message->data, message->bytes, MSG_NOSIGNAL)
                                  : recv(socket, message->data, message->bytes, 0);
            is_busy[message->peer] = moved <= 0;
            message->data = (char *)message->data + (moved > 0 ? moved : 0);
            message->bytes -= moved > 0 ? (size_t)moved : 0;
        }
        is_through &= message->bytes == 0;
    }
    return is_through;
}

static cv_gpu_error test(void *opaque, bool *is_ready)
{
    communicator *self = opaque;
    self->is_ready = true;
    for (int peer = 0; peer < self->workers; peer++) {
        if (self->to[peer] == NONE)
            self->to[peer] = open_socket(self, self->rank, peer, false);
        if (self->from[peer] == NONE)
            self->from[peer] =
                accept4(self->listeners[peer], NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        self->is_ready &= self->to[peer] != NONE && self->from[peer] != NONE;
    }
    self->is_ready &= advance(&self->sends, self->to, true);
    self->is_ready &= advance(&self->receives, self->from, false);
    *is_ready = self->is_ready;
    return NULL;
}

static void abort_communicator(void *opaque)
{
    communicator *self = opaque;
    for (int peer = 0; peer < self->workers; peer++) {
        close(self->listeners[peer]);
        close(self->from[peer]);
        close(self->to[peer]);
    }
    free(self);
}

const cv_nccl *covey_gpu_nccl(void)
{
    static const cv_nccl table = {.load = load,
                                  .make_id = make_id,
                                  .form = form,
                                  .start = start,
                                  .test = test,
                                  .abort = abort_communicator};
    return &table;
}
