#include "launch/channel.h"

#include <errno.h>

#define AWAIT_SECONDS 60.0
#define READ_BYTES 65536
/* More than a socket holds, but a sender that never pauses must not keep the caller here. */
#define READS_AT_ONCE 256
/* Past this much in either direction, the other side counts as gone. */
#define MOST_BYTES ((size_t)64 << 20)

struct pollfd channel_wants(const channel *self)
{
    return (struct pollfd){.fd = self->has_ended ? -1 : self->fd,
                           .events = (short)(POLLIN | (self->unsent.count ? POLLOUT : 0))};
}

static void drop_front(cv_bytes *bytes, size_t count)
{
    if (count == 0)
        return;
    bytes->count -= count;
    memmove(bytes->data, bytes->data + count, bytes->count);
}

/* A send that fails is not the end yet: the other side's last messages may still be unread. */
static void send_some(channel *self)
{
    if (self->unsent.count == 0)
        return;
    ssize_t sent =
        send(self->fd, self->unsent.data, self->unsent.count, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent >= 0)
        drop_front(&self->unsent, (size_t)sent);
    else if (errno != EAGAIN && errno != EINTR)
        self->unsent.count = 0;
}

void channel_transfer(channel *self)
{
    char block[READ_BYTES];
    send_some(self);
    drop_front(&self->received, self->taken);
    self->taken = 0;
    for (int i = 0; i < READS_AT_ONCE && !self->has_ended; i++) {
        ssize_t got = recv(self->fd, block, sizeof block, MSG_DONTWAIT);
        if (got < 0 && (errno == EAGAIN || errno == EINTR))
            return;
        self->has_ended = got <= 0 || self->received.count > MOST_BYTES ||
                          cv_bytes_append(&self->received, block, (size_t)got) != COVEY_OK;
    }
}

covey_status message_append(cv_bytes *messages, cv_message_kind kind, const char *text)
{
    CV_TRY(CV_RESERVE(*messages, messages->count + strlen(text) + 2));
    messages->data[messages->count++] = (char)kind;
    return cv_bytes_append(messages, text, strlen(text) + 1);
}

void channel_send(channel *self, cv_message_kind kind, const char *text)
{
    if (self->unsent.count > MOST_BYTES || message_append(&self->unsent, kind, text) != COVEY_OK)
        self->has_ended = true;
    else
        send_some(self);
}

bool channel_take(channel *self, cv_message_kind *kind, char **text)
{
    size_t left = self->received.count - self->taken;
    char *start = left ? self->received.data + self->taken : NULL;
    const char *end = left ? memchr(start + 1, '\0', left - 1) : NULL;
    if (!end)
        return false;
    *kind = (cv_message_kind)start[0];
    *text = start + 1;
    self->taken += (size_t)(end + 1 - start);
    return true;
}

bool channel_await(channel *self, cv_message_kind *kind, char **text)
{
    for (double began = cv_now(); !channel_take(self, kind, text); channel_transfer(self)) {
        struct pollfd wanted = channel_wants(self);
        if (self->has_ended || cv_now() - began > AWAIT_SECONDS)
            return false;
        poll(&wanted, 1, 1000);
    }
    return true;
}

void channel_close(channel *self)
{
    cv_close(&self->fd);
    free(self->received.data);
    free(self->unsent.data);
    *self = (channel){.fd = -1, .has_ended = true};
}
