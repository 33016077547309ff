#include "control/control.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>
#include <unistd.h>

#define PROGRESS_INTERVAL 0.05
/* A keeper reads at once, unless it has been stopped. */
#define SEND_SECONDS 10
#define TURN_MILLISECONDS 100

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    int fd;
    bool has_tried;
    bool has_heard; /* the first request, which a keeper sends at once */
    cv_run_request request;
} keeper = {.fd = -1, .request = CV_REQUEST_NONE};
static atomic_bool is_leaving;

socklen_t cv_local_address(const char *name, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    snprintf(address->sun_path + 1, sizeof address->sun_path - 1, "%s", name);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(address->sun_path + 1));
}

bool cv_control_has_launcher(void)
{
    return getenv(CV_ENV_KEEPER) != NULL;
}

/* A forked child would keep the connection open, and so hide its parent's death. */
static void forget_parents_connection(void)
{
    pthread_mutex_init(&lock, NULL);
    cv_close(&keeper.fd);
    keeper.has_tried = false;
}

/* A machine's notice may also hit the processes that a worker depends on, such as its loaders. So
 * an error after a notice counts as a death by that signal. */
static void report_exit(int code, void *unused)
{
    char text[8];
    (void)unused;
    if (keeper.has_tried && code != 0 && code != CV_EXIT_STOPPED && is_leaving) {
        fflush(NULL);
        signal(SIGTERM, SIG_DFL);
        raise(SIGTERM);
    }
    snprintf(text, sizeof text, "%d", code & 0xff);
    if (keeper.has_tried)
        cv_control_send(CV_MESSAGE_EXITING, text);
}

static void register_handlers(void)
{
    pthread_atfork(NULL, NULL, forget_parents_connection);
    on_exit(report_exit, NULL);
}

static bool connect_once(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const char *name = keeper.has_tried ? NULL : getenv(CV_ENV_KEEPER);
    if (!name)
        return keeper.fd >= 0;
    keeper.has_tried = true;
    pthread_once(&once, register_handlers);
    struct sockaddr_un address;
    struct timeval deadline = {.tv_sec = SEND_SECONDS};
    socklen_t length = cv_local_address(name, &address);
    keeper.fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (setsockopt(keeper.fd, SOL_SOCKET, SO_SNDTIMEO, &deadline, sizeof deadline) != 0 ||
        connect(keeper.fd, (struct sockaddr *)&address, length) != 0)
        cv_close(&keeper.fd);
    return keeper.fd >= 0;
}

/* Nothing can follow half a message, so a failure ends the connection. */
static void send_all(const char *data, size_t bytes)
{
    for (size_t done = 0; keeper.fd >= 0 && done < bytes;) {
        ssize_t sent = send(keeper.fd, data + done, bytes - done, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR)
            cv_close(&keeper.fd);
        done += sent > 0 ? (size_t)sent : 0;
    }
}

bool cv_control_send(cv_message_kind kind, const char *text)
{
    int callers_error = errno;
    const char head[] = {(char)kind, '\0'};
    pthread_mutex_lock(&lock);
    connect_once();
    send_all(head, text[0] ? 1 : 2);
    if (text[0])
        send_all(text, strlen(text) + 1);
    bool is_sent = keeper.fd >= 0;
    pthread_mutex_unlock(&lock);
    errno = callers_error;
    return is_sent;
}

void cv_control_report_progress(void)
{
    static _Atomic double reported;
    double now = cv_now();
    if (now - reported < PROGRESS_INTERVAL)
        return;
    reported = now;
    cv_control_send(CV_MESSAGE_PROGRESS, "");
}

/* The launcher reports success only if it finds these very bytes in the run folder. */
static covey_status report_if_model(const cv_new_file *file)
{
    const char *model = getenv(CV_ENV_MODEL);
    uint64_t checksum;
    if (!model || strcmp(basename(file->path), model) != 0)
        return COVEY_OK;
    CV_TRY(cv_file_checksum(file->fd, file->path, &checksum));
    cv_control_send(CV_MESSAGE_MODEL, cv_hex_of(checksum).text);
    return COVEY_OK;
}

/* A program may write large files before its first call here, and those count as progress too. */
__attribute__((constructor)) static void observe_files(void)
{
    cv_file_observe(
        (cv_file_observer){.progress = cv_control_report_progress, .written = report_if_model});
}

void cv_control_ask_restart(void)
{
    cv_control_send(CV_MESSAGE_RESTART, "");
}

void cv_control_set_busy(bool is_busy)
{
    cv_control_send(is_busy ? CV_MESSAGE_BUSY : CV_MESSAGE_IDLE, "");
}

/* On this connection a keeper sends nothing but requests, whose text is one byte. */
static void take_byte(char byte)
{
    if (byte == CV_REQUEST_LEAVE) {
        is_leaving = true;
    } else if (byte && byte != CV_MESSAGE_REQUEST) {
        keeper.request = (cv_run_request)byte;
        keeper.has_heard = true;
    }
}

cv_run_request cv_control_request(void)
{
    char byte;
    pthread_mutex_lock(&lock);
    while (connect_once() && recv(keeper.fd, &byte, 1, MSG_DONTWAIT) == 1)
        take_byte(byte);
    cv_run_request request = keeper.request;
    pthread_mutex_unlock(&lock);
    return request;
}

void cv_control_await_turn(void)
{
    for (;;) {
        cv_control_request();
        pthread_mutex_lock(&lock);
        struct pollfd wanted = {.fd = keeper.fd, .events = POLLIN | POLLRDHUP};
        bool must_wait = !keeper.has_heard || keeper.request == CV_REQUEST_WAIT;
        pthread_mutex_unlock(&lock);
        if (!must_wait)
            return;
        /* Without a keeper the turn never comes, and the other group must be left alone. */
        if (wanted.fd < 0 ||
            (poll(&wanted, 1, TURN_MILLISECONDS) > 0 && (wanted.revents & POLLRDHUP)))
            _exit(1);
    }
}

void cv_control_want_to_leave(void)
{
    is_leaving = true;
}

bool cv_control_is_leaving(void)
{
    return is_leaving;
}

void cv_control_decline_resize(void)
{
    pthread_mutex_lock(&lock);
    if (keeper.request == CV_REQUEST_RESIZE)
        keeper.request = CV_REQUEST_NONE;
    pthread_mutex_unlock(&lock);
    cv_control_send(CV_MESSAGE_DECLINED, "");
}
