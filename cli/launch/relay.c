#include "launch/relay.h"

#include <errno.h>
#include <fcntl.h>
#include <termios.h>
#include <unistd.h>

#define BLOCK_BYTES 65536
/* A pipe holds less than this, and a worker that never pauses must not keep the keeper here. */
#define BLOCKS_AT_ONCE 512
#define MOST_WAITING_BYTES ((size_t)1 << 20)
/* An unfinished line, such as a progress bar, goes out after this long or at this length. */
#define LINE_MILLISECONDS 200
#define MOST_LINE_BYTES ((size_t)1 << 20)
/* A message cannot hold a zero byte. So that byte and this one are each sent as this one and a
 * digit. */
#define ESCAPE '\1'

static bool open_terminal(int *ends)
{
    char name[64];
    struct termios mode;
    ends[0] = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (ends[0] < 0)
        return false;
    bool has_name = unlockpt(ends[0]) == 0 && ptsname_r(ends[0], name, sizeof name) == 0;
    ends[1] = has_name ? open(name, O_RDWR | O_NOCTTY | O_CLOEXEC) : -1;
    if (ends[1] < 0 || tcgetattr(ends[1], &mode) != 0) {
        close(ends[0]);
        return false;
    }
    cfmakeraw(&mode);
    tcsetattr(ends[1], TCSANOW, &mode);
    return true;
}

covey_status pipes_open(pipes *self, int stream, bool wants_terminal)
{
    int ends[2];
    if (!(wants_terminal && open_terminal(ends)) && pipe2(ends, O_CLOEXEC) != 0)
        return cv_fail_errno(COVEY_ERR_IO, "cannot make a pipe for the workers' output");
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    self->read_ends[stream] = ends[0];
    self->write_ends[stream] = ends[1];
    return COVEY_OK;
}

void pipes_attach(const pipes *self)
{
    for (int stream = 0; stream < STREAMS; stream++)
        if (self->write_ends[stream] >= 0)
            dup2(self->write_ends[stream], STDOUT_FILENO + stream);
}

void pipes_detach(pipes *self)
{
    for (int stream = 0; stream < STREAMS; stream++)
        cv_close(&self->write_ends[stream]);
}

/* A terminal that nobody has open any more gives an error, where a pipe gives 0. */
size_t pipes_read(pipes *self, int stream, char *block, size_t room)
{
    ssize_t got = self->read_ends[stream] < 0 ? 0 : read(self->read_ends[stream], block, room);
    if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR))
        cv_close(&self->read_ends[stream]);
    return got > 0 ? (size_t)got : 0;
}

/* As under mpirun, standard output is a terminal, so that programs send each line at once. */
covey_status relay_open(relay *self, channel *launcher)
{
    self->launcher = launcher;
    CV_TRY(pipes_open(&self->pipes, STREAM_OUT, true));
    return pipes_open(&self->pipes, STREAM_ERR, false);
}

static bool may_read(const relay *self)
{
    return self->launcher && !self->is_paused && self->launcher->unsent.count < MOST_WAITING_BYTES;
}

covey_status relay_want(const relay *self, poll_list *wanted, int *milliseconds)
{
    for (int stream = 0; may_read(self) && stream < STREAMS; stream++) {
        CV_TRY(CV_PUSH(*wanted,
                       ((struct pollfd){.fd = self->pipes.read_ends[stream], .events = POLLIN})));
        if (self->unsent[stream].count)
            *milliseconds = CV_MIN(*milliseconds, LINE_MILLISECONDS / 4);
    }
    return COVEY_OK;
}

static void encode(const char *data, size_t bytes, cv_bytes *text)
{
    if (CV_RESERVE(*text, text->count + 2 * bytes + 1) != COVEY_OK)
        return;
    for (size_t i = 0; i < bytes; i++) {
        bool is_escaped = data[i] == '\0' || data[i] == ESCAPE;
        if (is_escaped)
            text->data[text->count++] = ESCAPE;
        text->data[text->count++] = (char)(is_escaped ? '0' + data[i] : data[i]);
    }
}

size_t relay_decode(char *text)
{
    size_t bytes = 0;
    for (const char *at = text; *at; at++)
        text[bytes++] = (char)(*at == ESCAPE && at[1] ? *++at - '0' : *at);
    return bytes;
}

static void send_start(relay *self, int stream, size_t bytes)
{
    cv_bytes *text = &self->unsent[stream];
    if (bytes == 0)
        return;
    char next = text->data[bytes];
    text->data[bytes] = '\0';
    channel_send(self->launcher, stream == STREAM_OUT ? CV_MESSAGE_OUT : CV_MESSAGE_ERR,
                 text->data);
    text->data[bytes] = next;
    text->count -= bytes;
    memmove(text->data, text->data + bytes, text->count);
    self->unsent_since[stream] = cv_now();
}

/* Returns whether there may be more. */
static bool read_block(relay *self, int stream)
{
    char block[BLOCK_BYTES];
    cv_bytes *text = &self->unsent[stream];
    size_t got = pipes_read(&self->pipes, stream, block, sizeof block);
    if (got == 0)
        return false;
    self->heard_at = cv_now();
    if (text->count == 0)
        self->unsent_since[stream] = cv_now();
    encode(block, got, text);
    const char *line_end = text->count ? memrchr(text->data, '\n', text->count) : NULL;
    if (line_end)
        send_start(self, stream, (size_t)(line_end + 1 - text->data));
    if (text->count > MOST_LINE_BYTES)
        send_start(self, stream, text->count);
    return true;
}

void relay_serve(relay *self)
{
    for (int stream = 0; stream < STREAMS; stream++)
        if (may_read(self) && !read_block(self, stream) &&
            1000 * (cv_now() - self->unsent_since[stream]) > LINE_MILLISECONDS)
            send_start(self, stream, self->unsent[stream].count);
}

void relay_close(relay *self)
{
    for (int stream = 0; stream < STREAMS; stream++) {
        for (int i = 0; i < BLOCKS_AT_ONCE && read_block(self, stream); i++)
            continue;
        send_start(self, stream, self->unsent[stream].count);
        cv_close(&self->pipes.read_ends[stream]);
        free(self->unsent[stream].data);
        self->unsent[stream] = (cv_bytes){0};
    }
}
