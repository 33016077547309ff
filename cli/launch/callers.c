#include "launch/callers.h"

#include <unistd.h>

covey_status callers_listen(callers *self)
{
    char name[RANDOM_NAME_BYTES];
    self->is_wrapped = true;
    self->listener = -1;
    CV_TRY(listen_locally(name, &self->listener));
    setenv(CV_ENV_KEEPER, name, 1);
    return COVEY_OK;
}

covey_status callers_want(const callers *self, poll_list *wanted)
{
    CV_TRY(CV_PUSH(*wanted, ((struct pollfd){.fd = self->listener, .events = POLLIN})));
    for (size_t i = 0; i < self->list.count; i++)
        CV_TRY(CV_PUSH(*wanted, channel_wants(&self->list.data[i].channel)));
    return COVEY_OK;
}

static void send_request(const callers *self, caller *to)
{
    channel_send(&to->channel, CV_MESSAGE_REQUEST, (char[]){(char)self->request, '\0'});
    if (self->is_leaving)
        channel_send(&to->channel, CV_MESSAGE_REQUEST, (char[]){CV_REQUEST_LEAVE, '\0'});
}

void callers_request(callers *self, cv_run_request request)
{
    if (request == CV_REQUEST_LEAVE)
        self->is_leaving = true;
    else
        self->request = request;
    for (size_t i = 0; i < self->list.count; i++)
        send_request(self, &self->list.data[i]);
}

void callers_pass_roster(callers *self, cv_message_kind kind, const char *text)
{
    for (size_t i = 0; i < self->list.count; i++)
        if (self->list.data[i].hears_roster)
            channel_send(&self->list.data[i].channel, kind, text);
}

/* Anyone on this host can find the socket, so other users are turned away. */
static void accept_callers(callers *self)
{
    for (int fd; (fd = accept_caller(self->listener)) >= 0;) {
        struct ucred peer = {0};
        bool is_ours =
            getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
            (peer.uid == geteuid() || peer.uid == 0);
        caller added = {.channel = {.fd = fd}, .pid = peer.pid};
        if (is_ours && CV_PUSH(self->list, added) == COVEY_OK)
            send_request(self, &self->list.data[self->list.count - 1]);
        else
            close(fd);
        self->has_had_any |= is_ours;
    }
}

static void take_message(callers *self, caller *from, cv_message_kind kind, const char *text)
{
    if (kind == CV_MESSAGE_JOINING || kind == CV_MESSAGE_BUSY) {
        from->is_member = true;
        self->is_wrapped &= from->pid != self->started;
    }
    from->hears_roster |= kind == CV_MESSAGE_READY && text[0];
    if (kind == CV_MESSAGE_BUSY || kind == CV_MESSAGE_IDLE || kind == CV_MESSAGE_EXITING)
        from->is_busy = kind == CV_MESSAGE_BUSY;
    else
        channel_send(self->launcher, kind, text);
    if (kind == CV_MESSAGE_EXITING && from->is_member)
        self->exit_code = (int)strtol(text, NULL, 10);
}

/* LLVM's and Intel's OpenMP, which some builds of PyTorch use, keep a file for each process. */
static void close_caller(caller *ended)
{
    char name[64];
    snprintf(name, sizeof name, "/dev/shm/__KMP_REGISTERED_LIB_%d_%d", (int)ended->pid,
             (int)getuid());
    unlink(name);
    channel_close(&ended->channel);
}

void callers_serve(callers *self)
{
    size_t kept = 0;
    accept_callers(self);
    for (size_t i = 0; i < self->list.count; i++) {
        caller *from = &self->list.data[i];
        cv_message_kind kind;
        char *text;
        channel_transfer(&from->channel);
        while (channel_take(&from->channel, &kind, &text))
            take_message(self, from, kind, text);
        self->was_killed |= from->channel.has_ended && from->is_busy && self->is_wrapped;
        if (from->channel.has_ended)
            close_caller(from);
        else
            self->list.data[kept++] = *from;
    }
    self->list.count = kept;
}

bool callers_have_member(const callers *self)
{
    for (size_t i = 0; i < self->list.count; i++)
        if (self->list.data[i].is_member)
            return true;
    return false;
}

void callers_close(callers *self)
{
    for (size_t i = 0; i < self->list.count; i++)
        close_caller(&self->list.data[i]);
    free(self->list.data);
    cv_close(&self->listener);
}
