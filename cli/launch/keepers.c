#include "launch/keepers.h"

#include "console.h"

#include <errno.h>
#include <unistd.h>

/* A caller that has not given the secret within this time and these bytes is dropped. */
#define HELLO_SECONDS 20.0
#define HELLO_BYTES 256

covey_status keepers_listen(int expected, bool spans_hosts, job_output *output, keepers *self)
{
    *self = (keepers){
        .listeners = {-1, -1}, .expected = expected, .output = output, .request = CV_REQUEST_NONE};
    CV_TRY(random_name(self->contact.secret));
    CV_TRY(listen_locally(self->contact.local_name, &self->listeners[0]));
    return spans_hosts ? listen_on_network(&self->contact, &self->listeners[1]) : COVEY_OK;
}

static void stop_listening(keepers *self)
{
    for (size_t i = 0; i < CV_COUNT(self->listeners); i++)
        cv_close(&self->listeners[i]);
}

covey_status keepers_want(const keepers *self, poll_list *wanted)
{
    for (size_t i = 0; i < CV_COUNT(self->listeners); i++)
        CV_TRY(CV_PUSH(*wanted, ((struct pollfd){.fd = self->listeners[i], .events = POLLIN})));
    for (size_t i = 0; i < self->links.count; i++)
        CV_TRY(CV_PUSH(*wanted, channel_wants(&self->links.data[i].channel)));
    return COVEY_OK;
}

static void send_to_all(keepers *self, cv_message_kind kind, const char *text)
{
    for (size_t i = 0; i < self->links.count; i++)
        if (self->links.data[i].is_started)
            channel_send(&self->links.data[i].channel, kind, text);
}

void keepers_request(keepers *self, cv_run_request request)
{
    self->request = request;
    send_to_all(self, CV_MESSAGE_REQUEST, (char[]){(char)request, '\0'});
}

void keepers_kill_last_worker(keepers *self)
{
    if (self->links.count)
        channel_send(&self->links.data[self->links.count - 1].channel, CV_MESSAGE_KILL, "");
}

keeper_link *keepers_find(const keepers *self, int rank)
{
    for (size_t i = 0; i < self->links.count; i++)
        if (self->links.data[i].rank == rank)
            return &self->links.data[i];
    return NULL;
}

void keeper_request(keeper_link *link, cv_run_request request)
{
    channel_send(&link->channel, CV_MESSAGE_REQUEST, (char[]){(char)request, '\0'});
}

void keepers_start(keepers *self, keeper_link *link, cv_bytes variables)
{
    cv_bytes *unsent = &link->channel.unsent;
    link->is_started = true;
    if (cv_bytes_append(unsent, self->environment.data, self->environment.count) != COVEY_OK ||
        cv_bytes_append(unsent, variables.data, variables.count) != COVEY_OK) {
        link->channel.has_ended = true;
        return;
    }
    channel_send(&link->channel, CV_MESSAGE_START, "");
    keeper_request(link, self->request);
    if (self->is_paused)
        channel_send(&link->channel, CV_MESSAGE_PAUSE, "");
}

void keeper_dismiss(keeper_link *link)
{
    shutdown(link->channel.fd, SHUT_RDWR);
    link->has_reported_end = true;
}

bool keepers_have_worker(const keepers *self)
{
    for (size_t i = 0; i < self->links.count; i++)
        if (self->links.data[i].is_started && !self->links.data[i].has_reported_end)
            return true;
    return false;
}

static bool is_heard(const keepers *self, keeper_link *link, cv_message_kind kind, const char *text)
{
    return self->hear && self->hear(self->hearer, link, kind, text);
}

static bool take_hello(keepers *self, keeper_link *link, cv_message_kind kind, const char *text)
{
    if (kind != CV_MESSAGE_HELLO || !read_greeting(&self->contact, text, &link->greeting))
        return false;
    link->rank = link->greeting.rank < 0 ? self->tickets++ : link->greeting.rank;
    self->reports.connected++;
    channel_send(&link->channel, CV_MESSAGE_WELCOME, "");
    if (!is_heard(self, link, kind, text) && !self->holds_start)
        keepers_start(self, link, (cv_bytes){0});
    return true;
}

static void note_end(reports *found, keeper_link *link, cv_message_kind kind, int number)
{
    link->has_reported_end = true;
    if (kind == CV_MESSAGE_KILLED) {
        found->was_struck |= !link->is_own_fault && !found->own_faults && !found->failed;
        found->own_faults += link->is_own_fault;
        found->killed++;
        found->signal = number;
    } else if (number == 0) {
        found->succeeded++;
    } else {
        found->failed_joining |= found->failed == 0 && link->is_joining;
        found->failed++;
        found->code = found->code == EXIT_USAGE ? EXIT_USAGE : number;
    }
}

