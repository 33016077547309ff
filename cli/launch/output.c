#include "launch/output.h"

#include "print_queue.h"

#include <unistd.h>

#define BLOCK_BYTES 65536
/* A pipe holds less than this, and a job that never pauses must not keep the launcher here. */
#define BLOCKS_AT_ONCE 32
#define KEPT_BYTES ((size_t)32768)
#define MOST_BACKLOG ((size_t)16 << 20)
#define MOST_HURRIED_BACKLOG ((size_t)256 << 20)

static bool has_reader(int fd)
{
    struct stat info;
    return fstat(fd, &info) == 0 && (S_ISFIFO(info.st_mode) || S_ISSOCK(info.st_mode));
}

covey_status output_open(job_output *self, bool has_relays)
{
    bool is_shown = self->targets[STREAM_ERR] == OUTPUT_SHOWN;
    self->is_joined = self->targets[STREAM_OUT] == self->targets[STREAM_ERR] &&
                      (!is_shown || streams_are_joined());
    self->pipes = no_pipes;
    for (int stream = self->is_joined ? STREAM_ERR : 0; stream < STREAMS; stream++)
        if (self->targets[stream] != OUTPUT_SHOWN || has_relays ||
            has_reader(STDOUT_FILENO + stream))
            CV_TRY(pipes_open(&self->pipes, stream, false));
    return COVEY_OK;
}

void output_attach(const job_output *self)
{
    pipes_attach(&self->pipes);
    if (self->is_joined && self->pipes.write_ends[STREAM_ERR] >= 0)
        dup2(STDERR_FILENO, STDOUT_FILENO);
}

static bool is_held(const job_output *self, int stream)
{
    return self->targets[stream] == OUTPUT_SHOWN &&
           print_queue_backlog(STDOUT_FILENO + stream) >
               (self->is_hurried ? MOST_HURRIED_BACKLOG : MOST_BACKLOG);
}

bool output_is_held(const job_output *self)
{
    return is_held(self, STREAM_OUT) || is_held(self, STREAM_ERR);
}

covey_status output_want(const job_output *self, poll_list *wanted)
{
    for (int stream = 0; stream < STREAMS; stream++)
        if (!is_held(self, stream))
            CV_TRY(CV_PUSH(
                *wanted, ((struct pollfd){.fd = self->pipes.read_ends[stream], .events = POLLIN})));
    return COVEY_OK;
}

static void keep(cv_bytes *kept, const char *data, size_t bytes)
{
    if (kept->count > 2 * KEPT_BYTES) {
        memmove(kept->data, kept->data + kept->count - KEPT_BYTES, KEPT_BYTES);
        kept->count = KEPT_BYTES;
    }
    if (CV_RESERVE(*kept, kept->count + bytes + 1) != COVEY_OK)
        return;
    for (size_t i = 0; i < bytes; i++)
        kept->data[kept->count++] = (char)(data[i] ? data[i] : ' ');
    kept->data[kept->count] = '\0';
}

static void deliver(job_output *self, int stream, const char *data, size_t bytes)
{
    if (stream == STREAM_ERR || self->is_joined)
        keep(&self->kept, data, bytes);
    if (self->targets[stream] == OUTPUT_SHOWN)
        print_queue_write(STDOUT_FILENO + stream, data, bytes);
    else if (self->targets[stream] == OUTPUT_LOGGED)
        run_folder_append(self->folder, LOG_FILE, data, bytes);
}

void output_take_relayed(job_output *self, int stream, char *text)
{
    deliver(self, stream, text, relay_decode(text));
}

static void pass_on(job_output *self, int stream)
{
    char block[BLOCK_BYTES];
    for (int i = 0; i < BLOCKS_AT_ONCE; i++) {
        size_t got = pipes_read(&self->pipes, stream, block, sizeof block);
        if (got == 0)
            return;
        deliver(self, stream, block, got);
    }
}

void output_serve(job_output *self)
{
    for (int stream = 0; stream < STREAMS; stream++)
        if (!is_held(self, stream))
            pass_on(self, stream);
}

const char *output_kept(const job_output *self)
{
    return self->kept.count ? self->kept.data : "";
}

void output_close(job_output *self)
{
    pipes_detach(&self->pipes);
    for (int stream = 0; stream < STREAMS; stream++) {
        pass_on(self, stream);
        cv_close(&self->pipes.read_ends[stream]);
    }
}
