#include "print_queue.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>

/* A reader that has taken nothing for this long does not hold up a stop. */
#define STALLED_SECONDS 5.0
#define POLL_SECONDS 0.002

typedef struct print_queue {
    int fd;
    pthread_mutex_t lock;
    pthread_cond_t has_text;
    cv_bytes queued;
    atomic_size_t backlog; /* queued, or taken by the thread and not written yet */
    atomic_int error;      /* the errno of the first write that failed */
    atomic_bool is_mid_line;
} print_queue;

static print_queue queues[2];
static print_queue *by_fd[STDERR_FILENO + 1];
static pid_t owner;

/* Standard output is opened read-only, so that writing to it still fails. */
void reserve_standard_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", fd == STDERR_FILENO ? O_WRONLY : O_RDONLY);
}

bool streams_are_joined(void)
{
    struct stat out;
    struct stat err;
    return fstat(STDOUT_FILENO, &out) == 0 && fstat(STDERR_FILENO, &err) == 0 &&
           out.st_dev == err.st_dev && out.st_ino == err.st_ino && !S_ISCHR(out.st_mode);
}

/* Returns 0 or an errno. Whoever shares the stream may have made it non-blocking. */
static int write_all(int fd, const char *data, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        ssize_t written = write(fd, data + done, bytes - done);
        if (written < 0 && errno == EAGAIN)
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        else if (written < 0 && errno != EINTR)
            return errno;
        done += written > 0 ? (size_t)written : 0;
    }
    return 0;
}

/* Small writes of whole lines show that a slow reader is still reading, and are not mixed with
 * those of other programs. */
static void write_lines(print_queue *self, const cv_bytes *text)
{
    for (size_t at = 0, bytes; at < text->count; at += bytes) {
        bytes = CV_MIN(text->count - at, PIPE_BUF);
        const char *line_end = memrchr(text->data + at, '\n', bytes);
        if (line_end && at + bytes < text->count)
            bytes = (size_t)(line_end + 1 - (text->data + at));
        int error = write_all(self->fd, text->data + at, bytes);
        if (error && !self->error)
            self->error = error;
        self->backlog -= bytes;
    }
}

/* It ends with the process, since it may be in a write that never returns. */
static void *write_queue(void *context)
{
    print_queue *self = context;
    for (cv_bytes taken = {0};; taken.count = 0) {
        pthread_mutex_lock(&self->lock);
        while (self->queued.count == 0)
            pthread_cond_wait(&self->has_text, &self->lock);
        cv_bytes spare = taken;
        taken = self->queued;
        self->queued = spare;
        pthread_mutex_unlock(&self->lock);
        write_lines(self, &taken);
    }
    return NULL;
}

covey_status print_queues_open(void)
{
    if (owner == getpid())
        return COVEY_OK;
    int count = streams_are_joined() ? 1 : 2;
    for (int i = 0; i < count; i++) {
        pthread_t thread;
        queues[i] = (print_queue){.fd = STDOUT_FILENO + i,
                                  .lock = PTHREAD_MUTEX_INITIALIZER,
                                  .has_text = PTHREAD_COND_INITIALIZER};
        CV_TRY(cv_thread_start(write_queue, &queues[i], &thread));
        pthread_detach(thread);
    }
    by_fd[STDOUT_FILENO] = &queues[0];
    by_fd[STDERR_FILENO] = &queues[count - 1];
    owner = getpid();
    return COVEY_OK;
}

void print_queue_write(int fd, const void *data, size_t bytes)
{
    print_queue *self = by_fd[fd];
    if (owner != getpid()) {
        write_all(fd, data, bytes);
        return;
    }
    pthread_mutex_lock(&self->lock);
    if (cv_bytes_append(&self->queued, data, bytes) == COVEY_OK)
        self->backlog += bytes;
    else
        self->error = ENOMEM;
    if (bytes)
        self->is_mid_line = ((const char *)data)[bytes - 1] != '\n';
    pthread_cond_signal(&self->has_text);
    pthread_mutex_unlock(&self->lock);
}

size_t print_queue_backlog(int fd)
{
    return owner == getpid() ? by_fd[fd]->backlog : 0;
}

bool print_queue_is_mid_line(int fd)
{
    return owner == getpid() && by_fd[fd]->is_mid_line;
}

covey_status print_queues_drain(double (*stop_deadline)(void))
{
    size_t before = 0;
    double moved_at = cv_now();
    for (size_t left;
         (left = print_queue_backlog(STDOUT_FILENO) + print_queue_backlog(STDERR_FILENO));) {
        double deadline = stop_deadline();
        if (left != before)
            moved_at = cv_now();
        if (deadline != 0 && cv_now() > CV_MIN(deadline, moved_at + STALLED_SECONDS))
            return cv_fail(COVEY_STOPPED, "stopped before all of the output was read");
        before = left;
        cv_sleep(POLL_SECONDS);
    }
    errno = owner == getpid() ? atomic_exchange(&queues[0].error, 0) : 0;
    return errno ? cv_fail_errno(COVEY_ERR_IO, "cannot write to standard output") : COVEY_OK;
}