static void take_message(keepers *self, keeper_link *link, cv_message_kind kind, char *text)
{
    reports *found = &self->reports;
    if (is_heard(self, link, kind, text))
        return;
    switch (kind) {
    case CV_MESSAGE_READY:
        found->is_ready = true;
        break;
    case CV_MESSAGE_OWN_FAULT:
        link->is_own_fault = true;
        break;
    case CV_MESSAGE_PROGRESS:
        found->progress++;
        break;
    case CV_MESSAGE_EVENT:
        if (self->events)
            monitor_take(self->events, text);
        break;
    case CV_MESSAGE_OUT:
    case CV_MESSAGE_ERR:
        output_take_relayed(self->output, kind == CV_MESSAGE_OUT ? STREAM_OUT : STREAM_ERR, text);
        break;
    case CV_MESSAGE_ERROR:
        /* The first worker to fail knows the cause; the others repeat it or only miss that one. */
        if (!found->error[0])
            snprintf(found->error, sizeof found->error, "%s", text);
        break;
    case CV_MESSAGE_RESTART:
        found->restart_wanted = true;
        break;
    case CV_MESSAGE_DECLINED:
        found->has_declined = true;
        break;
    case CV_MESSAGE_MODEL:
        snprintf(found->model.text, sizeof found->model.text, "%s", text);
        break;
    case CV_MESSAGE_JOINING:
    case CV_MESSAGE_JOINED:
        found->joining -= link->is_joining;
        link->is_joining = kind == CV_MESSAGE_JOINING;
        found->joining += link->is_joining;
        break;
    case CV_MESSAGE_EXITED:
    case CV_MESSAGE_KILLED:
        note_end(found, link, kind, (int)strtol(text, NULL, 10));
        break;
    default:
        break;
    }
}

/* Returns whether the link stays open. */
static bool serve_link(keepers *self, keeper_link *link, bool is_ready)
{
    cv_message_kind kind;
    char *text;
    if (is_ready)
        channel_transfer(&link->channel);
    while (is_ready && channel_take(&link->channel, &kind, &text)) {
        if (link->rank >= 0)
            take_message(self, link, kind, text);
        else if (!take_hello(self, link, kind, text))
            return false;
    }
    if (link->rank < 0)
        return !link->channel.has_ended && link->channel.received.count < HELLO_BYTES &&
               cv_now() - link->accepted_at < HELLO_SECONDS;
    if (link->channel.has_ended && !link->has_reported_end && !self->is_dismissing)
        self->reports.vanished += !is_heard(self, link, CV_MESSAGE_VANISHED, "");
    return !link->channel.has_ended;
}

static void accept_callers(keepers *self, int listener)
{
    for (int fd; (fd = accept_caller(listener)) >= 0;) {
        keeper_link link = {.channel = {.fd = fd}, .rank = -1, .accepted_at = cv_now()};
        if (CV_PUSH(self->links, link) != COVEY_OK)
            close(fd);
    }
    if (errno == EMFILE || errno == ENFILE)
        cv_failure_keep(&self->trouble,
                        cv_fail_errno(COVEY_ERR_IO, "the launcher needs an open file for each "
                                                    "worker, so raise `ulimit -n`"));
}

static void pace_output(keepers *self)
{
    if (self->is_paused == output_is_held(self->output))
        return;
    self->is_paused = !self->is_paused;
    send_to_all(self, self->is_paused ? CV_MESSAGE_PAUSE : CV_MESSAGE_RESUME, "");
}

static int by_rank(const void *a, const void *b)
{
    return ((const keeper_link *)a)->rank - ((const keeper_link *)b)->rank;
}

/* The survivor of the lowest rank writes the events, so reading by rank keeps them in order. */
void keepers_serve(keepers *self, const struct pollfd *ready)
{
    int connected = self->reports.connected;
    const struct pollfd *of_links = ready + CV_COUNT(self->listeners);
    for (size_t i = 0; i < self->links.count; i++)
        if (!serve_link(self, &self->links.data[i], of_links[i].revents != 0))
            channel_close(&self->links.data[i].channel);
    size_t kept = 0;
    for (size_t i = 0; i < self->links.count; i++)
        if (self->links.data[i].channel.fd >= 0)
            self->links.data[kept++] = self->links.data[i];
    self->links.count = kept;
    if (kept && self->reports.connected > connected)
        qsort(self->links.data, kept, sizeof *self->links.data, by_rank);
    pace_output(self);
    if (self->expected && self->reports.connected >= self->expected)
        stop_listening(self);
    for (size_t i = 0; i < CV_COUNT(self->listeners); i++)
        if (ready[i].revents)
            accept_callers(self, self->listeners[i]);
}

void keepers_dismiss(keepers *self)
{
    self->is_dismissing = true;
    stop_listening(self);
    for (size_t i = 0; i < self->links.count; i++)
        shutdown(self->links.data[i].channel.fd, SHUT_WR);
}

void keepers_close(keepers *self)
{
    stop_listening(self);
    for (size_t i = 0; i < self->links.count; i++)
        channel_close(&self->links.data[i].channel);
    free(self->environment.data);
    free(self->links.data);
    self->links.data = NULL;
    self->links.count = self->links.capacity = 0;
}
