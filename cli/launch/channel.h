/* A connection that carries the messages of control/control.h. Only channel_await waits. */
#ifndef CV_CLI_LAUNCH_CHANNEL_H
#define CV_CLI_LAUNCH_CHANNEL_H

#include "control/control.h"

#include <poll.h>

/* It starts zeroed but for `fd`, which it owns. */
typedef struct channel {
    int fd;
    bool has_ended; /* the other side is gone; messages that came before may still be waiting */
    cv_bytes received;
    size_t taken; /* bytes of `received` */
    cv_bytes unsent;
} channel;

typedef CV_VECTOR(struct pollfd) poll_list;

/* Adds a message to `messages`, as it would be sent. */
covey_status message_append(cv_bytes *messages, cv_message_kind kind, const char *text);

/* What to wait for with poll. */
struct pollfd channel_wants(const channel *self);
/* Sends and receives as much as is possible now. The texts that were taken before become invalid.
 */
void channel_transfer(channel *self);
void channel_send(channel *self, cv_message_kind kind, const char *text);
/* Gives the next whole message that has been received, if there is one. */
bool channel_take(channel *self, cv_message_kind *kind, char **text);
/* The same, but it waits for one, for up to a minute. */
bool channel_await(channel *self, cv_message_kind *kind, char **text);
void channel_close(channel *self);

#endif
